"""How each format's episodes and actions are found, as its users lay them out."""

import json

import h5py
import numpy as np
import pytest

from motionpiece.datasets import describe
from motionpiece.errors import DatasetError
from tests.datasets import formats
from tests.datasets.formats import hdf5, long_arrays, write_rlds, write_zarr
from tests.datasets.writing import assert_reads, expected, opened, read, warned

LENGTHS = [5, 2, 7]
EPISODES = expected(LENGTHS)
ALL = np.concatenate(EPISODES)
LAST = np.isin(np.arange(14), [4, 6, 13])


def test_demos_come_in_numeric_order_and_keep_their_numbers(tmp_path):
    dataset = opened(formats.robomimic(tmp_path, EPISODES, numbers=[2, 10, 11]))
    assert_reads(dataset, EPISODES, [2, 10, 11])
    assert (dataset.fps, dataset.fps_source, dataset.ids_are_stored) == (20, "demos.hdf5", True)
    assert dataset.segments(99)[0].read().episode_names[1] == "data/demo_10"


def test_each_task_of_libero_starts_its_demos_again(tmp_path):
    formats.robomimic(tmp_path, EPISODES[:2]).rename(tmp_path / "a.hdf5")
    formats.robomimic(tmp_path, EPISODES[2:])
    assert_reads(opened(tmp_path), EPISODES, [0, 1, 0])
    assert not opened(tmp_path, episodes="1").ids_are_stored


def test_aloha_takes_ids_from_names_and_tells_of_the_base(tmp_path):
    (formats.aloha(tmp_path, EPISODES) / "episode_2.hdf5").rename(tmp_path / "episode_12.hdf5")
    assert_reads(opened(tmp_path), EPISODES, [0, 1, 12])
    assert opened(tmp_path).unused_columns == ("base_action",)
    both = opened(tmp_path, columns=("action", "base_action"))
    assert (len(both.columns), both.unused_columns) == (5, ())


@pytest.mark.parametrize(
    ("actions", "cause"),
    [(None, "there is no 'actions'"), (np.ones((2, 4)), "'actions' has 4 values, not 3")],
)
def test_a_faulty_demo_costs_only_itself(tmp_path, actions, cause):
    with h5py.File(file := formats.robomimic(tmp_path, EPISODES), "r+") as root:
        del root["data/demo_1/actions"]
        root.create_group("data/demo_3").attrs["num_samples"] = 0
        if actions is not None:
            root["data/demo_1/actions"] = actions
    with pytest.raises(DatasetError, match=f"episode 1, frame 0: {cause}"):
        read(opened(file))
    assert_reads(opened(file, skip_bad=True), EPISODES[::2], [0, 2])


def test_a_file_that_is_being_read_can_be_opened_for_writing(tmp_path):
    file = formats.robomimic(tmp_path, EPISODES)
    opened(file).segments(1)[0].read()
    with h5py.File(file, "r+"):
        assert_reads(opened(file), EPISODES)


def test_demos_that_are_links_to_other_files(tmp_path):
    formats.robomimic(tmp_path, EPISODES)
    links = {
        f"data/demo_{n}": h5py.ExternalLink("demos.hdf5", f"data/demo_{2 - n}") for n in range(3)
    }
    assert_reads(opened(hdf5(tmp_path / "merged.h5", links)), EPISODES[::-1])


@pytest.mark.parametrize(
    "arrays",
    [
        {
            "actions": ALL.astype(">f4"),
            "terminals": LAST & (ALL[:, 0] < 99),
            "timeouts": LAST & (ALL[:, 0] > 99),
        },
        {"actions": np.asfortranarray(ALL), "episode_starts": np.roll(LAST, 1)},
        {"actions": ALL, "episode_starts": np.array([0, 5, 7])},
        {"actions": ALL, "traj_lengths": np.array(LENGTHS)},
        {"actions": ALL, "episode_ids": np.repeat([0, 1, 2], LENGTHS)},
        {"actions": ALL, "episode": np.repeat([b"a", b"b", b"c"], LENGTHS)},
        {f"arr_{number}": one for number, one in enumerate(EPISODES)},
        {f"traj_{number}/actions": one for number, one in enumerate(EPISODES)},
        {"left/action": ALL[:, :1], "right/action": ALL[:, 1:], "dones": LAST},
    ],
    ids=lambda arrays: " ".join(arrays),
)
def test_what_tells_episodes_apart(tmp_path, arrays):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    columns = ("*/action",) if "left/action" in arrays else ()
    for file in (tmp_path / "a.npz", hdf5(tmp_path / "a.h5", arrays)):
        assert_reads(opened(file, columns=columns), EPISODES)


