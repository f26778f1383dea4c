"""Sources, and what a scan finds of them."""

import json
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pytest

from motionpiece import MotionPieceWarning, Source
from motionpiece.datasets import Selection, scan, tables
from motionpiece.errors import DatasetError
from motionpiece.execution import InProcess
from motionpiece.quantize.hashing import episode_hashes, mix
from motionpiece.sources.profile import Profile, span_of
from tests.datasets.writing import assert_reads, episode_file, expected, rows, write, write_lerobot


def test_flags_a_mixture_file_and_python_build_the_same_source(tmp_path):
    root = write_lerobot(tmp_path / "pick", [4, 5, 6])
    said = {"column": "action[0:2]", "episodes": [0, 2], "robot": "arm", "weight": 2}
    file = tmp_path / "mix.json"
    file.write_text(json.dumps({"datasets": [{"path": "pick", "source_fps": 15, **said}]}))
    flags = Selection(("action[0:2]",), (), None, "0,2", False, ("arm",), ("pick=2",), ("15",))
    for (dataset,) in (scan(Source(root, rate=15, **said)), scan(file), scan(root, None, flags)):
        assert dataset.columns == ("arm/shoulder", "arm/elbow")
        assert (dataset.fps, dataset.source.weight, dataset.profile.frames) == (15, 2, 10)
    with pytest.raises(DatasetError, match="--robot says leg for pick, and its source says arm"):
        scan(Source(root, robot="arm"), None, Selection(robots=("leg",)))


def test_one_dataset_can_be_two_sources_of_other_episodes(tmp_path):
    root = write_lerobot(tmp_path / "pick", [4, 5, 6])
    found = scan([Source(root, episodes=0, robot="a"), Source(root, episodes=range(1, 3))])
    assert [(one.name, one.frame_count) for one in found] == [("pick", 4), ("pick-2", 11)]
    with pytest.raises(DatasetError, match="given twice"):
        scan([Source(root, episodes="0-1"), Source(root, episodes="1-2")])


def test_pieces_cover_everything_in_about_equal_parts():
    (dataset,) = scan(expected([50, 5, 5, 5, 5, 10, 20]))
    assert [piece.frames for piece in dataset.pieces(2, 50)] == [50, 50]
    assert [piece.frames for piece in dataset.pieces(2, 49)] == [50, 20, 30]
    assert [piece.frames for piece in dataset.pieces(100, 50)] == [50, 5, 5, 5, 5, 10, 20]


def test_arrays_are_a_source():
    (dataset,) = scan(expected([4, 7]), InProcess(2))
    assert_reads(dataset, expected([4, 7]))


def test_a_later_scan_opens_only_the_files_that_changed(tmp_path, monkeypatch):
    root = write_lerobot(tmp_path / "pick", [4, 5, 6])
    (before,) = scan(root, profile=False)
    known = json.loads(json.dumps({"pick": before.scan_record()}))
    opened, real = [], tables.open_reader
    monkeypatch.setattr(tables, "open_reader", lambda f: opened.append(f.location.name) or real(f))

    (same,) = scan(root, profile=False, known=known)
    assert not opened
    assert (same.fingerprint, same.scan_record()) == (before.fingerprint, known["pick"])
    write(episode_file(root, 1), rows([5], ids=[1], first=7))
    (after,) = scan(root, profile=False, known=known)
    assert opened == ["episode_000001.parquet"]
    assert after.fingerprint == scan(root)[0].fingerprint != before.fingerprint

    opened.clear()
    known["pick"]["files"]["data/chunk-000/episode_000000.parquet"]["stretches"] = ""
    assert scan(root, profile=False, known=known)[0].frame_count == 15
    assert len(opened) == 3


def test_kept_columns_follow_the_frames(tmp_path):
    table = rows([3, 4, 2])
    table = table.append_column("note", pa.array([f"row {n}" for n in range(9)]))
    file = write(tmp_path / "a.parquet", table.take([8, 2, 4, 0, 6, 1, 3, 7, 5]))
    (dataset,) = scan(file, keep=["note"], warn=False)
    kept = dataset.segment([0, 2]).read().kept
    assert kept["note"].to_pylist() == ["row 0", "row 1", "row 2", "row 7", "row 8"]
    with pytest.raises(DatasetError, match="no column 'nose' to keep"):
        scan(file, keep=["nose"])


