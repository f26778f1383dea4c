"""Data that lies elsewhere is found, and data that is not there is never read as zeros."""

import json
import shutil
import sys

import h5py
import numpy as np
import pytest
import zarr

from motionpiece.errors import DatasetError
from tests.datasets import formats
from tests.datasets.formats import hdf5, long_arrays, upload, write_zarr
from tests.datasets.writing import (
    assert_reads,
    expected,
    opened,
    read,
    rows,
    warned,
    write_lerobot,
)
from tests.s3 import s3_url  # noqa: F401

LENGTHS = [5, 2, 7]
EPISODES = [one + 1 for one in expected(LENGTHS)]
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.mark.parametrize("version", [2, 3])
def test_a_missing_zarr_chunk_costs_its_episodes(tmp_path, version):
    store = write_zarr(tmp_path / "a.zarr", long_arrays(EPISODES), version, rows=7)
    max(file for file in (store / "data/action").rglob("[0-9]*") if file.is_file()).unlink()
    with pytest.raises(DatasetError, match=r"episode 2, .*the chunk data/action/\S+ is missing"):
        read(opened(store))
    assert_reads(opened(store, skip_bad=True), EPISODES[:2])


def test_zarr_ids_and_an_unused_column_that_the_writer_left_out_are_zeros(tmp_path):
    actions, ids = np.concatenate(EPISODES) * np.float32([1, 0, 1]), np.repeat([0, 1], [8, 6])
    store = write_zarr(tmp_path / "a.zarr", {"episode_index": ids}, rows=2)
    options = {"zarr_format": 2} if hasattr(zarr, "config") else {}
    layout = {"shape": actions.shape, "chunks": (4, 1), "dtype": "f4", **options}
    zarr.open_array(str(store / "action"), mode="w", **layout)[:] = actions
    for file in [*store.glob("action/*.1"), *store.glob("episode_index/[03]")]:
        file.unlink()
    assert_reads(opened(store), np.split(actions, [8]))


@pytest.mark.parametrize("zeros", [[3], [3, 6], [3, 4, 5, 6]], ids=["before", "around", "within"])
def test_a_zarr_chunk_missing_among_zeros_is_refused_until_it_is_stored(tmp_path, zeros):
    actions = np.concatenate(EPISODES)
    actions[zeros] = 0
    store = write_zarr(tmp_path / "a.zarr", {"action": actions}, rows=2)
    (store / "action/2.0").unlink(missing_ok=True)
    with pytest.raises(DatasetError, match=r"the chunk action/2\.0 is missing") as refusal:
        read(opened(store))
    if hasattr(zarr, "config"):  # The advice is for release 3 of the library.
        with zarr.config.set({"array.write_empty_chunks": False}):  # This puts it back.
            exec(
                str(refusal.value).partition("zarr 3: ")[2],
                {"zarr": zarr, "PATH": store / "action"},
            )
        actions[4:6] = 0
        assert_reads(opened(store), [actions])


@pytest.mark.parametrize("lost", ["meta/episode_ends/0", "meta/episode_ends/.zarray"])
def test_lost_episode_ends_do_not_join_episodes(tmp_path, lost):
    (formats.zarr_2(tmp_path, EPISODES) / lost).unlink()
    with pytest.raises(DatasetError, match="meta/episode_ends"):
        opened(tmp_path)


def test_a_replay_buffer_without_its_meta_group(tmp_path):
    shutil.rmtree(formats.zarr_2(tmp_path, EPISODES) / "meta")
    with pytest.raises(DatasetError, match="--episode-column :file"):
        opened(tmp_path)
    assert_reads(opened(tmp_path, episode_column=":file"), [np.concatenate(EPISODES)])


def test_a_zarr_codec_that_is_not_installed_is_no_damage(tmp_path):
    file = formats.zarr_2(tmp_path, EPISODES) / "data/action/.zarray"
    file.write_text(json.dumps({**json.loads(file.read_text()), "compressor": {"id": "rare"}}))
    with pytest.raises(DatasetError, match=r"needs a codec that is not installed.*rare"):
        read(opened(tmp_path, skip_bad=True))


@pytest.mark.parametrize("name", ["a.h5", "a.bin"])
def test_an_hdf5_user_block(tmp_path, name):
    with h5py.File(tmp_path / name, "w", userblock_size=2048) as root:
        root["action"] = EPISODES[0]
    with open(tmp_path / name, "r+b") as file:
        file.write(b'{"robot": "arm"}')
    assert_reads(opened(tmp_path / name), EPISODES[:1])


def linked(folder, kind):
    hdf5(folder / "extra.h5", {"actions": EPISODES[2]})
    file = hdf5(folder / "a.h5", {f"data/demo_{n}/actions": EPISODES[n] for n in (0, 1)})
    with h5py.File(file, "r+") as root:
        if kind == "array":
            root["data/demo_2/actions"] = h5py.ExternalLink("extra.h5", "/actions")
        elif kind == "moved group":
            root["data/demo_2"] = h5py.ExternalLink(str(folder / "old/extra.h5"), "/")
        elif kind == "soft":
            root["store"] = h5py.ExternalLink("extra.h5", "/")
            root["data/demo_2/actions"] = h5py.SoftLink("/store/actions")
        else:
            layout = h5py.VirtualLayout((7, 3), "f4")
            layout[:] = h5py.VirtualSource("extra.h5", "actions", (7, 3))
            root.create_virtual_dataset("data/demo_2/actions", layout)
    return file


