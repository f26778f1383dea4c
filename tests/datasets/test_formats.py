"""What must hold for every file format."""

import pickle
import sys
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

import motionpiece
from motionpiece import Tokenizer
from motionpiece.datasets import tables
from motionpiece.datasets.readers import stored
from motionpiece.errors import DatasetError, StorageError
from motionpiece.storage import Location, StoreUnavailableError
from tests.datasets import formats
from tests.datasets.formats import WRITERS, upload
from tests.datasets.writing import assert_reads, expected, opened, read, rows, warned, write
from tests.s3 import s3_url  # noqa: F401
from tests.shared_data import shared_path

LENGTHS = [5, 2, 7]


def parquet(folder, episodes, side=None):
    table = rows(list(map(len, episodes))).drop_columns("action")
    action = pa.FixedSizeListArray.from_arrays(np.concatenate(episodes).ravel(), 3)
    table = table.append_column("action", action)
    return write(folder / "a.parquet", table, compression="none", write_statistics=False)


def arrow(folder, episodes, side=None):
    table = pyarrow.dataset.dataset(file := parquet(folder, episodes)).to_table()
    file.unlink()
    with pa.ipc.new_file(str(folder / "a.arrow"), table.schema) as writer:
        writer.write_table(table)
    return folder / "a.arrow"


@pytest.fixture
def all_files_are_large(monkeypatch):
    """Their signatures then cover a few bytes, and they are read piece by piece."""
    monkeypatch.setattr(stored, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(stored, "_SAMPLE_BYTES", 1)
    monkeypatch.setattr(stored, "_SAMPLES", 2)


@pytest.mark.parametrize("writer", WRITERS)
def test_the_same_episodes_come_out(tmp_path, writer):
    dataset = opened(writer(tmp_path, expected(LENGTHS)))
    assert_reads(dataset, expected(LENGTHS))
    assert opened(tmp_path).frame_count == sum(LENGTHS)
    (segment,) = opened(tmp_path, episodes="2").segments(99)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(segment)).read().actions, read(dataset)[1][2]
    )


@pytest.mark.parametrize("writer", [formats.robomimic, formats.zarr_2, formats.rlds, formats.npz])
def test_a_path_names_the_action_and_the_state(tmp_path, writer):
    writer(tmp_path, expected(LENGTHS))
    episodes = (
        opened(tmp_path, columns=("/obs/qpos[1:]",), state=("obs.qpos[:2]",)).segments(99)[0].read()
    )
    np.testing.assert_array_equal(episodes.actions, -np.concatenate(expected(LENGTHS))[:, 1:])
    np.testing.assert_array_equal(episodes.state, -np.concatenate(expected(LENGTHS))[:, :2])


def test_on_s3(tmp_path, s3_url, all_files_are_large):  # noqa: F811
    for writer in (formats.robomimic, formats.zarr_3):
        (folder := tmp_path / writer.__name__).mkdir()
        writer(folder, expected(LENGTHS))
        dataset = opened(upload(folder, f"{s3_url}/{folder.name}"))
        assert dataset.fingerprint == opened(folder).fingerprint
        np.testing.assert_array_equal(
            np.concatenate(read(dataset)[1]), np.concatenate(expected(LENGTHS))
        )


class Store:
    """Counts the bytes that are read of local files, and can fail the read of a given number."""

    def __init__(self, monkeypatch):
        self.bytes, self.reads, self.failing = 0, 0, None
        open_input, store = Location.open_input, self

        class Stream:
            def __init__(self, location):
                self.file = open_input(location)
                self.size, self.seek = self.file.size, self.file.seek

            def __enter__(self):
                return self

            def __exit__(self, *error):
                self.file.close()

            def readinto(self, buffer):
                return store.count(self.file.readinto(buffer))

        monkeypatch.setattr(Location, "open_input", lambda location: Stream(location))
        watched = property(lambda file: pa.PythonFile(file._watched(file._source), "r"))
        monkeypatch.setattr(stored.StoredFile, "stream", watched)
        monkeypatch.setattr(stored.StoredFile, "map_if_large", lambda file: None)

    def count(self, size):
        self.reads += 1
        if self.reads == self.failing:
            raise ConnectionResetError("connection reset")
        self.bytes += size
        return size


