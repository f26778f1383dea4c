"""Layouts, places, wrong metadata and damaged files."""

import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece.datasets import open_datasets
from motionpiece.datasets.readers import stored
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.storage import Location
from tests.datasets.writing import (
    NAMES,
    assert_reads,
    episode_file,
    expected,
    opened,
    read,
    rows,
    warned,
    write,
    write_lerobot,
)
from tests.s3 import s3_url  # noqa: F401

LENGTHS = [5, 1, 7]


def write_arrow(path, table, new=pa.ipc.new_stream, compression=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new(str(path), table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=3)
    return path


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_lerobot(tmp_path, version):
    dataset = opened(write_lerobot(tmp_path / "pick", LENGTHS, version))
    assert (dataset.name, dataset.layout, dataset.fps) == ("pick", f"LeRobot {version}", 30)
    assert (dataset.columns, dataset.warnings) == (tuple(NAMES), ())
    assert_reads(dataset, expected(LENGTHS))


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow(tmp_path, new, compression):
    table = rows(LENGTHS).select(["episode_index", "action"]).add_column(0, "note", [["x"] * 13])
    dataset = opened(write_arrow(tmp_path / "a.arrow", table, new, compression))
    assert (dataset.layout, dataset.fps) == ("Arrow", None)
    assert_reads(dataset, expected(LENGTHS))


def test_a_folder_saved_by_datasets_is_read_without_its_cache(tmp_path):
    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    write_arrow(tmp_path / "train" / names[0], rows(LENGTHS)[:8])
    write_arrow(tmp_path / "train" / names[1], rows(LENGTHS)[8:])
    write_arrow(tmp_path / "train/cache-1f3a.arrow", rows(LENGTHS))
    state = {"_data_files": [{"filename": name} for name in names]}
    (tmp_path / "train/state.json").write_text(json.dumps(state))
    (tmp_path / "train/dataset_info.json").write_text("{}")
    for folder in (tmp_path, tmp_path / "train"):
        assert opened(folder).layout == "Hugging Face datasets"
        assert_reads(opened(folder), expected(LENGTHS))


@pytest.mark.parametrize(
    ("tail", "ids"),
    [
        ("", [0, 1, 2]),
        ("/data/", [0, 1, 2]),
        ("/**/*.parquet", [0, 1, 2]),
        ("/data/*/episode_00000[02].parquet", [0, 2]),
        ("/data/chunk-000/episode_000001.parquet", [1]),
    ],
)
def test_part_of_a_dataset_keeps_its_names_and_rate(tmp_path, tail, ids):
    root = write_lerobot(tmp_path / "clé [1] 50%", LENGTHS)
    dataset = opened(f"{root}{tail}")
    assert (dataset.columns, dataset.fps, dataset.warnings) == (tuple(NAMES), 30, ())
    assert_reads(dataset, [expected(LENGTHS)[i] for i in ids], ids)


def test_a_glob_leaves_out_the_meta_folder(tmp_path):
    assert opened(f"{write_lerobot(tmp_path, LENGTHS, 'v3.0')}/**/*.parquet").warnings == ()


def test_s3(tmp_path, s3_url):  # noqa: F811
    root, remote = write_lerobot(tmp_path, LENGTHS, "v3.0"), Location.of(f"{s3_url}/clé 1")
    for file in root.rglob("*.*"):
        (remote / str(file.relative_to(root))).write_bytes(file.read_bytes())
    dataset = opened(remote)
    assert (dataset.fingerprint, dataset.warnings) == (opened(root).fingerprint, ())
    assert_reads(dataset, expected(LENGTHS))
    assert opened(f"{remote}/data/*/*.parquet").frame_count == 13


def test_hidden_files_and_link_loops_are_ignored(tmp_path):
    for name in ("a.parquet", "_old.parquet", "._a.parquet", ".cache/a.parquet", "_tmp/a.parquet"):
        write(tmp_path / name, rows(LENGTHS))
    (tmp_path / "loop").symlink_to(tmp_path)
    assert_reads(opened(tmp_path), expected(LENGTHS))


@pytest.mark.parametrize(
    ("tail", "cause"), [("/x", "does not exist"), ("", "no Parquet"), ("/*.pq", "no Parquet")]
)
def test_nothing_there(tmp_path, tail, cause):
    with pytest.raises(DatasetError, match=cause):
        opened(f"{tmp_path}{tail}")


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize(
    ("stated", "warning"),
    [
        ({"total_episodes": 50}, "counts 50 episodes; 3 are read"),
        ({"total_frames": 99}, "counts 99 frames; 13 are read"),
        ({"action": {"dtype": "float64"}}, "is float64; the files hold float32"),
        ({"action": {"shape": [7]}}, "has shape [7]; the rows have 3"),
        ({"data_path": "data/{0.__class__}-{episode_index:9999999999d}"}, "matches no data file"),
        ({"features": []}, "does not declare"),
        ({"fps": "fast"}, "not a rate"),
        ({"fps": 0}, "not a rate"),
    ],
)
def test_wrong_metadata_is_a_warning(tmp_path, version, stated, warning):
    dataset = opened(write_lerobot(tmp_path, LENGTHS, version, **stated))
    assert len(dataset.warnings) == 1
    assert warned(dataset, warning)
    assert_reads(dataset, expected(LENGTHS))


def test_metadata_that_names_missing_files_and_wrong_lengths(tmp_path):
    episode_file(write_lerobot(tmp_path, LENGTHS), 1).unlink()
    write(episode_file(tmp_path, 0), rows([4]))
    dataset = opened(tmp_path)
    assert warned(dataset, "missing: data/chunk-000/episode_000001.parquet")
    assert warned(dataset, "wrong length for episodes 0")
    assert_reads(dataset, expected([4, 1, 7])[::2], [0, 2])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_metadata_saved_on_windows(tmp_path, encoding):
    for file in (write_lerobot(tmp_path, LENGTHS) / "meta").iterdir():
        file.write_bytes((file.read_text() + "\n").replace("\n", "\r\n").encode(encoding))
    dataset = opened(tmp_path)
    assert (dataset.columns, dataset.fps, dataset.warnings) == (tuple(NAMES), 30, ())


@pytest.mark.parametrize("name", ["info.json", "episodes.jsonl", "modality.json"])
@pytest.mark.parametrize("content", ['{"fps": 3', "[1]", "[" * 100_000], ids=len)
def test_broken_metadata_stops_only_if_it_tells_of_the_columns(tmp_path, name, content):
    (write_lerobot(tmp_path, LENGTHS) / "meta" / name).write_text(content)
    if needed := name != "episodes.jsonl":
        with pytest.raises(DatasetError, match=f"meta/{name} cannot be read.*--skip-bad"):
            opened(tmp_path)
    dataset = opened(tmp_path, skip_bad=needed)
    assert warned(dataset, f"meta/{name} cannot be read")
    assert_reads(dataset, expected(LENGTHS))


def test_stray_and_rowless_files_are_warnings(tmp_path):
    write_lerobot(tmp_path, LENGTHS)
    write(tmp_path / "data/a.parquet", pa.table({"episode_index": [None], "score": [1.0]}))
    write(tmp_path / "data/b.parquet", rows([1])[:0])
    dataset = opened(tmp_path)
    assert dataset.warnings == (
        "files without 'action' are ignored: data/a.parquet",
        "files without rows are ignored: data/b.parquet",
    )
    assert_reads(dataset, expected(LENGTHS))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-200] + b"\xff" * 192 + data[-8:], "damaged"),
        (lambda data: b"<html>", "not a Parquet"),
        (None, "No such file"),
    ],
)
def test_unreadable_files(tmp_path, damage, cause):
    file = episode_file(write_lerobot(tmp_path, LENGTHS), 1)
    content = file.read_bytes()
    file.unlink()
    if damage:
        file.write_bytes(damage(content))
    else:
        file.symlink_to("gone")
    with pytest.raises(DatasetError, match=f"^{file}: .*{cause}.*--skip-bad") as caught:
        opened(tmp_path)
    assert "\n" not in str(caught.value)
    dataset = opened(tmp_path, skip_bad=True)
    assert [(entry.file, entry.episode) for entry in dataset.skipped] == [(str(file), None)]
    assert_reads(dataset, expected(LENGTHS)[::2], [0, 2])


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_truncated_arrow(tmp_path, new):
    file = write_arrow(tmp_path / "a.arrow", rows(LENGTHS), new)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(DatasetError, match=r"a\.arrow: damaged or truncated"):
        opened(file)


