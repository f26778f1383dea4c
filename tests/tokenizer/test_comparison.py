import pytest

from motionpiece import Tokenizer
from motionpiece.tokenizer.comparison import compare
from tests.formats.cases import GOLDEN
from tests.motions import smooth_episodes

NAMES = ["x", "y", "z"]


@pytest.fixture(scope="module")
def first():
    return Tokenizer.fit(smooth_episodes(), 40, 0.05, 200, columns=NAMES)


def test_a_policy_can_use_an_extension_but_not_go_back(first):
    grown = Tokenizer.fit(smooth_episodes(1), vocabulary=first, vocab_size=230, columns=NAMES)
    assert compare(first, first).differences == []
    onward, back = compare(first, grown), compare(grown, first)
    assert (onward.usable, back.usable) == (True, False)
    assert "30 new ids" in onward.verdict
    assert "the number of ids is 200 in A and 230 in B" in onward.differences


def test_another_envelope_keeps_the_ids(first):
    found = compare(first, first.with_envelope({"y": -0.5}, {"y": 0.25}))
    assert found.usable and "another envelope" in found.verdict
    (difference,) = found.differences
    assert difference.startswith("y: the envelope is ") and difference.endswith("-0.5 to 0.25 in B")


def test_a_new_fit_has_other_ids_and_its_differences_are_named(first):
    again = Tokenizer.fit(smooth_episodes(count=9), 5, 0.05, 200, columns=NAMES)
    assert not compare(first, again).usable
    other = Tokenizer.fit(smooth_episodes(), 6, 0.1, 200, columns=["x", "w", "z"], delta="z")
    assert {
        "the horizon is 40 in A and 6 in B",
        "only A has y",
        "only B has w",
        "x: the tolerance is 0.05 in A and 0.1 in B",
        "z: the kind is position in A and delta in B",
    } <= {*compare(first, other).differences}
    old = compare(Tokenizer.load(GOLDEN / "budget.json"), first)
    assert "the format is 1 in A and 3 in B" in old.differences
