"""Any mixture of options either fits and holds the bound, or is refused in words.

Set MOTIONPIECE_COMBINATIONS for more than the few that CI tries.
"""

import os
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece import Rotation, Tokenizer
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.chunks import Recording
from tests.motions import smooth_episodes

NAMES = ["joint", "step", "roll", "grip", "rx", "ry", "rz"]
SEEDS = range(int(os.environ.get("MOTIONPIECE_COMBINATIONS", "10")))


def random_episodes(rng):
    episodes = []
    for motion in smooth_episodes(rng.integers(1000), rng.integers(1, 5), 60, len(NAMES)):
        motion[:, 1] *= 0.05
        motion[:, 2] = (3 + motion[:, 2] + np.pi) % (2 * np.pi) - np.pi
        motion[:, 3] = motion[:, 3] > 0
        episodes.append(motion[: rng.choice([1, 2, 17, 60, 60])])
    return [episode.astype(rng.choice(["f4", "f8"])) for episode in episodes]


def random_options(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    turn = [f"action.{place}" for place in (4, 5, 6)]
    options = {
        "horizon": pick(1, 2, 7, 24),
        "stride": pick(1, 3, 50),
        "tolerance": pick("2%", "0.2%", 0.03, {"action.0": "10%"}),
        "vocab_size": pick(60, 500, 500, 700),
        "basis": pick(None, None, "time", "cosine"),
        "delta": pick([], [1], [1, 4, 5, 6]),
        "angles": pick([], [2], {2: 360.0}),
        "rotations": pick([], [], [Rotation(pick("rotvec", "euler-xyz"), turn)]),
        "max_tokens": pick(*[None] * 11, 12),
        "shards": pick(1, 3),
    }
    if rng.random() < 0.15:
        options.update(vocabulary="universal", vocab_size=2048)
    relative = rng.random() < 0.5
    return {**options, "absolute": pick([], [3], [0, 2]) if relative else []}, relative


def write(file, episodes, states):
    columns = {"action": episodes, **({"state": states} if states else {})}
    table = {name: np.concatenate(arrays).tolist() for name, arrays in columns.items()}
    ids = np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])
    pq.write_table(pa.table({**table, "episode_index": ids}), file)
    return file


def fit(rng, episodes, states, options, folder):
    """From arrays with weights, from a file that is resampled, or on top of another tokenizer."""
    way = rng.integers(4)
    if way == 0:
        given = {"fps": rng.choice([10, 30, 45]), "source_fps": 30, **options}
        if states:
            given["relative_to"] = "state"
        return Tokenizer.fit(write(folder / "d.parquet", episodes, states), **given)
    weights = rng.choice([0.1, 1, 5], len(episodes)) if way == 1 else None
    tokenizer = Tokenizer.fit(episodes, states=states, weights=weights, **options)
    if way == 2 and not options["max_tokens"]:
        more = {**options, "vocabulary": tokenizer, "vocab_size": options["vocab_size"] + 20}
        return Tokenizer.fit(episodes, states=states, **more)
    return tokenizer


def holds_the_bound(seed, folder):
    """False if the fit is refused."""
    rng = np.random.default_rng(seed)
    episodes, (options, relative) = random_episodes(rng), random_options(rng)
    states = [np.roll(episode, 1, axis=0) for episode in episodes] if relative else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tokenizer = fit(rng, episodes, states, options, folder)
    except MotionPieceError:
        return False
    windowing, used = tokenizer.windowing(options["stride"]), tuple(range(len(NAMES)))
    for actions, state in zip(episodes, states or [None] * len(episodes), strict=True):
        recording = Recording(actions, np.array([0, len(actions)]), used, state)
        chunks = windowing.cut(recording, *windowing.find(recording))
        errors = tokenizer.error(chunks, tokenizer.decode(tokenizer.encode(chunks)))
        assert (errors <= tokenizer.tolerance).all(), (seed, options)
    return True


def test_combinations_fit_within_the_bound_or_are_refused(tmp_path):
    fitted = [holds_the_bound(seed, tmp_path) for seed in SEEDS]
    assert sum(fitted) > len(SEEDS) / 2


def test_an_absolute_column_reaches_the_frames_that_a_wide_stride_skips():
    episode = np.arange(400.0).reshape(200, 2)
    tokenizer = Tokenizer.fit(
        [episode], 10, stride=50, states=[episode], absolute=[1], vocab_size=200
    )
    assert tokenizer.tolerance[1] == pytest.approx(
        0.02 * np.ptp(np.percentile(episode[:, 1], [1, 99]))
    )


def test_a_tolerance_without_its_percent_sign_is_pointed_out():
    with pytest.warns(UserWarning, match="for a share of the range write 2%"):
        Tokenizer.fit(smooth_episodes(count=2), 4, tolerance=2, vocab_size=100)
