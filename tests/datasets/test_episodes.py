"""Which rows make an episode, however they are stored."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from motionpiece.datasets import tables
from motionpiece.errors import DatasetError
from motionpiece.storage import Location
from tests.datasets.writing import (
    assert_reads,
    expected,
    opened,
    read,
    replace,
    rows,
    warned,
    write,
)

LENGTHS = [7, 1, 12, 3, 9]


def write_parts(folder, table, cuts, **options):
    for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
        write(folder / f"part-{number}.parquet", table.slice(start, stop - start), **options)
    return folder


def shuffled(table, seed=0):
    return table.take(np.random.default_rng(seed).permutation(len(table)))


@pytest.mark.parametrize("absent", [[], ["frame_index"], ["frame_index", "timestamp"]])
def test_episodes_cross_row_groups_and_files(tmp_path, absent):
    # Thirteen files, so that part-10 would come before part-2 in plain text order.
    write_parts(tmp_path, rows(LENGTHS).drop_columns(absent), range(3, 27, 2), row_group_size=2)
    dataset = opened(tmp_path)
    assert (dataset.episode_count, dataset.frame_count) == (5, 32)
    assert_reads(dataset, expected(LENGTHS))
    episodes = dataset.segments(100)[0].read()
    assert episodes.frame_index.tolist() == [frame for n in LENGTHS for frame in range(n)]
    assert episodes.locate(19) == f"{tmp_path}/part-9.parquet, episode 2, frame 11"


@pytest.mark.parametrize("seed", range(25))
def test_random_layouts_read_as_the_clean_one(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(tables, "BATCH_ROWS", int(random.integers(1, 9)))
    lengths = random.integers(2, 12, 6).tolist()
    is_shuffled = seed % 2
    ids = (7 * np.arange(6) if is_shuffled else random.integers(0, 3, 6)).tolist()
    table = shuffled(rows(lengths, ids), seed) if is_shuffled else rows(lengths, ids)
    cuts = sorted(random.integers(0, len(table), 3).tolist())
    write_parts(tmp_path, table, cuts, row_group_size=int(random.integers(1, 20)))
    assert_reads(opened(tmp_path), expected(lengths), ids)


def test_rows_out_of_order_are_sorted_with_a_warning(tmp_path):
    dataset = opened(write(tmp_path / "a.parquet", shuffled(rows(LENGTHS))))
    assert_reads(dataset, expected(LENGTHS))
    assert warned(dataset, "out of order")
    assert not warned(dataset, "start again")


def test_an_episode_whose_end_is_in_an_earlier_file(tmp_path):
    write(tmp_path / "a.parquet", rows([9]).slice(4))
    write(tmp_path / "b.parquet", rows([9]).slice(0, 4))
    assert_reads(opened(tmp_path), expected([9]))


def test_interleaved_episodes(tmp_path):
    table = rows([5, 5, 5]).sort_by("frame_index")
    assert_reads(opened(write(tmp_path / "a.parquet", table)), expected([5, 5, 5]))


@pytest.mark.parametrize("absent", [[], ["frame_index"], ["frame_index", "timestamp"]])
@pytest.mark.parametrize("cuts", [[], [9], [6, 12]])
def test_ids_that_start_again_are_separate_episodes(tmp_path, absent, cuts):
    lengths, ids = [4, 5, 6, 3], [0, 1, 0, 1]
    dataset = opened(write_parts(tmp_path, rows(lengths, ids).drop_columns(absent), cuts))
    assert_reads(dataset, expected(lengths), ids)
    assert warned(dataset, "start again (0, 1)")


@pytest.mark.parametrize("absent", [[], ["frame_index"]])
def test_every_file_calls_its_episode_zero(tmp_path, absent):
    write_parts(tmp_path, rows([4, 5, 6], [0, 0, 0]).drop_columns(absent), [4, 9])
    assert_reads(opened(tmp_path), expected([4, 5, 6]), [0, 0, 0])


def test_files_that_share_an_id_with_nothing_to_tell_them_apart_get_a_warning(tmp_path):
    write_parts(tmp_path, rows([9]).select(["action", "episode_index"]), [4])
    assert warned(opened(tmp_path), "read as one episode")


def test_a_merged_set_of_shuffled_files(tmp_path):
    write(tmp_path / "a.parquet", shuffled(rows([8], [0])))
    write(tmp_path / "b.parquet", shuffled(rows([6], [0], first=1)))
    assert_reads(opened(tmp_path), expected([8, 6]), [0, 0])


def test_a_merged_set_shuffled_together_is_refused(tmp_path):
    write(tmp_path / "a.parquet", shuffled(rows([8, 8, 5], [0, 0, 1])))
    with pytest.raises(DatasetError, match=r"a\.parquet, episode 0, frame 0: .* occurs twice"):
        opened(tmp_path)
    dataset = opened(tmp_path, skip_bad=True)
    assert [entry.episode for entry in dataset.skipped] == [0]
    assert_reads(dataset, expected([5], first=2), [1])


@pytest.mark.parametrize("frame", [0, 3, 5])
def test_a_doubled_row_is_refused(tmp_path, frame):
    write(tmp_path / "a.parquet", rows([6]).take(sorted([*range(6), frame])))
    with pytest.raises(DatasetError, match=rf"a\.parquet, episode 0, frame {frame}: "):
        read(opened(tmp_path))


def test_without_frame_index_the_index_column_orders_rows(tmp_path):
    table = rows(LENGTHS).drop_columns("frame_index").append_column("index", [np.arange(32)])
    dataset = opened(write_parts(tmp_path, shuffled(table), [10]))
    assert_reads(dataset, expected(LENGTHS))
    assert dataset.segments(8)[0].read().frame_index.tolist() == [*range(7), 0]


def test_a_renumbered_index_does_not_join_restarted_ids(tmp_path):
    table = rows([4, 5, 6], [0, 1, 0]).drop_columns("frame_index")
    write(tmp_path / "a.parquet", table.append_column("index", [np.arange(15)]))
    assert_reads(opened(tmp_path), expected([4, 5, 6]), [0, 1, 0])


@pytest.mark.parametrize("absent", [["frame_index"], ["frame_index", "timestamp"]])
def test_shuffled_rows_with_nothing_to_order_them_are_refused(tmp_path, absent):
    write(tmp_path / "a.parquet", shuffled(rows(LENGTHS)).drop_columns(absent))
    with pytest.raises(DatasetError, match=r"a\.parquet, episode 0: .*no frame_index column"):
        opened(tmp_path)


def test_only_some_files_have_frame_index(tmp_path):
    write(tmp_path / "a.parquet", shuffled(rows([6])))
    write(tmp_path / "b.parquet", rows([4], first=1).drop_columns("frame_index"))
    assert_reads(opened(tmp_path), expected([6, 4]))


@pytest.mark.parametrize(
    ("kept", "lengths"),
    [
        ([2, 3, 7, 8], [2, 2]),
        ([0, 1, 2, 4, 5, 6, 7], [3, 4]),
        (range(0, 30, 3), [10]),
        ([0, 3, 6, 9, 15, 18], [4, 2]),
        ([n for n in range(30) if n % 5], [24]),  # 24 of every 30
    ],
)
def test_dropped_frames_end_an_episode_and_a_regular_step_does_not(tmp_path, kept, lengths):
    dataset = opened(write(tmp_path / "a.parquet", shuffled(rows([30]).take(list(kept)))))
    episodes = dataset.segments(99)[0].read()
    assert np.diff(episodes.starts).tolist() == lengths
    assert episodes.frame_index.tolist() == list(kept)
    assert episodes.episode_index.tolist() == episodes.positions.tolist() == [0] * len(lengths)


def test_without_frame_numbers_the_timestamps_show_dropped_frames(tmp_path):
    table = rows([40, 40]).take([*range(10), *range(20, 80)]).drop_columns("frame_index")
    jitter = np.random.default_rng(0).uniform(0, 0.03, len(table))
    table = replace(table, "timestamp", table["timestamp"].to_numpy() + jitter)
    episodes = opened(write(tmp_path / "a.parquet", table)).segments(99)[0].read()
    assert np.diff(episodes.starts).tolist() == [10, 20, 40]
    assert episodes.episode_index.tolist() == [0, 0, 1]


@pytest.mark.parametrize("dropped", [["episode_index"], ["frame_index", "timestamp"], []])
def test_files_named_for_an_episode_need_no_ids(tmp_path, dropped):
    for place, number in enumerate([3, 10]):
        table = rows([5], ids=[0], first=place).drop_columns(dropped)
        write(tmp_path / f"episode_{number}.parquet", table)
    assert_reads(opened(tmp_path), expected([5, 5]), [3, 10])


def test_other_files_without_ids_are_episodes_only_if_the_user_says_so(tmp_path):
    for place, name in enumerate(["monday", "tuesday"]):
        write(tmp_path / f"{name}.parquet", rows([5], first=place).drop_columns("episode_index"))
    with pytest.raises(DatasetError, match="--episode-column :file"):
        opened(tmp_path)
    assert_reads(opened(tmp_path, episode_column=":file"), expected([5, 5]))


@pytest.mark.parametrize(
    ("stored", "ids"),
    [
        ([90, 2**62 + 1, -4], [90, 2**62 + 1, -4]),
        ([5.0, 6.0, 9.0], [5, 6, 9]),
        (["5", "006", "9"], [5, 6, 9]),
        (["demo_b", "demo_a", "é"], [0, 1, 2]),
    ],
)
def test_kinds_of_episode_id(tmp_path, stored, ids):
    write(tmp_path / "a.parquet", rows([3, 1, 2], stored))
    assert_reads(opened(tmp_path), expected([3, 1, 2]), ids)


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("episode_index", [0, None, 0], "is null in row 1"),
        ("episode_index", [0.0, 0.5, 1.0], "not whole numbers"),
        ("frame_index", [0, 1, None], "is null in row 2"),
        ("frame_index", ["a", "b", "c"], "holds text"),
    ],
)
def test_unusable_ids(tmp_path, column, values, cause):
    write(tmp_path / "a.parquet", replace(rows([3]), column, values))
    with pytest.raises(DatasetError, match=rf"a\.parquet: column '{column}' .*{cause}"):
        opened(tmp_path)


def test_choosing_episodes(tmp_path):
    write(tmp_path / "a.parquet", rows(LENGTHS), row_group_size=5)
    dataset = opened(tmp_path, episodes="4, 0-1,77")
    assert_reads(dataset, [expected(LENGTHS)[i] for i in (0, 1, 4)], [0, 1, 4])
    assert warned(dataset, "not there: 77")
    with pytest.raises(DatasetError, match="its ids run from 0 to 4"):
        opened(tmp_path, episodes="9-12")
    for text in ("", "3-1", "1:3", "a", "1,,2"):
        with pytest.raises(DatasetError, match="like 0-39,45"):
            opened(tmp_path, episodes=text)


def test_segments_hold_whole_episodes_and_travel(tmp_path):
    dataset = opened(write(tmp_path / "a.parquet", rows(LENGTHS)))
    segments = dataset.segments(10)
    assert [segment.episode_lengths for segment in segments] == [(7, 1), (12,), (3,), (9,)]
    assert [segment.frames for segment in dataset.segments(12)] == [8, 12, 12]
    assert pickle.loads(pickle.dumps(segments)) == segments
    episodes = pickle.loads(pickle.dumps(segments[0])).read()
    assert episodes.starts.tolist() == [0, 7, 8]
    assert episodes.actions.flags.c_contiguous
    assert episodes.actions.dtype == np.float32


def test_listing_order_changes_nothing(tmp_path, monkeypatch):
    write_parts(tmp_path, rows([4, 5, 6, 3], [0, 1, 0, 1]), [2, 6, 12])
    before, in_order = opened(tmp_path), Location.list
    monkeypatch.setattr(Location, "list", lambda self: in_order(self)[::-1])
    after = opened(tmp_path)
    assert (after.segments(9), after.fingerprint) == (before.segments(9), before.fingerprint)


@pytest.fixture(params=["parquet", "stream", "file"])
def huge(request, tmp_path):
    """One file with one row group or record batch, too large to be read whole."""
    values = np.random.default_rng(0).random((600_000, 8), np.float32)
    action = pa.FixedSizeListArray.from_arrays(values.ravel(), 8)
    table = pa.table({"action": action, "episode_index": np.arange(len(values)) // 1000})
    if request.param == "parquet":
        write(tmp_path / "a.parquet", table, row_group_size=len(values), use_dictionary=False)
    else:
        new = pa.ipc.new_stream if request.param == "stream" else pa.ipc.new_file
        with new(str(tmp_path / "a.arrow"), table.schema) as writer:
            writer.write_table(table)
    return opened(tmp_path), values


def test_a_huge_file_is_decoded_once_and_in_small_batches(huge, monkeypatch):
    dataset, values = huge
    restarts, restart = [], tables.TableFile._restart
    monkeypatch.setattr(
        tables.TableFile, "_restart", lambda *args: (restarts.append(1), restart(*args))
    )
    segments, allocated = dataset.segments(50_000), pa.total_allocated_bytes()
    for number, segment in enumerate(segments):
        assert np.array_equal(segment.read().actions, values[number * 50_000 :][:50_000])
        assert pa.total_allocated_bytes() - allocated < values.nbytes * 0.75
    assert len(restarts) == 1
    for number in (7, 2, 2, 9):
        assert np.array_equal(segments[number].read().actions, values[number * 50_000 :][:50_000])


@pytest.mark.parametrize("flag", ["is_last", "done"])
def test_a_flag_ends_the_episodes_of_a_table_without_ids(tmp_path, monkeypatch, flag):
    monkeypatch.setattr(tables, "BATCH_ROWS", 4)
    ends = np.isin(np.arange(15), [3, 8, 9])  # It may stay set while the robot stands still.
    table = rows([4, 6, 5]).select(["action"]).append_column(flag, pa.array(ends))
    assert_reads(opened(write(tmp_path / "a.parquet", table)), expected([4, 6, 5]))


@pytest.mark.parametrize(("clock", "unit"), [("frame_index", 1), ("timestamp", 0.02)])
def test_arrays_end_at_dropped_frames_too(tmp_path, clock, unit):
    h5py, kept = pytest.importorskip("h5py"), np.r_[0:8, 20:25]
    episodes = [episode[kept] for episode in expected([25, 25])]
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for number, episode in enumerate(episodes):
            file[f"data/demo_{number}/actions"] = episode
            file[f"data/demo_{number}/{clock}"] = kept * unit
    stored = {"action": np.concatenate(episodes), clock: np.tile(kept * unit, 2)}
    np.savez(tmp_path / "a.npz", **stored, episode_ends=[13, 26])
    for name in ("a.hdf5", "a.npz"):
        assert opened(tmp_path / name).segments(99)[0].read().starts.tolist() == [0, 8, 13, 21, 26]