def test_dropped_frames_are_reported(tmp_path):
    file = write(tmp_path / "a.parquet", rows([9, 9]).take([*range(12), 16, 17]))
    with pytest.warns(MotionPieceWarning, match="dropped in episodes 1; chunks end"):
        scan(file)


def test_too_many_columns_are_refused_before_any_value_is_read(tmp_path):
    wide = pa.table({"action": [[np.nan] * 5000] * 3, "episode_index": [0] * 3})
    with pytest.raises(DatasetError, match="5,000 columns, and a robot may have 1 to 128"):
        scan(write(tmp_path / "a.parquet", wide))


def test_profiles_merge_to_the_same_in_any_grouping_and_order():
    random = np.random.default_rng(0)
    episodes = [random.normal(1e3, 1, (n, 2)) for n in random.integers(1, 4000, 50)]
    episodes += episodes[:3]
    for episode in episodes:
        episode[:, 1] = episode[:, 0] > 1e3
    frames = np.concatenate(episodes)

    def profile(numbers):
        starts = np.cumsum([0, *(len(episodes[n]) for n in numbers)])
        actions = np.concatenate([episodes[n] for n in numbers])
        return Profile.of(actions, starts, numbers, len(frames))

    whole = profile(range(len(episodes)))
    parts = list(map(profile, np.array_split(random.permutation(len(episodes)), 9)))
    merged = Profile.merged([Profile.merged(parts[:4]), Profile.merged(parts[4:])])
    for name in ("minimum", "largest_step", "large_steps", "sums", "sample", "percentiles"):
        np.testing.assert_array_equal(getattr(merged, name), getattr(whole, name))
    for own, expected_part in zip(merged.excerpts, whole.excerpts, strict=True):
        np.testing.assert_array_equal(own, expected_part)
    spans = [span_of(episodes[number]) for number in merged.excerpts.episodes]
    np.testing.assert_array_equal(merged.excerpts.spans, spans)
    steps = np.concatenate([np.diff(episode, axis=0) for episode in episodes])
    assert merged.steps_between(0, 2, 1e9) == np.count_nonzero(abs(steps[:, 0]) >= 2)
    assert merged.steps_between(1, 0.5, 2) == np.count_nonzero(steps[:, 1])

    close = partial(np.testing.assert_allclose, rtol=1e-6)
    close(merged.mean, frames.mean(axis=0))
    close(merged.deviation, frames.std(axis=0))
    close(merged.step, np.sqrt(np.mean(steps**2, axis=0)))
    close(merged.percentiles[1:-1], np.percentile(merged.sample, range(1, 100), axis=0))
    assert merged.levels == ((), (0, 1))
    assert 50_000 < len(merged.sample) < 70_000 < len(frames)


def test_a_profiles_sums_are_exact_at_any_size_and_sign():
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 1)) * 10.0 ** random.integers(-320, 99, (300, 1))
    frames = np.hstack([np.vstack([values, -values[1:]]), np.full((599, 1), -1e300)])
    frames[0, 0] = 599 * 5e-324
    profile = Profile.of(frames, np.arange(600), range(599), 599)
    assert profile.mean.tolist() == [5e-324, -1e100]
    np.testing.assert_array_equal([profile.minimum, profile.maximum], np.sort(frames, 0)[[0, -1]])


def test_an_episodes_hash_is_the_one_that_files_store():
    """It is SplitMix64 down each column's float64 bits, and then across the columns."""
    frames, whole = np.array([[1.5, -0.0], [2.0, 3.0], [-1.0, 0.0]]), np.zeros(1, np.uint64)
    chains = reduce(lambda chain, row: mix(chain ^ row), (frames + 0.0).view(np.uint64), whole)
    wanted = reduce(lambda joined, chain: mix(joined ^ chain), chains, whole)
    for values, used in ((frames, (0, 1)), (frames[:, ::-1].astype("f4"), (7, 2))):
        np.testing.assert_array_equal(episode_hashes(values, np.array([0, 3]), used), wanted)
