"""A format is one reader and one row of the table. A toy format shows that this is enough."""

import hashlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from motionpiece.datasets import readers
from motionpiece.storage import Location
from tests.datasets.writing import assert_reads, expected, opened, rows, write

LENGTHS = [5, 1, 7]


class ArraysReader:
    """One array of actions for each episode, and each episode a group."""

    def __init__(self, episodes, content):
        self.tables = [
            pa.table(
                {
                    "action": actions.tolist(),
                    "episode_index": [number] * len(actions),
                    "frame_index": range(len(actions)),
                }
            )
            for number, actions in enumerate(episodes)
        ]
        self.schema, self.size = self.tables[0].schema, len(content)
        self.signature = hashlib.sha256(content).hexdigest()
        self.group_count, self.group_rows = len(episodes), list(map(len, episodes))

    def batches(self, columns, groups, max_rows, max_values=None):
        for group in groups:
            yield from self.tables[group].select(columns).to_batches(max_rows)

    def close(self):
        self.tables = None


def open_folder(file):
    paths = sorted(Path(file.location.path).glob("*.npy"))
    return ArraysReader(list(map(np.load, paths)), b"".join(map(Path.read_bytes, paths)))


@pytest.fixture
def toy_format(monkeypatch):
    folder = readers.Format(
        "toy folder", (), lambda file: file.location.is_dir(), open_folder, (".toy",)
    )
    monkeypatch.setattr(readers, "FORMATS", (folder, *readers.FORMATS))


@pytest.mark.usefixtures("toy_format")
@pytest.mark.parametrize("tail", ["", "/buffer", "/buf*"])
def test_a_format_stored_as_a_folder(tmp_path, tail):
    (tmp_path / "buffer").mkdir()
    (tmp_path / "buffer/.toy").touch()
    for number, actions in enumerate(expected(LENGTHS)):
        np.save(tmp_path / f"buffer/{number}.npy", actions)
    dataset = opened(f"{tmp_path}{tail}")
    assert dataset.layout == "toy folder"
    assert_reads(dataset, expected(LENGTHS))


@pytest.mark.parametrize(
    ("form", "name", "groups"),
    [("parquet", "Parquet", 3), ("file", "Arrow", 3), ("stream", "Arrow", 1)],
)
def test_each_reader_keeps_the_protocol(tmp_path, form, name, groups):
    table, file = rows(LENGTHS), tmp_path / "misleading.csv"
    if form == "parquet":
        write(file, table, row_group_size=5)
    else:
        with getattr(pa.ipc, f"new_{form}")(str(file), table.schema) as writer:
            writer.write_table(table, max_chunksize=5)
    found, reader = readers.open_reader(Location.of(file))
    with closing(reader):
        assert (found.name, reader.group_count, reader.size) == (name, groups, file.stat().st_size)
        assert list(reader.batches(["action"], range(0), 4)) == []
        for max_values, longest in ((None, 4), (8, 2)):
            batches = [
                batch
                for group in range(groups)
                for batch in reader.batches(["action"], range(group, group + 1), 4, max_values)
            ]
            assert max(map(len, batches)) == longest
            actions = [row for batch in batches for row in batch["action"].to_pylist()]
            assert actions == table["action"].to_pylist()
