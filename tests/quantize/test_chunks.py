import numpy as np

from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.kinds import Delta, Position


def test_chunks_stay_in_their_episode_and_hold_still_past_its_end():
    actions = np.arange(1.0, 7)[:, None] * [1, 10]
    recording = Recording(actions, np.array([0, 1, 6]), (1, 0))
    windowing = Windowing(horizon=3, stride=2, kinds=[Delta(), Position()], relative=[False, False])
    ((first, valid, chunks),) = windowing.blocks(recording)
    assert (first.tolist(), valid.tolist()) == ([0, 1, 3, 5], [1, 3, 3, 1])
    assert chunks[..., 0].tolist() == [[1, 1, 1], [2, 3, 4], [4, 5, 6], [6, 6, 6]]
    assert chunks[..., 1].tolist() == [[10, 0, 0], [20, 30, 40], [40, 50, 60], [60, 0, 0]]
    assert windowing.count([1, 5]) == 4


def test_relative_columns_lose_the_state_of_the_first_frame():
    actions = np.array([[5.0, 1], [7, 0]])
    recording = Recording(actions, np.array([0, 2]), (0, 1), state=actions - 1)
    ((_, _, chunks),) = Windowing(2, 1, [Position()] * 2, [True, False]).blocks(recording)
    assert chunks.tolist() == [[[1, 1], [3, 0]], [[1, 0], [1, 0]]]