@pytest.mark.parametrize("writer", [formats.robomimic, formats.zarr_zip, formats.rlds, formats.npz])
def test_images_are_not_read(tmp_path, monkeypatch, all_files_are_large, writer):
    writer(tmp_path, expected(LENGTHS), side=300)
    store = Store(monkeypatch)
    assert len(read(opened(tmp_path))[1]) == 3
    assert 0 < store.bytes < formats.pictures(2, 300).nbytes


@pytest.mark.parametrize(
    "writer",
    [parquet, arrow, formats.robomimic, formats.zarr_zip, formats.rlds, formats.npz, formats.csv],
)
def test_a_read_that_fails_is_never_skipped(tmp_path, monkeypatch, all_files_are_large, writer):
    where, store = writer(tmp_path, expected(LENGTHS)), Store(monkeypatch)
    read(opened(where))
    for failing in np.linspace(1, store.reads, 5).astype(int).tolist():
        store.reads, store.failing = 0, failing
        tables._close_parked()
        with pytest.raises(StorageError, match="connection reset"):
            read(opened(where, skip_bad=True))


@pytest.mark.parametrize(
    "writer", [parquet, arrow, formats.robomimic, formats.zarr_3, *WRITERS[-4:]]
)
def test_an_edit_anywhere_is_noticed(tmp_path, all_files_are_large, writer):
    episodes = expected(LENGTHS)
    before = opened(writer(tmp_path, episodes), skip_bad=True)
    assert opened(writer(tmp_path, episodes)).fingerprint == before.fingerprint
    assert len(read(before)[1]) == 3  # Written again, but with the same values.
    episodes[2][3, 1] += 1
    after = opened(writer(tmp_path, episodes))
    assert after.fingerprint != before.fingerprint
    assert after.identity()["values"] != before.identity()["values"]
    if writer is not formats.zarr_3:
        with pytest.raises(DatasetError, match="changed since"):
            read(before)


def test_a_chunk_that_cannot_be_fetched_is_not_taken_for_zeros(tmp_path, monkeypatch):
    dataset, read_bytes = (
        opened(formats.zarr_2(tmp_path, expected(LENGTHS)), skip_bad=True),
        Location.read_bytes,
    )

    def throttled(file, limit=None):
        if file.path.endswith("action/0.0"):
            raise StoreUnavailableError("503")
        return read_bytes(file, limit)

    monkeypatch.setattr(Location, "read_bytes", throttled)
    with pytest.raises(StoreUnavailableError):
        read(dataset)


@pytest.mark.parametrize("writer", [parquet, formats.robomimic, formats.csv])
def test_a_file_is_opened_once_for_all_its_segments(tmp_path, monkeypatch, writer):
    dataset, opens, open_reader = (
        opened(writer(tmp_path, expected(LENGTHS))),
        [],
        tables.open_reader,
    )
    monkeypatch.setattr(tables, "open_reader", lambda file: opens.append(1) or open_reader(file))
    assert (len(read(dataset, 1)[1]), len(opens)) == (3, 1)


@pytest.mark.parametrize(
    ("writer", "module", "extra"),
    [
        (formats.robomimic, "h5py", "hdf5"),
        (formats.zarr_2, "zarr", "zarr"),
        (formats.rlds, "google.protobuf.descriptor_pb2", "rlds"),
    ],
)
def test_a_missing_library_is_no_bad_file(tmp_path, monkeypatch, writer, module, extra):
    writer(tmp_path, expected(LENGTHS))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DatasetError, match=rf"pip install 'motionpiece\[{extra}\]'$"):
        opened(tmp_path, skip_bad=True)


@pytest.mark.parametrize("writer", [formats.robomimic, formats.zarr_zip, formats.npz])
def test_a_truncated_file_can_be_skipped(tmp_path, writer):
    file = writer(tmp_path, expected(LENGTHS))
    file.with_name(f"cut-{file.name}").write_bytes(file.read_bytes()[:-300])
    with pytest.raises(DatasetError, match=r"cut-.*damaged or truncated.*--skip-bad"):
        opened(tmp_path)
    assert_reads(opened(tmp_path, skip_bad=True), expected(LENGTHS))


