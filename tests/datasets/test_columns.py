"""Choosing, naming and checking the values of an action."""

import json

import numpy as np
import pyarrow as pa
import pytest

from motionpiece.errors import DatasetError
from tests.datasets.writing import (
    NAMES,
    assert_reads,
    episode_file,
    expected,
    lists,
    motion,
    opened,
    read,
    replace,
    rows,
    warned,
    write,
    write_lerobot,
)


def test_list_kinds_and_precisions_mixed_between_files(tmp_path):
    kinds = [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 3)]
    for episode, kind in enumerate(kinds):
        table = replace(
            rows([4], first=episode), "action", lists(motion(episode, 4).tolist(), kind)
        )
        write(tmp_path / f"{episode}.parquet", table)
    dataset = opened(tmp_path)
    assert_reads(dataset, expected([4, 4, 4]))
    assert {segment.read().actions.dtype for segment in dataset.segments(1)} == {
        np.dtype(np.float64)
    }


@pytest.mark.parametrize(
    ("kind", "value", "dtype"),
    [
        (pa.int16(), 4095, np.float32),
        (pa.int32(), 2**24 + 1, np.float64),
        (pa.int64(), 2**40 + 1, np.float64),
        (pa.bool_(), True, np.float32),
    ],
)
def test_servo_ticks_are_exact(tmp_path, kind, value, dtype):
    write(tmp_path / "a.parquet", replace(rows([1]), "action", lists([[value]], pa.list_(kind))))
    (actions,) = read(opened(tmp_path))[1]
    assert (actions.dtype, actions.tolist()) == (dtype, [[value]])


def test_a_tensor_column(tmp_path):
    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(motion(0, 4))
    write(tmp_path / "a.parquet", rows([4]).set_column(0, "action", tensor))
    assert_reads(opened(tmp_path), expected([4]))


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        (NAMES, NAMES),
        ([NAMES], NAMES),
        ({"motors": NAMES}, NAMES),
        ({"elbow": 1, "gripper": 2, "shoulder": 0}, NAMES),
        ({"left": ["a", "b"], "right": ["a"]}, ["left.a", "left.b", "right.a"]),
        (None, None),
        (["motors"], None),
        (["a", "a", "b"], None),
    ],
)
def test_forms_of_names(tmp_path, names, columns):
    dataset = opened(write_lerobot(tmp_path, [3], action={"names": names}))
    assert list(dataset.columns) == (columns or ["action.0", "action.1", "action.2"])
    assert dataset.named == bool(columns)
    assert warned(dataset, "numbered instead") == bool(names and not columns)


def test_openpi_calls_the_column_actions(tmp_path):
    write(tmp_path / "a.parquet", rows([4]).rename_columns({"action": "actions"}))
    dataset = opened(tmp_path)
    assert_reads(dataset, expected([4]))
    assert (dataset.columns, dataset.named) == (("action.0", "action.1", "action.2"), False)


def with_dotted_columns():
    values = motion(0, 4)
    table = rows([4]).append_column("action.arm", lists(-values[:, :2]))
    return table.append_column("action.gripper", [-values[:, 2]])


def test_parts_are_joined_where_there_is_no_whole(tmp_path):
    both = opened(write(tmp_path / "both.parquet", with_dotted_columns()))
    assert_reads(both, expected([4]))
    parts = opened(write(tmp_path / "parts.parquet", with_dotted_columns().drop_columns("action")))
    assert_reads(parts, [-motion(0, 4)])
    assert parts.columns == ("action.arm.0", "action.arm.1", "action.gripper")
    assert warned(parts, "reading action.arm, action.gripper")


def test_columns_and_slices_in_order(tmp_path):
    write(tmp_path / "a.parquet", with_dotted_columns())
    dataset = opened(tmp_path, columns=("action[-1]", "action.gripper", "action[:2]"))
    assert dataset.columns == ("action.2", "action.gripper", "action.0", "action.1")
    assert_reads(dataset, [motion(0, 4)[:, [2, 2, 0, 1]] * [1, -1, 1, 1]])


@pytest.mark.parametrize(
    ("selection", "cause"),
    [
        ({"columns": ("acton",)}, "no column 'acton'; .*from: action, action.arm, action.gripper$"),
        ({"columns": ("action[0:4]",)}, "has 3 values"),
        ({"columns": ("action[3]",)}, "has 3 values"),
        ({"columns": ("action[2:2]",)}, "is empty"),
        ({"columns": ("action", "action[1]")}, "selects action.1 twice"),
        ({"state": ("action.arm",)}, "has 2 values and the action has 3"),
        ({"episode_column": "run"}, "no episode column 'run'; .*episode_index"),
    ],
)
def test_wrong_selections(tmp_path, selection, cause):
    with pytest.raises(DatasetError, match=cause):
        opened(write(tmp_path / "a.parquet", with_dotted_columns()), **selection)


def test_an_episode_column_of_another_name(tmp_path):
    write(tmp_path / "a.parquet", rows([2, 3]).rename_columns({"episode_index": "run"}))
    with pytest.raises(DatasetError, match="--episode-column from: action, run"):
        opened(tmp_path)
    assert_reads(opened(tmp_path, episode_column="run"), expected([2, 3]))


