"""Batches with more axes, and chunks shorter than the horizon."""

import numpy as np
import pytest

from motionpiece import MotionPieceError, Rotation, Tokenizer
from tests.motions import LAYOUTS, smooth_episodes


@pytest.mark.parametrize("batch", [(2, 3), (1, 1), (3, 1, 2)])
def test_batch_axes_come_back(tokenizer, chunks, batch):
    flat = chunks[: np.prod(batch)]
    rows, nested = tokenizer.encode(flat), tokenizer.encode(flat.reshape(*batch, 20, 3))
    for number, index in enumerate(np.ndindex(batch)):
        row = nested
        for step in index:
            row = row[step]
        assert row == rows[number]
    assert np.array_equal(tokenizer.decode(nested), tokenizer.decode(rows).reshape(*batch, 20, 3))


def test_options_for_each_row_have_the_batchs_shape(tokenizer, chunks):
    rows = tokenizer.encode(chunks[:4].reshape(2, 2, 20, 3), end=True)
    rows[0][0] = []
    poses, cut = np.arange(12.0).reshape(2, 2, 3), np.array([[0, 0], [1, 0]], bool)
    options = {"fallback": poses, "cut_off": cut, "end": True, "return_status": True}
    back, statuses = tokenizer.decode(rows, True, **options)
    assert [status.ok for status in statuses] == [False, True, True, True]  # an end token wins
    assert back[0, 0, 7].tolist() == [0, 1, 0]


def test_an_empty_or_uneven_batch(tokenizer, chunks):
    assert tokenizer.encode(np.zeros((2, 0, 20, 3))) == [[], []]
    first, second, third = tokenizer.encode(chunks[:3])
    with pytest.raises(MotionPieceError, match="one length"):
        tokenizer.decode([[first, second], [third]])
    for frames in (0, 21):
        with pytest.raises(MotionPieceError, match="must have shape"):
            tokenizer.encode(np.zeros((frames, 3)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_short_chunk_of_every_kind_is_bounded_and_is_an_episodes_end(layout):
    episodes = smooth_episodes(count=2, frames=60, columns=11)
    for episode in episodes:
        episode[:, 2] = (4 * episode[:, 2]) % (2 * np.pi)
        episode[:, 3] = episode[:, 3] > 0
        episode[:, 7:] = [1, 0, 0, 0] + 0.05 * episode[:, 7:]
    turns = layout != "time"
    tokenizer = Tokenizer.fit(
        episodes,
        12,
        vocab_size=2048 if layout == "folded" else 700,
        delta=[1, *range(7, 11)] if turns else 1,
        angles=2,
        rotations=[Rotation("rotvec", [4, 5, 6]), Rotation("wxyz", range(7, 11))] * turns,
        **LAYOUTS[layout],
    )
    for frames in range(1, 12):
        short = np.stack([episode[3 * frames : 4 * frames] for episode in episodes])
        rows = tokenizer.encode(short)
        back = tokenizer.decode(rows, frames=frames)
        assert back.shape == short.shape
        assert (tokenizer.error(short, back) <= tokenizer.tolerance).all()
        assert np.array_equal(back[..., 3], short[..., 3])
        assert tokenizer.encode(short[1]) == rows[1]
        rest = tokenizer.decode(rows)[:, frames:]
        assert np.abs(rest[..., 1].sum(axis=1)).max() <= 2 * tokenizer.tolerance[1]
        assert np.abs(rest[..., 0] - short[:, -1:, 0]).max() <= tokenizer.tolerance[0]
