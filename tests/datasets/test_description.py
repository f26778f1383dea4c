"""What `inspect` reports, on written, simulated and real datasets."""

import dataclasses
import json
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece import Tokenizer
from motionpiece.cli import main
from motionpiece.datasets import describe, simulate, suggest_fit
from tests.datasets.writing import (
    expected,
    lists,
    opened,
    read,
    replace,
    rows,
    write,
    write_lerobot,
)
from tests.shared_data import shared_path


def test_kinds_ranges_rate_and_the_suggested_command(tmp_path):
    random, time = np.random.default_rng(0), np.arange(1000)
    smooth = np.sin(time / 40)
    signals = [
        ("position", smooth),
        ("delta", random.normal(0, 0.01, 1000)),
        ("angle", (time / 50) % (2 * np.pi) - np.pi),
        ("angle", time % 360),
        ("discrete", time // 100 % 2),
        ("constant", np.full(1000, 0.5)),
        ("discrete", np.where(time == 500, 3, 0)),
        ("position", np.where(time == 7, 1e6, smooth + 5)),
    ]
    values = np.column_stack([signal for _, signal in signals]).astype(np.float32)
    table = replace(rows([400, 600]), "action", lists(values))
    table = replace(table, "timestamp", 1.7e9 + time / 50 + random.normal(0, 0.001, 1000))
    file = write(tmp_path / "it's $here.parquet", table)
    description = describe(opened(file))
    assert [column.kind for column in description.columns] == [kind for kind, _ in signals]
    assert [column.maximum for column in description.columns] == values.max(axis=0).tolist()
    assert description.columns[7].q99 < 6.01
    assert description.columns[6].levels == (0, 3)
    assert (description.fps, description.estimated_fps) == (None, pytest.approx(50, abs=0.4))
    assert json.loads(json.dumps(dataclasses.asdict(description)))["longest_episode"] == 600
    options = "-o tokenizer.json --horizon 50 --delta action.1 --angle action.2"
    options += " --angle action.3=360.0 --tolerance"
    assert shlex.split(suggest_fit(description))[:-1] == [
        *("motionpiece", "fit", str(file)),
        *options.split(),
    ]


def test_the_command_repeats_the_selection(tmp_path):
    table = replace(rows([1, 1]), "action", lists([[1, 2], None])).drop_columns("timestamp")
    dataset = opened(write(tmp_path / "a.parquet", table), columns=("action[:1]",), skip_bad=True)
    description = describe(dataset)
    assert (description.episodes, description.estimated_fps) == (1, None)
    assert suggest_fit(description).endswith("--horizon 30 --column 'action[:1]' --skip-bad")


@pytest.mark.parametrize(("kind", "rate"), [(pa.duration("ms"), 20), (pa.int64(), None)])
def test_timestamps_in_milliseconds_need_their_unit(tmp_path, kind, rate):
    table = replace(rows([9]), "timestamp", pa.array(range(0, 450, 50), kind))
    assert describe(opened(write(tmp_path / "a.parquet", table))).estimated_fps == rate


def test_wrong_statistics_and_rate_are_reported(tmp_path):
    write_lerobot(tmp_path, [50, 50], fps=10)
    values = np.concatenate(expected([50, 50]))
    low, high = np.percentile(values, [1, 99], axis=0)
    stats = {"min": values.min(0), "std": values.std(0), "q01": low, "q99": high * [1, 3, 1]}
    (tmp_path / "meta/stats.json").write_text(
        json.dumps({"action": stats}, default=np.ndarray.tolist)
    )
    assert describe(opened(tmp_path)).disagreements == (
        "meta/info.json says 10 Hz; timestamps give 30",
        "the stored q99 is off for elbow (3145, rows give 1048)",
    )
    assert len(describe(opened(tmp_path, episodes="0")).disagreements) == 1


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.*")}


def test_pick_and_place(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        simulate.write_pick_and_place(tmp_path / name, episodes=4, seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")
    dataset = opened(tmp_path / "a", state=("observation.state",))
    description = describe(dataset)
    assert (description.layout, description.episodes) == ("LeRobot v2.1", 4)
    assert description.disagreements == description.warnings == ()
    assert [column.kind for column in description.columns] == ["position"] * 6 + ["discrete"]
    assert "--relative-to observation.state --tol" in suggest_fit(description)
    for episode in read(dataset)[1]:
        assert np.abs(np.diff(episode[:, :6], axis=0)).max() < 0.15
        assert np.count_nonzero(np.diff(episode[:, 6])) == 2


@pytest.mark.parametrize(("frames", "columns"), [(1, 1), (99, 2), (5003, 8)])
def test_varied_motion_is_what_gets_written(tmp_path, frames, columns):
    episodes = simulate.varied_motion(frames, columns, seed=3)
    assert np.concatenate(episodes).shape == (frames, columns)
    simulate.write_varied_motion(tmp_path, frames, columns, seed=3)
    for stored, episode in zip(read(opened(tmp_path))[1], episodes, strict=True):
        assert episode.dtype == np.float32
        np.testing.assert_array_equal(stored, episode)


def test_varied_files_can_be_written_in_any_order(tmp_path):
    simulate.write_varied_motion(tmp_path / "a", 7000, 4, seed=1, frames_per_file=2000)
    files = simulate.plan_varied_motion(7000, 4, seed=1, frames_per_file=2000)
    for file in reversed(files):
        simulate.write_varied_file(tmp_path / "b", file)
    simulate.write_varied_metadata(tmp_path / "b", files)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    dataset = opened(tmp_path / "b")
    assert (dataset.layout, dataset.fps, dataset.warnings) == ("LeRobot v3.0", 15, ())
    joints = np.concatenate(read(dataset)[1])[:, :3]
    paused = (np.diff(joints, axis=0) == 0).all(axis=1)
    assert 0.05 < paused.mean() < 0.4
    assert len(np.unique(joints[1:][~paused], axis=0)) > 0.99 * (~paused).sum()


@pytest.mark.parametrize(
    ("name", "episodes", "frames", "width", "rate"),
    [
        ("so101-oc", 50, 14_954, 6, 30),
        ("aloha-sim-insertion", 50, 25_000, 14, 50),
        ("franka-lila", 225, 51_886, 7, 10),
        ("g1-inspire", 100, 35_965, 26, 30),
        ("reachy2-emotions", 86, 18_928, 21, 29),
        ("pusht", 206, 25_650, 2, 10),
        ("donkeycar-shimoda", 34, 18_063, 2, 20),
        ("cr5-banana", 81, 18_039, 7, 10),
        ("droid-subset", 11, 2_547, 7, 15),
        ("bridge-octo", 25, 250, 7, 5),
        ("gr1-sim-demo", 5, 2_096, 44, 20),
        ("adroit-door", 25, 6_729, 28, 100),
        ("rebot-devarm", 1, 871, 7, 30),
        ("gr00tx-box", 1_000, 230_689, 24, 20),
    ],
)
def test_real_datasets(name, episodes, frames, width, rate):
    root = shared_path("data", name)
    dataset = opened(root)
    stored = [
        pq.read_table(file, columns=["action"])["action"].combine_chunks().flatten().to_numpy()
        for file in sorted((root / "data").rglob("*.parquet"))
    ]
    found = np.concatenate(read(dataset, 20_000)[1])
    assert np.array_equal(found, np.concatenate(stored).reshape(frames, width))
    description = describe(dataset)
    assert (description.episodes, description.frames) == (episodes, frames)
    assert description.estimated_fps == pytest.approx(rate, rel=0.02)


def test_inspect_compares_two_tokenizers(tmp_path, capsys):
    episode = np.sin(np.arange(200)[:, None] / [9, 14])
    for name, horizon in (("a.json", 4), ("b.json", 5)):
        Tokenizer.fit([episode], horizon, vocab_size=200, stride=9).save(tmp_path / name)
    with pytest.raises(SystemExit):
        main(["inspect", str(tmp_path / "a.json"), str(tmp_path / "b.json")])
    printed = capsys.readouterr().out
    assert "the horizon is 4 in A and 5 in B" in printed
    assert "a policy trained on A cannot use B" in printed