def test_groot_slices_with_a_state(tmp_path):
    write_lerobot(tmp_path, [4], "v2.0")
    table = rows([4]).append_column("observation.state", lists(-motion(0, 4, 5)))
    write(episode_file(tmp_path, 0), table.drop_columns("frame_index"))
    parts = {"action": {"hand": {"start": 1, "end": 3}}, "state": {"hand": {"start": 3, "end": 5}}}
    (tmp_path / "meta/modality.json").write_text(json.dumps(parts))
    dataset = opened(tmp_path, columns=("action.hand",), state=("state.hand",))
    assert (dataset.layout, dataset.columns) == ("LeRobot v2.0, GR00T", ("elbow", "gripper"))
    episodes = dataset.segments(9)[0].read()
    np.testing.assert_array_equal(episodes.actions, motion(0, 4)[:, 1:])
    np.testing.assert_array_equal(episodes.state, -motion(0, 4, 5)[:, 3:])
    assert opened(tmp_path, columns=("action.hand[1]",)).columns == ("gripper",)
    (tmp_path / "meta/modality.json").write_text(json.dumps(parts) + ",")
    with pytest.raises(DatasetError, match=r"modality\.json cannot be read"):
        opened(tmp_path, columns=("action.hand",))


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([0, float("nan"), 0], "action.1 is NaN or null"),
        ([0, 0, None], "action.2 is NaN or null"),
        ([float("-inf"), 0, 0], "action.0 is infinite"),
        (None, "'action' is null"),
        ([0, 0], "'action' has 2 values, not 3"),
        ([0, 0, 0, 0], "'action' has 4 values, not 3"),
        ([], "'action' has 0 values, not 3"),
    ],
)
def test_bad_values_stop_the_job_or_skip_the_episode(tmp_path, row, cause, backwards):
    table = rows([3, 4, 5])
    actions = table["action"].to_pylist()
    actions[5] = row
    table = replace(table, "action", lists(actions))
    file = write(tmp_path / "a.parquet", table[::-1] if backwards else table)
    with pytest.raises(DatasetError, match=f"^{file}, episode 1, frame 2: {cause}; .*--skip-bad"):
        read(opened(file))
    dataset = opened(file, skip_bad=True)
    assert_reads(dataset, expected([3, 4, 5])[::2], [0, 2])
    (entry,) = dataset.segments(99)[0].read().skipped
    assert vars(entry) == {
        "dataset": "a",
        "file": str(file),
        "episode": 1,
        "reason": f"frame 2: {cause}",
    }


def test_bad_values_count_only_in_the_chosen_columns(tmp_path):
    write(tmp_path / "a.parquet", replace(rows([1]), "action", lists([[1, 2, float("nan")]])))
    assert_reads(opened(tmp_path, columns=("action[:2]",)), [[[1, 2]]])
    with pytest.raises(DatasetError, match=r"the state of action\.1 is NaN"):
        read(opened(tmp_path, columns=("action[:2]",), state=("action[1:]",)))


def test_the_file_of_another_width_is_the_one_named(tmp_path):
    write_lerobot(tmp_path, [4, 4, 4])
    write(episode_file(tmp_path, 0), replace(rows([4]), "action", lists(motion(0, 4, 6))))
    with pytest.raises(DatasetError, match=r"000000\.parquet, episode 0, .*6 values, not 3"):
        read(opened(tmp_path))


@pytest.mark.parametrize("values", [["[1, 2]"], [[["a"], ["b"]]], [{"x": 1.0}], [None]])
def test_actions_that_are_not_numbers(tmp_path, values):
    write(tmp_path / "a.parquet", replace(rows([1]), "action", values))
    with pytest.raises(DatasetError, match=r"a\.parquet: column 'action' holds .* not numbers"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("names", "outcome"),
    [
        (["gripper", "elbow", "shoulder"], [2, 1, 0]),
        (["elbow", "torque", "gripper", "shoulder"], [3, 0, 2]),
        (["a", "b", "c"], [0, 1, 2]),
        (["shoulder", "elbow", "finger"], [0, 1, 2]),
        (["elbow", "shoulder", "finger"], "has shoulder at 1 and the action at 0"),
        (["a", "b", "c", "d"], "has 4 values and the action has 3"),
    ],
)
def test_the_state_is_matched_by_name(tmp_path, names, outcome):
    write_lerobot(tmp_path, [4])
    state, info = -motion(0, 4, len(names)), json.loads((tmp_path / "meta/info.json").read_text())
    write(episode_file(tmp_path, 0), rows([4]).append_column("observation.state", lists(state)))
    info["features"]["observation.state"] = {
        "dtype": "float32",
        "shape": [len(names)],
        "names": names,
    }
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    if isinstance(outcome, str):
        with pytest.raises(DatasetError, match=outcome):
            opened(tmp_path, state=("observation.state",))
    else:
        episodes = opened(tmp_path, state=("observation.state",)).segments(9)[0].read()
        np.testing.assert_array_equal(episodes.state, state[:, outcome])
