"""Columns with more than one axis, and what the metadata states of columns."""

import json

import numpy as np
import pyarrow as pa
import pytest

from motionpiece.errors import DatasetError
from motionpiece.sources.scanned import stored_horizon, stride_for
from tests.datasets.writing import (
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

CHUNKS = np.stack(expected([8] * 5))


def nested(values, form="list"):
    if form == "tensor":
        return pa.FixedShapeTensorArray.from_numpy_ndarray(values)
    sizes = values.shape[1:] if form == "fixed" else (-1, -1)
    return pa.array(values.tolist(), pa.list_(pa.list_(pa.float32(), sizes[1]), sizes[0]))


@pytest.mark.parametrize("form", ["list", "fixed", "tensor"])
def test_a_row_for_each_arm_is_one_frame(tmp_path, form):
    values = motion(0, 4, 6)
    write_lerobot(tmp_path, [4], action={"shape": [2, 3], "names": None})
    table = rows([4]).set_column(0, "action", nested(values.reshape(4, 2, 3), form))
    write(episode_file(tmp_path, 0), table)
    assert (opened(tmp_path).warnings, opened(tmp_path).chunk_frames) == ((), None)
    assert_reads(opened(tmp_path, columns=("action[2:5]",)), [values[:, 2:5]])


def test_a_nested_part_beside_flat_ones_is_named_and_can_be_asked_for(tmp_path):
    table = rows([4]).rename_columns({"action": "actions.joint"})
    write(tmp_path / "a.parquet", table.append_column("actions.end", nested(CHUNKS[:4, :2])))
    assert opened(tmp_path).unused_columns == ("actions.end",)
    assert_reads(opened(tmp_path, columns=("actions.end",)), [CHUNKS[:4, :2].reshape(4, 6)])


@pytest.mark.parametrize("form", ["list", "fixed", "tensor"])
def test_each_row_that_holds_a_chunk_is_an_episode(tmp_path, form):
    table = rows([2, 3], [7, 9]).set_column(0, "action", nested(CHUNKS, form))
    table = table.append_column("state", lists(-CHUNKS[:, 0]))
    dataset = opened(write(tmp_path / "a.parquet", table[::-1]), state=("state",))
    assert (dataset.chunk_frames, dataset.episode_count, dataset.frame_count) == (8, 2, 40)
    assert (dataset.lengths.tolist(), dataset.ids_are_stored) == ([8] * 5, False)
    assert warned(dataset, "pass --column action:flat")
    assert_reads(dataset, CHUNKS, [7, 7, 9, 9, 9])
    episodes = dataset.segments(99)[0].read()
    assert episodes.frame_index[::8].tolist() == [0, 1, 0, 1, 2]
    assert episodes.source_row.tolist() == np.repeat([4, 3, 2, 1, 0], 8).tolist()
    np.testing.assert_array_equal(episodes.state, -CHUNKS[:, 0].repeat(8, axis=0))
    assert stored_horizon([dataset]) == 8
    assert [stride_for([dataset], 1, horizon) for horizon in (4, 8, 9)] == [1, 8, 8]


def test_chunks_need_no_episode_column(tmp_path):
    np.save(tmp_path / "a.npy", CHUNKS)
    write(tmp_path / "a.parquet", pa.table({"action": nested(CHUNKS)}))
    for file in tmp_path.iterdir():
        assert_reads(opened(file, columns=("action[1:]",)), CHUNKS[..., 1:])
        assert_reads(opened(file, episodes="1,3"), CHUNKS[[1, 3]], [1, 3])


def test_the_user_may_say_what_a_row_holds(tmp_path):
    np.savez(tmp_path / "a.npz", long=CHUNKS, short=CHUNKS[:, :2])
    assert_reads(opened(tmp_path, columns=("long:flat",)), [CHUNKS.reshape(5, 24)])
    assert_reads(opened(tmp_path, columns=("short:chunks[:2]",)), CHUNKS[:, :2, :2])
    assert opened(tmp_path, columns=("long:chunks",)).warnings == ()
    with pytest.raises(DatasetError, match="8 frames of 'long' and 1 of 'short'"):
        opened(tmp_path, columns=("long", "short"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (CHUNKS[3, :7].tolist(), "'action' has 21 values, not 24"),
        ([*CHUNKS[3, :7].tolist(), None], "'action' has 21 values, not 24"),
        ([*CHUNKS[3, :7].tolist(), [0, None, 0]], "action.1 is NaN"),
        (None, "'action' is null"),
    ],
)
def test_a_faulty_chunk(tmp_path, row, cause):
    values = [*CHUNKS[:3].tolist(), row, CHUNKS[4].tolist()]
    write(tmp_path / "a.parquet", replace(rows([2, 3]), "action", values))
    with pytest.raises(DatasetError, match=f"episode 1, frame 1: {cause}"):
        read(opened(tmp_path))
    assert_reads(opened(tmp_path, skip_bad=True), CHUNKS[:2], [0, 0])


def test_all_that_looks_like_action_and_is_not_read_is_named(tmp_path):
    table = rows([2])
    for name in ("action.hand", "baseAction", "action_is_pad", "transaction", "observation.state"):
        table = table.append_column(name, table["action"])
    table = table.append_column("arm_action", [[{"x": 1.0}] * 2])
    dataset = opened(write(tmp_path / "a.parquet", table), columns=("action[1]",))
    wanted = ("action[0:1]", "action[2:3]", "action.hand", "baseAction", "arm_action")
    assert dataset.unused_columns == wanted


def test_what_modality_json_calls_absolute(tmp_path):
    parts = {"a": {"start": 0, "end": 1, "absolute": False}, "b": {"start": 1, "end": 2}}
    parts["c"] = {"start": 2, "end": 3, "absolute": True}
    state = {"b": {"start": 1, "end": 2, "absolute": False}}
    stated = json.dumps({"action": parts, "state": state})
    (write_lerobot(tmp_path, [4]) / "meta/modality.json").write_text(stated)
    assert opened(tmp_path).stated_deltas == (True, None, False)
    assert opened(tmp_path, columns=("action.c", "action.a")).stated_deltas == (False, True)


@pytest.mark.parametrize("tail", ["", "train", "train/a.parquet"])
def test_the_rate_of_lerobots_first_layout(tmp_path, tail):
    write(tmp_path / "train/a.parquet", rows([4]))
    (tmp_path / "meta_data").mkdir()
    (tmp_path / "meta_data/info.json").write_text('{"fps": 10, "video": 1}')
    dataset = opened(tmp_path / tail)
    assert (dataset.fps, dataset.fps_source, dataset.warnings) == (10, "meta_data/info.json", ())
