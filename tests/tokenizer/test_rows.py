"""The end token, padding, and streams in a pickle."""

import copy
import pickle

import numpy as np
import pytest

from motionpiece import Limits, MotionPieceError, MotionPieceWarning, pad_rows


def test_the_end_token_shows_any_cut_and_any_shift_of_all_ids(tokenizer, chunks):
    rows = tokenizer.encode(chunks, end=True)
    assert rows == [[*row, tokenizer.vocab_size] for row in tokenizer.encode(chunks)]
    assert tokenizer.encode(chunks[0], end=True) == rows[0]
    for row in rows[:20]:
        damaged = [row[:count] for count in range(len(row))] + [[token - 1 for token in row]]
        for other in damaged:
            with pytest.raises(MotionPieceError, match="row 1 lacks the end token"):
                tokenizer.decode([row, other], end=True)
        options = {"fallback": chunks[0, 0], "return_status": True}
        back, statuses = tokenizer.decode([*damaged, row], True, end=True, **options)
        assert [status.ok for status in statuses] == [False] * len(damaged) + [True]
        cut, _ = tokenizer.decode(damaged, True, cut_off=True, **options)
        np.testing.assert_array_equal(back[:-1], cut)


def test_whatever_follows_the_end_token_is_ignored(tokenizer, chunks):
    ids, _ = pad_rows(tokenizer.encode(chunks, end=True))
    expected = tokenizer.decode(tokenizer.encode(chunks))
    np.testing.assert_array_equal(tokenizer.decode(ids, end=True), expected)
    np.testing.assert_array_equal(tokenizer.decode([*ids[0], -7, *ids[1]], end=True), expected[0])
    assert len(tokenizer.decode([], end=True)) == 0


def test_padded_rows_decode_whole_and_bare_padding_gets_a_warning(tokenizer, chunks):
    rows = tokenizer.encode(chunks)
    np.testing.assert_array_equal(tokenizer.decode(pad_rows(rows, 99)), tokenizer.decode(rows))
    with pytest.warns(MotionPieceWarning, match="0, which is a real token"):
        tokenizer.decode(pad_rows(rows)[0], True, fallback=chunks[0, 0])


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_stream_is_copied_with_its_tokens_budget_and_limits(tokenizer, chunks, twin):
    row = max(tokenizer.encode(chunks), key=len)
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
