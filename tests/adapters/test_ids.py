import numpy as np
import pytest

from motionpiece import MotionPieceError
from motionpiece.adapters import IdMap


@pytest.mark.parametrize(
    ("ids", "expected", "span"),
    [
        (IdMap(10, 100, 1), [[100, 109, 103, 1], [1]], range(100, 110)),
        (IdMap(10, 100, 101, reverse=True), [[100, 91, 97, 101], [101]], range(91, 101)),
    ],
)
def test_maps_both_ways(ids, expected, span):
    assert ids.to_model([[0, 9, 3], []]) == expected
    assert ids.from_model(expected) == ([[0, 9, 3], []], [False, False])
    assert ids.span == span
    assert ids.to_model([]) == []


def test_reads_between_the_prompt_and_the_end():
    output = np.array([[1, 105, 102, 1, 0], [0, 7, 103, 104, 7]])
    assert IdMap(10, 100, 1).from_model(output, 2) == ([[2], [3, 4, -93]], [False, True])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: IdMap(10, 100, 109), "also an action id"),
        (lambda: IdMap(10, 8, 50, reverse=True), "first_id must be at least 9"),
        (lambda: IdMap(10, 100, 1).to_model([[10]]), "10 is not a token"),
        (lambda: IdMap(10, 100, 1).from_model([100, 1]), "must be a list"),
    ],
)
def test_refuses(make, message):
    with pytest.raises(MotionPieceError, match=message):
        make()