@pytest.mark.parametrize("kind", ["array", "moved group", "soft", "virtual"])
def test_hdf5_links_are_followed_and_a_broken_one_is_named(tmp_path, kind):
    assert_reads(opened(file := linked(tmp_path, kind)), EPISODES)
    assert_reads(dataset := opened(tmp_path), EPISODES)
    assert warned(dataset, "extra.h5")
    (tmp_path / "extra.h5").unlink()
    with pytest.raises(DatasetError, match=r"episode 2, .* is a link to '\S*extra\.h5'"):
        read(opened(file))
    assert_reads(opened(file, skip_bad=True), EPISODES[:2])


def test_a_broken_link_to_the_action_or_to_itself(tmp_path):
    for link in (h5py.ExternalLink("gone.h5", "/a"), h5py.SoftLink("/action")):
        file = hdf5(tmp_path / "a.h5", {"action": link, "base_action": EPISODES[0]})
        with pytest.raises(DatasetError, match="'/action' is a link to"):
            opened(file)
    hdf5(file, {"action": EPISODES[0], "images": h5py.ExternalLink("gone.h5", "/a")})
    assert_reads(opened(file), EPISODES[:1])


@pytest.mark.parametrize("chunks", [None, (2, 3)])
def test_hdf5_rows_that_were_never_written(tmp_path, chunks):
    with h5py.File(file := formats.robomimic(tmp_path, EPISODES[:2]), "r+") as root:
        actions = root.create_dataset("data/demo_2/actions", (7, 3), "f4", chunks=chunks)
        if chunks:
            actions[:4] = 1
    with pytest.raises(DatasetError, match=f"never written from row {4 if chunks else 0}"):
        read(opened(file))
    assert_reads(opened(file, skip_bad=True), EPISODES[:2])


def test_an_hdf5_filter_is_loaded_or_named(tmp_path, monkeypatch):
    plugin = pytest.importorskip("hdf5plugin")
    actions = np.tile(EPISODES[0], (99, 1))
    with h5py.File(file := tmp_path / "a.h5", "w") as root:
        root.create_dataset("action", data=actions, **plugin.Zstd())
    h5py.h5z.unregister_filter(plugin.ZSTD_ID)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "hdf5plugin", None)
        with pytest.raises(DatasetError, match="filter 32015, which is not installed"):
            read(opened(file, skip_bad=True))
    assert_reads(opened(file), [actions])


def on_lance(folder):
    lance = pytest.importorskip("lance")
    features = {"action.arm": {"dtype": "float32", "shape": [3], "names": ["a", "b", "c"]}}
    root = write_lerobot(folder / "set", LENGTHS, "v3.0", storage_format="lance", features=features)
    shutil.rmtree(root / "data")
    table = rows(LENGTHS).rename_columns({"action": "action_arm"})
    lance.write_dataset(table, root / "frames.lance", max_rows_per_file=4)
    lance.write_dataset(table.select(["timestamp"]), root / "videos.lance")
    return root


def test_lerobot_on_lance(tmp_path):
    root = on_lance(tmp_path)
    for where in (root, root / "frames.lance"):
        assert_reads(dataset := opened(where), expected(LENGTHS))
        assert (dataset.columns, dataset.fps, dataset.disagreements) == (("a", "b", "c"), 30, ())


def test_links_and_lance_on_s3(tmp_path, s3_url):  # noqa: F811
    on_lance(tmp_path)
    linked(tmp_path, "array")
    upload(tmp_path, s3_url)
    for name, episodes in (("a.h5", EPISODES), ("set", expected(LENGTHS))):
        found = read(opened(f"{s3_url}/{name}"))[1]
        np.testing.assert_array_equal(np.concatenate(found), np.concatenate(episodes))


def with_ends(folder):
    np.save(folder / "actions.npy", np.concatenate(EPISODES))
    np.save(folder / "episode_ends.npy", np.cumsum(LENGTHS))
    return folder


@pytest.mark.parametrize(
    ("writer", "pattern"),
    [
        (lambda folder: write_lerobot(folder, LENGTHS), "meta/info.json"),
        (lambda folder: formats.rlds(folder, EPISODES), "features.json"),
        (lambda folder: formats.zarr_2(folder, EPISODES), "data/action/0.0"),
        (lambda folder: formats.zarr_2(folder, EPISODES), "data/action/.zarray"),
        (lambda folder: linked(folder, "array"), "extra.h5"),
        (with_ends, "episode_ends.npy"),
        (on_lance, "frames.lance/data/*"),
        (on_lance, "frames.lance/_versions/*.manifest"),
    ],
)
def test_a_git_lfs_pointer_is_named_wherever_it_is(tmp_path, writer, pattern):
    where = writer(tmp_path)
    (file := next(tmp_path.rglob(pattern))).write_bytes(POINTER)
    with pytest.raises(DatasetError, match=f"{file.name}.* a Git LFS pointer.*git lfs pull"):
        read(opened(where))