def test_an_npz_may_state_its_rate_and_have_pickles_that_are_not_needed(tmp_path):
    np.savez(tmp_path / "a.npz", action=ALL, fps=15, info={"robot": "arm"})
    assert_reads(opened(tmp_path), [ALL])
    assert opened(tmp_path).fps == 15


def test_timestamps_under_another_name_give_the_rate(tmp_path):
    np.savez(tmp_path / "a.npz", action=ALL, timestamps=np.arange(14) / 20)
    assert describe(opened(tmp_path)).estimated_fps == 20


def test_umi_keeps_parts_beside_images_of_an_unknown_codec(tmp_path):
    arrays = long_arrays(EPISODES)
    del arrays["data/action"], arrays["data/obs/qpos"]
    parts = {"gripper_width": ALL[:, 2:], "eef_pos": ALL[:, :2], "demo_start_pose": ALL}
    store = write_zarr(
        tmp_path / "a.zarr", arrays | {f"data/robot0_{k}": v for k, v in parts.items()}
    )
    stated = json.loads((camera := store / "data/camera/.zarray").read_text())
    camera.write_text(json.dumps({**stated, "compressor": {"id": "imagecodecs_jpegxl"}}))
    assert_reads(opened(store), EPISODES)
    with pytest.raises(DatasetError, match="no column 'camera'"):
        opened(store, columns=("camera",))


def test_a_damaged_zarr_chunk_costs_only_its_episodes(tmp_path):
    store = write_zarr(tmp_path / "a.zarr", long_arrays(EPISODES), rows=5)
    (store / "data/action/0.0").write_bytes(b"junk")
    with pytest.raises(DatasetError, match="episode 0, frame 0: damaged"):
        read(opened(store))
    assert_reads(opened(store, skip_bad=True), EPISODES[1:], [1, 2])


def test_a_zarr_store_cannot_ask_for_unpickling(tmp_path):
    file = formats.zarr_2(tmp_path, EPISODES) / "data/action/.zarray"
    file.write_text(json.dumps({**json.loads(file.read_text()), "filters": [{"id": "pickle"}]}))
    with pytest.raises(DatasetError, match="is pickled, and is never loaded"):
        read(opened(tmp_path))


def test_episode_ends_that_do_not_fit(tmp_path):
    np.savez(tmp_path / "a.npz", action=ALL, episode_ends=[5, 7])
    assert_reads(opened(tmp_path), EPISODES[:2])
    assert warned(opened(tmp_path), "7 frames are left out: they lie after the last episode")
    for ends in ([5, 7, 15], [7, 5, 14]):
        np.savez(tmp_path / "a.npz", action=ALL, episode_ends=ends)
        with pytest.raises(DatasetError, match="do not rise within its 14 rows"):
            opened(tmp_path)


def test_an_rlds_action_that_is_a_dict(tmp_path):
    steps = [
        {
            "action/world_vector": one[:, 2:].astype(np.float64) + 1e-9,
            "action/open": one[:, 0] % 2 == 0,
            "action/terminate": -one[:, :1].astype(np.int32),
            "action_dict/joints": one,
        }
        for one in EPISODES
    ]
    dataset = opened(write_rlds(tmp_path / "toy-train.tfrecord-00000-of-00001", steps))
    assert dataset.columns == ("action.open", "action.terminate", "action.world_vector")
    assert dataset.unused_columns == ("action_dict.joints",)
    parts = ("action/open", "action/terminate", "action/world_vector")
    assert_reads(dataset, [np.column_stack([one[part] for part in parts]) for one in steps])
    assert_reads(opened(tmp_path, columns=("steps/action_dict",)), EPISODES)


def test_faults_of_rlds(tmp_path):
    *_, shard = sorted(formats.rlds(tmp_path, EPISODES).glob("*.tfrecord*"))
    content = shard.read_bytes()
    shard.write_bytes(content.replace(EPISODES[1].tobytes(), EPISODES[1][::-1].tobytes()))
    with pytest.raises(DatasetError, match=r"episode 1, .*does not match its checksum"):
        read(opened(tmp_path))
    assert_reads(opened(tmp_path, skip_bad=True), EPISODES[::2], [0, 2])
    shard.write_bytes(content[:-9])
    with pytest.raises(DatasetError, match="no whole record at byte"):
        opened(tmp_path)
    shard.unlink()
    assert warned(opened(tmp_path), "toy-train has 1 of its 2 shards")
    shard.with_name(shard.name.replace("train", "val")).write_bytes(content)
    assert warned(opened(tmp_path), "toy-train, toy-val are read together")
    (tmp_path / "features.json").unlink()
    with pytest.raises(DatasetError, match=r"without the features\.json"):
        opened(tmp_path, skip_bad=True)