def wreck_column(file, place):
    start = pq.read_metadata(file).row_group(0).column(place).dictionary_page_offset
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(b"\xff" * 24)


def test_images_are_never_decoded(tmp_path):
    file = write(tmp_path / "a.parquet", rows(LENGTHS).add_column(0, "image", [[b"jpeg"] * 13]))
    wreck_column(file, 0)
    assert_reads(opened(file), expected(LENGTHS))


def test_damaged_action_pages(tmp_path):
    wreck_column(episode_file(write_lerobot(tmp_path, LENGTHS), 1), 0)
    with pytest.raises(DatasetError, match=r"000001\.parquet: damaged"):
        read(opened(tmp_path))
    assert_reads(opened(tmp_path, skip_bad=True), expected(LENGTHS)[::2], [0, 2])


@pytest.mark.parametrize("small_file_bytes", [stored.SMALL_FILE_BYTES, 0])
def test_changes_are_noticed_and_moves_are_not(tmp_path, monkeypatch, small_file_bytes):
    monkeypatch.setattr(stored, "SMALL_FILE_BYTES", small_file_bytes)
    file = write(tmp_path / "one/a.parquet", rows([2000]))
    dataset = opened(file.parent, skip_bad=True)
    os.utime(shutil.copytree(file.parent, tmp_path / "two") / "a.parquet", (0, 0))
    assert opened(tmp_path / "two").fingerprint == dataset.fingerprint
    write(file, rows([2000], [0], first=1))
    assert opened(file.parent).fingerprint != dataset.fingerprint
    with pytest.raises(DatasetError, match=r"a\.parquet changed since"):
        read(dataset)
    file.unlink()
    with pytest.raises(DatasetError, match=r"a\.parquet changed since"):
        read(dataset)


def test_one_changed_value_changes_the_fingerprint(tmp_path):
    file = write(tmp_path / "a.parquet", rows([9]), compression="none")
    before = opened(file).fingerprint
    file.write_bytes(file.read_bytes().replace(np.float32(4.25).tobytes(), b"\0\0\x89@"))
    assert opened(file).fingerprint != before


def test_several_datasets(tmp_path):
    first = write_lerobot(tmp_path / "a/pick", LENGTHS)
    second = write_lerobot(tmp_path / "b/pick", LENGTHS, fps=50)
    third = write(tmp_path / "plain.parquet", rows(LENGTHS))
    with pytest.warns(MotionPieceWarning, match="a/pick 30 Hz, b/pick 50 Hz") as caught:
        datasets = open_datasets(map(str, [first, second, third]))
    assert len(caught) == 1
    assert [dataset.name for dataset in datasets] == ["a/pick", "b/pick", "plain"]
    with pytest.raises(DatasetError, match="more than one dataset"):
        opened(tmp_path)
    (tmp_path / "link").symlink_to(first)
    for again in (f"{first}/", tmp_path / "link", episode_file(first, 1)):
        with pytest.raises(DatasetError, match="given twice"):
            open_datasets([str(first), str(again)])
