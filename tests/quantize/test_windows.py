"""Encoding by sliding over frames, with the errors that the quantizer saw on the way."""

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.kinds import Delta, Position
from tests.motions import LAYOUTS, smooth_episodes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_give_the_tokens_and_the_errors_of_the_chunks(layout):
    episodes = [np.column_stack([e, e[:, 0] > 0]) for e in smooth_episodes(3, 8, columns=4)]
    tokenizer = Tokenizer.fit(episodes, 12, 0.01, delta=[1], angles={2: 1.5}, **LAYOUTS[layout])
    columns = [3, 1, 4, 2, 0]
    frames = np.ascontiguousarray(episodes[0][:, columns], np.float32)
    starts = np.arange(0, len(frames) - 11, 2)
    chunks = frames[starts[:, None] + np.arange(12)]
    encode_windows = tokenizer._model.native.encode_windows

    *flat, errors = encode_windows(frames, starts, columns)
    assert all(map(np.array_equal, flat, tokenizer.encode_flat(chunks, columns=columns)))
    decoded = tokenizer.largest_errors(chunks, *flat, columns=columns)
    np.testing.assert_allclose(errors, decoded, atol=1e-9)

    frames[5, 2] = 0.4  # Between the levels of a discrete column, only decoding can tell.
    assert np.isinf(encode_windows(frames, starts, columns)[2][2])
    for start in (-1, len(frames) - 11):
        with pytest.raises(ValueError, match="does not lie within the frames"):
            encode_windows(frames, np.array([start]), columns)


@pytest.mark.parametrize("stride", [1, 3, 5, 7])
def test_sliding_gives_the_chunks_that_cutting_does(stride):
    starts = np.cumsum([0, 13, 1, 5, 4, 21])
    actions = np.random.default_rng(0).normal(size=(starts[-1], 2))
    recording = Recording(actions, starts, (1, 0))
    windowing = Windowing(5, stride, [Position(), Delta()], [False, False])
    for some in (slice(None), slice(1, -2)):
        chunks = [part[some] for part in windowing.find(recording)]
        frames, firsts = windowing.slide(recording, *chunks)
        slid = frames[firsts[:, None] + np.arange(5)]
        np.testing.assert_array_equal(slid, windowing.cut(recording, *chunks))
