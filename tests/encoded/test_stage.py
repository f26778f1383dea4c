"""The encoding stage, in this process and between a user's own stages on Ray."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import motionpiece
from motionpiece import MotionPieceError, Source, Tokenizer
from motionpiece.datasets.tables import TableFile
from motionpiece.encoded.stage import Encoder
from motionpiece.execution import open_executor
from tests.encoded.conftest import encode, expected_chunks, read_folder, snapshot

KEEP = ["state", "task"]


@pytest.fixture(scope="module")
def robots(episodes, tmp_path_factory):
    """Two robots, whose files differ in width and in the types of their columns."""
    root, sources = tmp_path_factory.mktemp("robots"), []
    for name, width, kind in (("arm", 3, np.float32), ("cart", 2, np.float64)):
        actions = np.concatenate(episodes)[:, :width].astype(kind)
        ids = np.repeat(range(len(episodes)), list(map(len, episodes)))
        tasks = pa.array([f"{name} task {number}" for number in ids])
        columns = {
            "action": actions.tolist() if width == 2 else list(actions),
            "episode_index": ids,
            "state": pa.FixedSizeListArray.from_arrays((actions * 0.5).ravel(), width),
            "task": tasks.dictionary_encode() if width == 2 else tasks,
        }
        pq.write_table(pa.table(columns), root / f"{name}.parquet")
        sources.append(Source(root / f"{name}.parquet", robot=name))
    return sources, Tokenizer.fit(sources, 8, vocab_size=500)


@pytest.fixture
def no_reads_here(monkeypatch):
    """Workers are other processes, and can still read."""

    def refuse(*_):
        raise AssertionError("the driver opened a data file")

    return lambda: monkeypatch.setattr(TableFile, "__init__", refuse)


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_rows_have_their_robot_and_the_kept_columns(robots, episodes, tmp_path, file_format):
    sources, tokenizer = robots
    encode(sources, tokenizer, tmp_path / "out", keep=KEEP, stride=5, file_format=file_format)
    motionpiece.decode(tmp_path / "out", None, tmp_path / "back")
    for folder in (tmp_path / "out", tmp_path / "back"):
        rows = read_folder(folder, file_format).to_pylist()
        assert len(rows) == 2 * len(expected_chunks(episodes, 8, 5))
        for row in rows:
            frame = episodes[row["episode_index"]][row["frame_index"]]
            assert row["task"] == f"{row['robot']} task {row['episode_index']}"
            np.testing.assert_allclose(row["state"], frame[: 2 + (row["robot"] == "arm")] / 2, 1e-6)
        assert motionpiece.verify(folder, [source.place for source in sources]).ok
    with pytest.raises(MotionPieceError, match="has no column 'speed' to keep"):
        encode(sources, tokenizer, tmp_path / "refused", keep="speed")
    with pytest.raises(MotionPieceError, match="'action' cannot be kept"):
        encode(sources, tokenizer, tmp_path / "refused", keep="action")


@pytest.mark.parametrize(
    "values",
    [[1.5, None], [True, False], ["a", "b"], [b"a", None], [[1], []], [{"x": 1}, {"x": 2}]],
    ids=str,
)
def test_a_change_to_a_kept_column_alone_is_noticed(episodes, tokenizer, tmp_path, values):
    file, reused = tmp_path / "data.parquet", []
    for order, compression in ((1, "snappy"), (1, "gzip"), (-1, "gzip")):
        columns = {
            "action": episodes[0][:2].tolist(),
            "episode_index": [0, 0],
            "x": values[::order],
        }
        pq.write_table(pa.table(columns), file, compression=compression)
        reused.append(encode(file, tokenizer, tmp_path / "out", keep="x").reused)
        assert read_folder(tmp_path / "out")["x"].to_pylist() == values[::order]
    assert reused == [0, 1, 0]


def test_the_stage_takes_any_table_of_episodes(episodes, tokenizer):
    table = pa.table(
        {
            "action": [episode.tolist() for episode in episodes],
            "reward": [np.arange(len(episode)) * 2 for episode in episodes],
            "goal": [[number, 0] for number in range(len(episodes))],
        }
    )
    rows = Encoder(tokenizer, 3)(table).to_pydict()
    assert rows["tokens"] == tokenizer.encode(expected_chunks(episodes, 8, 3))
    assert rows["reward"] == [2 * frame for frame in rows["frame_index"]]
    assert rows["goal"][19:22] == [[0, 0], [1, 0], [2, 0]]
    assert "goal" not in Encoder(tokenizer, keep="reward")(table).schema.names
    for wrong, said in [
        (table.to_pydict(), "batch_format"),
        (table.drop_columns("action"), "no column 'action'"),
        (pa.table({"action": [[1.0, 2.0, 3.0]]}), "a list of frames"),
        (pa.table({"action": [[[1.0, 2.0, 3.0], [1.0]]]}), "same number of values"),
        (pa.table({"action": [[[0.0, 0.0, 0.0], [0.0, None, 0.0]]]}), "frame 1: column action.1"),
    ]:
        with pytest.raises(MotionPieceError, match=said):
            Encoder(tokenizer)(wrong)


def test_on_ray_the_driver_reads_nothing_and_the_bytes_are_the_same(
    robots, ray_address, tmp_path, no_reads_here
):
    sources, tokenizer = robots
    formats = ("parquet", "arrow")
    for name in formats:
        encode(sources, tokenizer, tmp_path / "here" / name, 50, keep=KEEP, file_format=name)
    no_reads_here()
    with pytest.raises(AssertionError, match="the driver opened"):
        motionpiece.verify(tmp_path / "here/arrow", sources)
    with open_executor(ray_address):
        for name in formats:
            out = tmp_path / "there" / name
            encode(sources, tokenizer, out, 50, keep=KEEP, file_format=name, address=ray_address)
        assert motionpiece.verify(out, sources, address=ray_address).ok
        assert snapshot(tmp_path / "there") == snapshot(tmp_path / "here")

        import ray.data

        # The parts of an update that is under way must not be read with those of the folder.
        shutil.copytree(tmp_path / "here/parquet", tmp_path / "there/parquet/_replacement")
        count = len(read_folder(tmp_path / "there/parquet"))
        assert ray.data.read_parquet(str(tmp_path / "there/parquet")).count() == count == 632


def test_between_a_users_stages_and_as_the_input_of_a_job(
    robots, ray_address, tmp_path, no_reads_here
):
    sources, tokenizer = robots
    encode(sources, tokenizer, tmp_path / "out", keep=KEEP, stride=2)
    wanted = [row for row in read_folder(tmp_path / "out").to_pylist() if row["episode_index"] != 3]
    relative = Tokenizer.fit(sources[0], 8, vocab_size=300, relative_to="state")
    no_reads_here()

    def order(row):
        return row["dataset"], row["episode_index"], row["frame_index"]

    with open_executor(ray_address):
        from motionpiece.ray import Encoder, read_episodes

        stored = read_episodes(sources, keep=KEEP)
        chosen = stored.filter(lambda row: row["episode_index"] != 3).map_batches(lambda b: b)
        rows = chosen.map_batches(Encoder(tokenizer, stride=2), batch_format="pyarrow")
        batches = rows.iter_batches(batch_size=None, batch_format="pyarrow")
        assert sorted((row for batch in batches for row in batch.to_pylist()), key=order) == wanted

        motionpiece.encode(chosen, tokenizer, tmp_path / "chosen", keep=KEEP, stride=2)
        assert read_folder(tmp_path / "chosen").to_pylist() == wanted
        assert Tokenizer.fit(stored, 8, vocab_size=500).fingerprint == tokenizer.fingerprint
        with_state = read_episodes(sources[0], tokenizer=relative)
        assert Tokenizer.fit(with_state, 8, vocab_size=300).fingerprint == relative.fingerprint
        (batch,) = stored.limit(1).iter_batches(batch_format="pyarrow")
    with pytest.raises(MotionPieceError, match="pass tokenizer= to read_episodes"):
        Encoder(relative)(batch)
