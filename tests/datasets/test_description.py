"""What `inspect` reports, on written, simulated and real datasets."""

import dataclasses
import json
import shlex

import numpy as np
import pyarrow as pa
import pytest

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
