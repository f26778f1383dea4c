"""The end token, padding, and streams in a pickle."""

import copy
import pickle

import numpy as np
import pytest

from motionpiece import Limits, MotionPieceError, Tokenizer, pad_rows
from tests.formats.cases import GOLDEN, GOLDEN_2


@pytest.fixture(scope="module", params=[GOLDEN, GOLDEN_2], ids=["format 1", "format 2"])
def stored(request):
    """A tokenizer whose rows have no end token, and some of its chunks."""
    chunks = np.load(request.param / "schemes.robot-0.npz")["chunks"][:20]
    return Tokenizer.load(request.param / "schemes.json"), chunks


def test_an_added_end_token_shows_any_cut_and_any_shift_of_all_ids(stored):
    tokenizer, chunks = stored
    rows = tokenizer.encode(chunks, end=True)
    assert rows == [[*row, tokenizer.vocab_size] for row in tokenizer.encode(chunks)]
    for row in rows:
        damaged = [row[:count] for count in range(len(row))] + [[token - 1 for token in row]]
        for other in damaged:
            with pytest.raises(MotionPieceError, match="row 1 lacks the end token"):
                tokenizer.decode([row, other], end=True)
        options = {"fallback": chunks[0, 0], "return_status": True}
        back, statuses = tokenizer.decode([*damaged, row], True, end=True, **options)
        assert [status.ok for status in statuses] == [False] * len(damaged) + [True]
        cut, _ = tokenizer.decode(damaged, True, cut_off=True, **options)
        np.testing.assert_array_equal(back[:-1], cut)
    expected = tokenizer.decode(tokenizer.encode(chunks))
    np.testing.assert_array_equal(tokenizer.decode(pad_rows(rows).ids, end=True), expected)


def test_rows_that_end_themselves_get_no_second_end(tokenizer, chunks):
    rows = tokenizer.encode(chunks, end=True)
    assert rows == tokenizer.encode(chunks)
    np.testing.assert_array_equal(tokenizer.decode(rows, end=True), tokenizer.decode(rows))


def test_without_an_end_token_padding_needs_its_mask(stored):
    tokenizer, chunks = stored
    rows = tokenizer.encode(chunks)
    np.testing.assert_array_equal(tokenizer.decode(pad_rows(rows, 199)), tokenizer.decode(rows))
    with pytest.raises(MotionPieceError, match="ends in 0, which may be padding"):
        tokenizer.decode(pad_rows(rows)[0], True, fallback=chunks[0, 0])


def test_without_an_end_token_deltas_at_rest_are_an_empty_row():
    tokenizer, deltas = Tokenizer.load(GOLDEN / "kinds.json"), ["dx", "dy"]
    row = tokenizer.encode(np.zeros((10, 2)), columns=deltas)
    assert (row, tokenizer.decode(row, columns=deltas).shape) == ([], (10, 2))


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_stream_is_copied_with_its_tokens_budget_and_limits(tokenizer, chunks, twin):
    row = max(tokenizer.encode(chunks[tokenizer.within_envelope(chunks)]), key=len)
    stream = tokenizer.stream(max_tokens=len(row), limits=Limits(high=0.1))
    for token in row[:3]:
        stream.push(token)
    other = twin(stream)
    for token in row[3:]:
        other.push(token)
    assert (stream.tokens, other.allowed().any()) == (row[:3], False)
    np.testing.assert_array_equal(other.finish(), tokenizer.decode(row, limits=Limits(high=0.1)))


def test_a_batch_of_streams_pickles_its_tokenizer_once(tokenizer):
    one, many = (len(pickle.dumps([tokenizer.stream() for _ in range(n)])) for n in (1, 50))
    assert many < 1.5 * one
