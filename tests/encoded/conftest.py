import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import motionpiece
from motionpiece import Tokenizer
from motionpiece.storage import Location


def write_episodes(file, episodes, first_id=0, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    ids = np.repeat(np.arange(len(episodes)) + first_id, [len(episode) for episode in episodes])
    table = pa.table({"action": np.concatenate(episodes).tolist(), "episode_index": ids})
    pq.write_table(table, file, **options)
    return file


def encode(dataset, tokenizer, output, part_rows=70, **options):
    return motionpiece.encode(dataset, tokenizer, output, part_rows=part_rows, **options)


def read_folder(folder, file_format="parquet"):
    return pyarrow.dataset.dataset(folder, format=file_format).to_table()


def snapshot(folder):
    return {str(f.relative_to(folder)): f.is_file() and f.read_bytes() for f in folder.rglob("*")}


def expected_chunks(episodes, horizon, stride=1):
    padded = [np.pad(episode, ((0, horizon - 1), (0, 0)), "edge") for episode in episodes]
    return np.stack(
        [e[i : i + horizon] for e in padded for i in range(0, len(e) - horizon + 1, stride)]
    )


@pytest.fixture(scope="package")
def episodes():
    from tests.motions import smooth_episodes

    lengths = [60, 1, 3, 47, 60, 25, 60, 60]
    return [episode[:length] for episode, length in zip(smooth_episodes(), lengths, strict=True)]


@pytest.fixture(scope="package")
def tokenizer(episodes):
    return Tokenizer.fit(episodes, 8, vocab_size=400)


@pytest.fixture
def dataset(episodes, tmp_path):
    return write_episodes(tmp_path / "robot" / "actions.parquet", episodes, row_group_size=37)


class Stop(BaseException):
    pass


@pytest.fixture
def left(monkeypatch):
    """`Stop` is raised in place of the change to a file that brings `left[0]` to zero."""
    left = [0]

    def counted(change):
        def stop_or_change(*arguments):
            left[0] -= 1
            if left[0] == 0:
                raise Stop
            change(*arguments)

        return stop_or_change

    for name in ("write_bytes", "delete", "move_to", "delete_if_empty"):
        monkeypatch.setattr(Location, name, counted(getattr(Location, name)))
    return left
