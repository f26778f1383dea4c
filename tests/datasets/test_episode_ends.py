"""Where episodes end in formats of arrays, and which stored steps are no actions."""

import json
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pytest

from motionpiece import Source
from motionpiece.datasets import scan
from motionpiece.errors import DatasetError
from tests.datasets import formats
from tests.datasets.formats import hdf5, write_rlds, write_zarr
from tests.datasets.writing import assert_reads, opened, read, rows, warned, write


def wave(frames, seed, width=3):
    speed, phase = np.random.default_rng(seed).uniform(1, [[2], [7]], (2, width))
    return (2 + np.sin(np.arange(frames)[:, None] / 30 * speed + phase)).astype(np.float32)


LENGTHS = [30, 12, 21, 17, 9]
EPISODES = [wave(length, length) for length in LENGTHS]
ALL, ENDS = np.concatenate(EPISODES), np.cumsum(LENGTHS)
REAL = np.arange(30) < np.array(LENGTHS)[:, None]


def padded(fill):
    array = np.full((5, 30, 3), fill, np.float32)
    array[REAL] = ALL
    return array


def in_each_format(folder, arrays):
    np.savez(folder / "a.npz", **arrays)
    (folder / "loose").mkdir()
    for name, values in arrays.items():
        np.save(folder / f"loose/train_{name}.npy", values)
    others = hdf5(folder / "a.h5", arrays), write_zarr(folder / "a.zarr", arrays, rows=7)
    return folder / "a.npz", folder / "loose", *others


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("indices", ENDS[:-1]),
        ("split_points", ENDS),
        ("episode_offsets", np.append(0, ENDS)),
        ("ep_lens", np.array(LENGTHS)),
        ("episode_ends", ENDS - 1),
        ("traj_start_idx", ENDS - LENGTHS),
        ("episode_ranges", np.column_stack([ENDS - LENGTHS, ENDS])),
        ("terminated", np.isin(np.arange(len(ALL)), ENDS - 1)),
        ("timesteps", np.concatenate([np.arange(length) for length in LENGTHS])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_list_of_ends_cuts_long_arrays(tmp_path, name, values):
    for where in in_each_format(tmp_path, {"actions": ALL, name: values}):
        assert_reads(dataset := opened(where), EPISODES)
        assert not warned(dataset, "ignored")


@pytest.mark.parametrize("name", ["keyframe_indices", "val_indices", "link_lengths", "lengths"])
def test_other_lists_cut_nothing(tmp_path, name):
    np.savez(tmp_path / "a.npz", actions=ALL, **{name: np.array([10, 20])})
    assert_reads(opened(tmp_path), [ALL])


def test_a_state_with_one_more_row_for_each_episode_stays_in_step(tmp_path):
    states = np.concatenate([np.vstack([-one, [9, 9, 9]]) for one in EPISODES])
    np.savez(tmp_path / "a.npz", acts=ALL, obs=states, indices=ENDS[:-1])
    assert_reads(opened(tmp_path, columns=("obs",)), [-one for one in EPISODES])


def test_an_array_of_another_length_is_not_cut_to_fit(tmp_path):
    np.savez(tmp_path / "a.npz", action=ALL[:24], qpos=ALL)
    with pytest.raises(DatasetError, match="'qpos' has 89 rows for 24 frames"):
        read(opened(tmp_path, columns=("qpos",)))


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize(
    ("fill", "told"),
    [
        (5, {"existence_mask": REAL.astype(float)}),
        (5, {"padding_mask": ~REAL}),
        (5, {"lengths": np.array(LENGTHS)}),
        (0, {}),
        (np.nan, {}),
    ],
)
def test_padding_is_left_out_along_either_axis(tmp_path, time_first, fill, told):
    arrays = {"actions": padded(fill), **told}
    if time_first:
        arrays = {name: one.swapaxes(0, 1) if one.ndim > 1 else one for name, one in arrays.items()}
    for where in in_each_format(tmp_path, arrays):
        assert_reads(dataset := opened(where), EPISODES)
        assert warned(dataset, "61 frames are left out")


def test_a_mask_that_fits_both_axes_goes_by_the_motion(tmp_path):
    episodes = [wave(length, length) for length in range(30, 20, -1)]
    mask = np.arange(30)[:, None] < np.arange(30, 20, -1)
    actions = np.zeros((10, 30, 3), np.float32)
    actions[mask.T] = np.concatenate(episodes)
    np.savez(tmp_path / "a.npz", actions=actions.swapaxes(0, 1), mask=mask)
    assert_reads(opened(tmp_path), episodes)


def test_time_on_the_wrong_axis_is_refused_without_a_mask(tmp_path):
    episodes = np.stack([wave(60, seed) for seed in range(12)])
    np.save(file := tmp_path / "a.npy", episodes)
    assert_reads(opened(file), episodes)
    np.save(file, episodes.swapaxes(0, 1))
    with pytest.raises(DatasetError, match=r"first axis only.*--column action:flat"):
        opened(file)
    assert_reads(opened(file, columns=("action:flat",)), [np.hstack(episodes)])
    np.save(file, wave(100, 0, 7).T)
    with pytest.raises(DatasetError, match="time as its second axis"):
        opened(file)


@pytest.mark.parametrize(("drift", "noise"), [(0.4, 0), (0, 0.45)], ids=["drifting", "noisy"])
def test_time_first_is_refused_for_any_kind_of_episodes(tmp_path, drift, noise):
    episodes = np.stack([wave(60, seed) + drift * seed for seed in range(12)])
    episodes += np.random.default_rng(0).normal(0, noise, episodes.shape)
    np.save(file := tmp_path / "a.npy", episodes)
    assert opened(file).frame_count == 720
    np.save(file, episodes.swapaxes(0, 1))
    with pytest.raises(DatasetError, match="first axis only"):
        opened(file)


def test_chunks_of_every_fifth_frame_are_chunks(tmp_path):
    chunks = np.stack([wave(300, 0, 6)[start : start + 20 : 5] for start in range(200)])
    np.save(tmp_path / "a.npy", chunks)
    assert_reads(opened(tmp_path), chunks)


def test_overlapping_chunks_of_a_noisy_motion_are_chunks(tmp_path):
    noisy = wave(300, 0) + np.random.default_rng(0).normal(0, 0.1, (300, 3))
    chunks = np.lib.stride_tricks.sliding_window_view(noisy, 8, 0).swapaxes(1, 2)
    np.save(tmp_path / "a.npy", chunks)
    assert_reads(opened(tmp_path), chunks)


def test_a_file_for_each_frame(tmp_path):
    spans = [(1000, 1011), (0, 8)]
    for (first, _), episode in zip(spans, (EPISODES[1], EPISODES[4]), strict=True):
        for number, action in enumerate(episode, first):
            np.savez(tmp_path / f"episode_{number:07}.npz", actions=action, robot_obs=np.ones(15))
    with pytest.raises(DatasetError, match=r"holds one frame.*ep_start_end_ids"):
        opened(tmp_path)
    np.save(tmp_path / "ep_start_end_ids.npy", spans)
    assert_reads(opened(tmp_path), [EPISODES[1], EPISODES[4]])
    (tmp_path / "episode_0001003.npz").rename(tmp_path / "episode_0000500.npz")
    with pytest.raises(DatasetError, match="the file of frame 1003 is missing"):
        read(opened(tmp_path))
    assert_reads(dataset := opened(tmp_path, skip_bad=True), [EPISODES[4]], [1])
    assert warned(dataset, "1 frame is left out")


def test_splits_of_one_file_go_together_unless_they_overlap(tmp_path):
    with h5py.File(file := formats.robomimic(tmp_path, EPISODES), "r+") as root:
        del root["mask"]
        for name, demos in {"train": [0, 1, 2], "valid": [3, 4], "few": [2]}.items():
            root[f"mask/{name}"] = np.array([f"demo_{number}" for number in demos], "S")
    for other in ("valid", "3-4"):
        found = scan([Source(file, episodes="train"), Source(file, episodes=other)], profile=False)
        assert [dataset.episode_count for dataset in found] == [3, 2]
    for other in ("few", "2-4", None):
        with pytest.raises(DatasetError, match="given twice"):
            scan([Source(file, episodes="train"), Source(file, episodes=other)], profile=False)


def test_a_split_is_chosen_by_name_in_each_file(tmp_path):
    for name, valid in (("a", [1, 3]), ("b", [0])):
        with h5py.File(formats.robomimic(tmp_path, EPISODES), "r+") as root:
            root["mask/valid"] = np.array([f"demo_{number}" for number in valid], "S")
        (tmp_path / "demos.hdf5").rename(tmp_path / f"{name}.hdf5")
    assert warned(opened(tmp_path), "the splits train, valid")
    chosen = opened(tmp_path, episodes="valid")
    assert_reads(chosen, [EPISODES[1], EPISODES[3], EPISODES[0]], [1, 3, 0])
    assert not warned(chosen, "splits")
    with pytest.raises(DatasetError, match=r"no split 'test'.*train, valid"):
        opened(tmp_path, episodes="test")


@pytest.mark.parametrize("prefix", ["", "data/demo_0/"])
def test_the_frames_in_which_a_part_was_commanded_are_no_action(tmp_path, prefix):
    parts = {
        "effector/force": np.empty(0),
        "effector/index": np.arange(20, 44),
        "effector/position": ALL[:, :1],
        "joint/index": np.arange(len(ALL)),
        "joint/position": ALL[:, 1:],
    }
    file = hdf5(tmp_path / "a.h5", {f"{prefix}action/{name}": v for name, v in parts.items()})
    assert_reads(opened(file), [ALL])


def test_nor_are_they_in_a_table(tmp_path):
    table = rows([4]).drop_columns("action").append_column("action.x", pa.array([1.0, 2, 3, 4]))
    file = write(tmp_path / "a.parquet", table.append_column("action.index", pa.array(range(4))))
    assert opened(file).columns == ("action.x",)


def steps_of(action, marked=True):
    return {"action": action, "is_last": (np.arange(len(action)) == len(action) - 1) & marked}


@pytest.mark.parametrize("filler", [[0, 0, 0], [0, 0, 1], [np.nan] * 3, [-1, -1, -1]])
def test_filler_at_the_last_step_is_left_out_and_a_real_action_is_kept(tmp_path, filler):
    filled = [np.vstack([one, np.float32(filler)]) for one in EPISODES[:3]]
    write_rlds(tmp_path / "a.tfrecord-00000-of-00002", map(steps_of, filled[:2]))
    write_rlds(tmp_path / "a.tfrecord-00001-of-00002", map(steps_of, filled[2:] + EPISODES[3:]))
    assert_reads(dataset := opened(tmp_path), EPISODES)
    assert warned(dataset, "3 frames are left out: each is the step with is_last")


@pytest.mark.parametrize(
    "moves", [[1, 0, 5, 5, 0], [4, 3, 2, 1, 0], [0, 0]], ids=["rested", "slowed down", "still"]
)
def test_a_robot_that_stops_at_the_last_step_keeps_it(tmp_path, moves):
    action = np.outer(moves, [1, -2, 0.5]).astype(np.float32)
    assert_reads(opened(write_rlds(tmp_path / "a.tfrecord", [steps_of(action)])), [action])


def test_a_lost_chunk_of_the_mask_is_an_error(tmp_path):
    arrays = {"actions": padded(5).swapaxes(0, 1), "existence_mask": REAL.T}
    store = write_zarr(tmp_path / "a.zarr", arrays, rows=7)
    (store / "existence_mask/1.0").unlink()
    with pytest.raises(DatasetError, match="is missing"):
        read(opened(store))


def test_zeros_without_is_last_are_an_action(tmp_path):
    action = np.vstack([ALL, np.zeros(3, np.float32)])
    assert_reads(opened(write_rlds(tmp_path / "a.tfrecord", [steps_of(action, False)])), [action])


@pytest.mark.parametrize("form", ["plain", "proto", "proto in a string", "jsonFeature"])
def test_older_forms_of_features_json(tmp_path, form):
    write_rlds(tmp_path / "a.tfrecord", [{"action": one} for one in EPISODES])
    today = json.loads((tmp_path / "features.json").read_text())

    def old(name, content):
        name = f"tensorflow_datasets.core.features.{name}"
        if form == "jsonFeature":
            return {"pythonClassName": name, "jsonFeature": {"json": json.dumps(content)}}
        return {"type": name, "content": content}

    steps = {
        "action": old("tensor_feature.Tensor", {"shape": [3], "dtype": "float32"}),
        "image": old("image_feature.Image", {"shape": [None, None, 3], "dtype": "uint8"}),
    }
    inner = {"feature": old("features_dict.FeaturesDict", steps), "length": None}
    stated = old("features_dict.FeaturesDict", {"steps": old("dataset_feature.Dataset", inner)})
    if form.startswith("proto"):
        content = today["featuresDict"] if form == "proto" else json.dumps(today["featuresDict"])
        stated |= {"content": content, "proto_cls": "tensorflow_datasets.FeaturesDict"}
    (tmp_path / "features.json").write_text(json.dumps(stated))
    assert_reads(opened(tmp_path), EPISODES)


def test_bare_files_of_one_frame_each_are_refused(tmp_path):
    for number, action in enumerate(EPISODES[4]):
        np.save(tmp_path / f"{number:05}.npy", action)
    with pytest.raises(DatasetError, match="8 more files each seem to hold one frame, of 3 values"):
        opened(tmp_path)


def test_rollouts_of_parallel_environments_are_not_taken_for_chunks(tmp_path):
    actions, dones = np.random.default_rng(0).normal(size=(50, 8, 3)), np.zeros((50, 8), bool)
    dones[:, -1] = True
    np.savez(file := tmp_path / "a.npz", actions=actions, dones=dones)
    assert_reads(opened(file), actions)
    np.savez(file, actions=actions, dones=np.roll(dones, 1, 1) & (actions[..., 0] > 1))
    with pytest.raises(DatasetError, match="'dones' marks steps within the rows"):
        opened(file)


def test_an_npz_with_a_note_added(tmp_path):
    np.savez(file := tmp_path / "a.npz", actions=ALL)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("about.json", "{}")
    assert_reads(opened(file), [ALL])