@pytest.mark.parametrize("writer", [parquet, formats.robomimic, formats.zarr_2, formats.csv])
def test_stray_files_beside_a_dataset_are_left_out(tmp_path, writer):
    writer(tmp_path, expected(LENGTHS))
    np.save(tmp_path / "offsets.npy", np.ones((2, 3), np.float32))
    if writer is not formats.csv:
        (tmp_path / "a.csv").write_text("episode,action\n" + "9,1\n" * 9999)
    assert_reads(dataset := opened(tmp_path), expected(LENGTHS))
    assert warned(dataset, "offsets.npy")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def archive(member):
    def write_zip(file):
        with zipfile.ZipFile(file, "w") as opened_zip:
            opened_zip.writestr(member, pickle.dumps(Trap()))

    return write_zip


def tar(file):
    with tarfile.open(file, "w") as opened_tar:
        opened_tar.addfile(tarfile.TarInfo("a"))


@pytest.mark.parametrize(
    ("name", "content", "verdict"),
    [
        ("a.mcap", b"\x89MCAP0\r\n", "an MCAP recording; read"),
        ("a.bag", b"#ROSBAG V2.0\n", "a ROS bag; read"),
        ("a.db3", b"SQLite format 3\0", "a ROS 2 bag; read"),
        ("a.pkl", pickle.dumps(Trap()), "a Python pickle, which is never loaded"),
        ("a.npy", pickle.dumps(Trap()), "a Python pickle"),
        ("a.npy", lambda file: np.save(file, {"action": Trap()}), "pickled Python objects"),
        ("a.npz", lambda file: np.savez(file, action=[Trap()]), "pickled Python objects"),
        ("a.pt", archive("a/data.pkl"), "a PyTorch file"),
        ("a.csv", archive("xl/workbook.xml"), "a spreadsheet workbook; save it as CSV"),
        ("a.zip", archive("a.txt"), "a zip archive.*unpack"),
        ("a.mat", b"MATLAB 7.3 MAT-file", "a MATLAB file; save"),
        ("a.mp4", b"\0\0\0\x18ftypisom", "a video"),
        ("a.tar", tar, "a tar archive; unpack"),
        ("a.csv.gz", b"\x1f\x8b\x08", "a compressed file"),
        ("a.jsonl", b'{"action": [1]}', "JSON; write"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, verdict):
    (tmp_path / name).write_bytes(content) if isinstance(content, bytes) else content(
        tmp_path / name
    )
    for where in (tmp_path / name, tmp_path):
        with pytest.raises(DatasetError, match=verdict):
            opened(where)


def test_workers_on_ray_read_with_the_same_libraries(tmp_path, ray_address):
    episodes = [np.sin(one / 9) for one in expected([30, 20, 25])]
    tokenizer = Tokenizer.fit(episodes, horizon=5, vocab_size=300)
    folders = [tmp_path / w.__name__ for w in (formats.robomimic, formats.zarr_3, formats.rlds)]
    for folder in folders:
        folder.mkdir()
        getattr(formats, folder.name)(folder, episodes)
    motionpiece.encode(
        list(map(str, folders)), tokenizer, tmp_path / "out", address=ray_address, stride=5
    )
    tokens = pyarrow.dataset.dataset(tmp_path / "out").to_table()["tokens"].to_pylist()
    wanted = tokenizer.encode(np.concatenate(episodes).reshape(-1, 5, 3))
    assert tokens == [list(row) for row in wanted] * len(folders)


@pytest.mark.parametrize(
    ("name", "episodes", "frames", "width"),
    [
        ("pusht-zarr", 206, 25_650, 2),
        ("isaaclab-stack-hdf5", 10, 2163, 7),
        ("bridge-rlds", 10, 100, 7),
        ("umi-rot6d-npz", 3, 600 * 16, 10),
        ("so100-log-csv", 1, 726, 6),
    ],
)
def test_real_files(name, episodes, frames, width):
    dataset = opened(shared_path("formats", name))
    actions = np.concatenate(read(dataset, 10**6)[1])
    assert (dataset.episode_count, actions.shape) == (episodes, (frames, width))
    if twin := {"pusht-zarr": "pusht", "bridge-rlds": "bridge-octo"}.get(name):
        converted = np.concatenate(read(opened(shared_path("data", twin)), 10**6)[1])
        np.testing.assert_array_equal(actions, converted[:frames])
