"""The same command brings a folder up to date, and touches only the parts that it must."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import motionpiece
from motionpiece import MotionPieceError, Source, Tokenizer
from motionpiece.datasets import Episodes, Segment
from motionpiece.datasets.tables import TableFile
from motionpiece.encoded.stage import Encoder
from tests.encoded.conftest import Stop, encode, read_folder, snapshot, write_episodes

FORMATS = Path(__file__).parents[1] / "formats"
pytestmark = pytest.mark.filterwarnings("ignore:.*ids start again")


def in_files(root, episodes, first_id=None):
    """Stores {id: episode} with a file for each, and leaves alone those that are as wanted."""
    wanted = {root / f"episode_{number:03d}.parquet": number for number in episodes}
    for file in {*root.glob("*")} - wanted.keys():
        file.unlink()
    for file, number in wanted.items():
        if (
            not file.exists()
            or pq.read_table(file)["action"].to_pylist() != episodes[number].tolist()
        ):
            write_episodes(file, [episodes[number]], number if first_id is None else first_id)


def with_one_id(root, episodes):
    in_files(root, episodes, first_id=0)


def in_one_file(root, episodes):
    ids = np.repeat(list(episodes), [len(episode) for episode in episodes.values()])
    root.mkdir(parents=True, exist_ok=True)
    table = pa.table(
        {"action": np.concatenate([*episodes.values()]).tolist(), "episode_index": ids}
    )
    pq.write_table(table, root / "all.parquet")


def rows(folder):
    found = read_folder(folder).to_pylist()
    return sorted(
        found, key=lambda row: (row.get("source_file"), row["episode_index"], row["frame_index"])
    )


def identities(folder):
    return {
        (file.name, file.stat().st_ino, file.stat().st_mtime_ns) for file in folder.glob("part-*")
    }


@pytest.fixture
def eight(episodes):
    """Episodes of 30 frames, two to a part."""
    return {2 * number: episodes[0][3 * number :][:30] for number in range(8)}


CHANGES = {
    "added": (lambda e: {**e, 99: e[0] * 0.5}, 4, "gained 1 episode"),
    "added between": (lambda e: dict(sorted({**e, 3: e[0] * 0.5}.items())), 4, "gained 1 episode"),
    "changed": (lambda e: {**e, 4: e[4] + 1e-9}, 3, "part-00001.parquet have changed"),
    "grown": (lambda e: {**e, 4: np.tile(e[4], (3, 1))}, 3, "changed"),
    "removed": (lambda e: {n: e[n] for n in e if n != 4}, 3, "lost 1 episode"),
    "a part removed": (lambda e: {n: e[n] for n in e if n > 2}, 3, "lost 2 episodes"),
}


@pytest.mark.parametrize("store", [in_files, with_one_id, in_one_file])
@pytest.mark.parametrize("change", CHANGES)
def test_only_what_changed_is_encoded(eight, tokenizer, tmp_path, store, change):
    data, out, back = (tmp_path / name for name in ("data", "out", "back"))
    changed, untouched, said = CHANGES[change]
    store(data, eight)
    encode(data, tokenizer, out)
    motionpiece.decode(out, None, back)
    before = identities(out), identities(back)

    store(data, changed(eight))
    for folder in (out, back):
        verdict = motionpiece.verify(folder, data)
        assert verdict.state == "out of date" and said in verdict.changes[0]
    assert encode(data, tokenizer, out).reused == untouched
    motionpiece.decode(out, None, back)
    for folder, old in zip((out, back), before, strict=True):
        assert len(old & identities(folder)) == untouched
        assert motionpiece.verify(folder, data).ok
    encode(data, tokenizer, tmp_path / "fresh")
    assert rows(out) == rows(tmp_path / "fresh")


def test_unchanged_files_are_not_opened(eight, tokenizer, tmp_path, monkeypatch):
    in_files(tmp_path / "data", eight)
    encode(tmp_path / "data", tokenizer, tmp_path / "out")
    in_files(tmp_path / "data", {**eight, 99: eight[0]})
    opened, init = set(), TableFile.__init__

    def noting(table, source):
        init(table, source)
        opened.add(table.location.name)

    monkeypatch.setattr(TableFile, "__init__", noting)
    encode(tmp_path / "data", tokenizer, tmp_path / "out")
    assert opened == {"episode_099.parquet"}


def test_a_stop_at_any_step_leaves_the_old_folder_or_one_that_resumes(
    eight, tokenizer, tmp_path, left
):
    data, old, new = (tmp_path / name for name in ("data", "old", "new"))
    in_files(data, eight)
    encode(data, tokenizer, old)
    in_files(
        data, {n: eight[n] for n in eight if n > 2} | {4: np.tile(eight[4], (2, 1)), 99: eight[0]}
    )
    encode(data, tokenizer, shutil.copytree(old, new))
    seen = []
    for step in range(1, 100):
        out, left[0] = shutil.copytree(old, tmp_path / str(step)), step
        try:
            encode(data, tokenizer, out)
            break
        except Stop:
            found = rows(out)
        assert len({(row["episode_index"], row["frame_index"]) for row in found}) == len(found)
        if (out / "_manifest.json").exists():
            seen.append([rows(old), rows(new)].index(found))
            assert motionpiece.verify(out).ok
        encode(data, tokenizer, out)
        assert snapshot(out) == snapshot(new), step
    assert seen == sorted(seen) and {*seen} == {0, 1} and step < 99


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (lambda e: {n: e[n][::-1] for n in e}, "its episodes are not those of"),
        (lambda e: {n: e[n] for n in e if n < 6}, "lacks 5 of its 8 episodes"),
    ],
)
def test_another_dataset_of_the_same_name_is_refused(eight, tokenizer, tmp_path, other, said):
    in_files(tmp_path / "data", eight)
    in_files(tmp_path / "other/data", other(eight))
    encode(tmp_path / "data", tokenizer, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    with pytest.raises(MotionPieceError, match=f"{said}.*--overwrite"):
        encode(tmp_path / "other/data", tokenizer, tmp_path / "out")
    with pytest.raises(MotionPieceError, match="lacks 6 of its 8 episodes"):
        encode(Source(tmp_path / "data", episodes=[0, 2]), tokenizer, tmp_path / "out")
    with pytest.raises(MotionPieceError, match="holds the dataset data, which is not given"):
        encode(tmp_path / "other", tokenizer, tmp_path / "out")
    assert snapshot(tmp_path / "out") == before

    motionpiece.decode(tmp_path / "out", None, tmp_path / "back")
    encode(tmp_path / "other/data", tokenizer, tmp_path / "other/out")
    with pytest.raises(MotionPieceError, match="was not made from"):
        motionpiece.decode(tmp_path / "other/out", None, tmp_path / "back")


def test_arrays_may_grow_but_other_arrays_are_refused(eight, tokenizer, tmp_path):
    arrays = list(eight.values())
    encode(arrays[:6], tokenizer, tmp_path / "out")
    assert encode(arrays, tokenizer, tmp_path / "out").reused == 3
    with pytest.raises(MotionPieceError, match="its episodes are not those of"):
        encode([episode[::-1] for episode in arrays], tokenizer, tmp_path / "out")


def test_a_dataset_may_move_and_change_and_be_joined_by_another(eight, tokenizer, tmp_path):
    moved, more, out = tmp_path / "moved/data", tmp_path / "more", tmp_path / "out"
    in_files(tmp_path / "data", eight)
    encode(tmp_path / "data", tokenizer, out, None)
    in_files(moved, {**eight, 4: eight[6]})
    assert encode(moved, tokenizer, out, None).reused == 0
    in_files(more, eight)
    assert encode([moved, more], tokenizer, out, None).reused == 1
    assert motionpiece.verify(out, [moved, more]).ok


@pytest.mark.parametrize("change", ["a file added", "an episode changed"])
@pytest.mark.parametrize("release", ["version-1", "manifest-2"])
def test_a_released_folder_is_brought_up_to_date(tmp_path, monkeypatch, release, change):
    root = shutil.copytree(FORMATS / release, tmp_path / "stored")
    if release == "manifest-2":
        out, data, options = root / "encoded", root / "robot", {"stride": 4, "part_rows": 40}
        tokenizer, file = motionpiece.verify(out).tokenizer, data / "day-1.parquet"
    else:
        out, data, options = root / "golden/encoded", root / "arm", {"stride": 3, "part_rows": 200}
        tokenizer, file = Tokenizer.load(root / "golden/arm.json"), data / "arm.parquet"
        data.mkdir()
        shutil.move(root / "golden/arm.parquet", file)
    before, table = identities(out), pq.read_table(file)
    ids = table["episode_index"].to_numpy()
    if change == "a file added":
        place = table.schema.get_field_index("episode_index")
        pq.write_table(table.set_column(place, "episode_index", [ids + 50]), data / "later.parquet")
    else:
        pq.write_table(table[:-5], file)
    assert motionpiece.verify(out, data, tokenizer=tokenizer).state == "out of date"

    datasets, run = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *given: datasets.append(1) or run(*given))
    result = encode(data, tokenizer, out, **options)
    assert (
        len(before & identities(out)) == result.reused == len(before) - (change != "a file added")
    )
    if change == "a file added":
        assert len(datasets) == len(result.parts) - len(before)
    assert json.loads((out / "_manifest.json").read_text())["format_version"] == 3
    assert motionpiece.verify(out, data).ok
    encode(data, tokenizer, tmp_path / "fresh", **options)
    assert rows(out) == rows(tmp_path / "fresh")


def test_an_earlier_formats_chunks_across_a_gap_are_written_again(
    episodes, tokenizer, tmp_path, monkeypatch
):
    log = {"action": episodes[0][:30].tolist(), "frame_index": [*range(15), *range(40, 55)]}
    pq.write_table(pa.table({**log, "episode_index": [0] * 30}), file := tmp_path / "log.parquet")
    with monkeypatch.context() as earlier:
        earlier.setattr(Episodes, "cut_before", lambda own, rows: own)
        encode(file, tokenizer, out := tmp_path / "out")
    for record in (out / "_job.json", out / "_manifest.json"):
        stored = json.loads(record.read_text())
        stored["job"]["parts"], stored["format_version"] = 1, 2
        for part in stored.get("parts", ()):
            del part["episodes"], part["files"], part["values"]
        record.write_text(json.dumps(stored))
    assert encode(file, tokenizer, out).gaps == 1
    encode(file, tokenizer, tmp_path / "fresh")
    assert read_folder(out) == read_folder(tmp_path / "fresh")


@pytest.mark.parametrize("stride", [1, 3, 50])
@pytest.mark.parametrize("numbers", ["none", "from 7", "with gaps"])
def test_a_long_episode_is_cut_into_parts_with_the_same_rows(
    episodes, tokenizer, tmp_path, monkeypatch, stride, numbers
):
    frames = np.delete(np.arange(316), [*range(39, 44), 81, 200])
    log = pa.table(
        {"action": np.concatenate(episodes)[frames].tolist(), "episode_index": [0] * 309}
    )
    if numbers != "none":
        log = log.append_column("frame_index", [frames if "gaps" in numbers else range(7, 316)])
    sizes, read = [], Segment.read
    monkeypatch.setattr(Segment, "read", lambda own: sizes.append(own.frames) or read(own))
    file, out = tmp_path / "log.parquet", tmp_path / "out"
    pq.write_table(log[:250], file)
    encode(file, tokenizer, out, 40, stride=stride)
    pq.write_table(log, file)
    result = encode(file, tokenizer, out, 40, stride=stride)
    assert result.reused >= 6 and len(result.parts) == 8
    assert result.gaps == (3 if numbers == "with gaps" else 0)
    assert max(sizes) < 40 + 8 + stride or numbers == "with gaps"
    encode(file, tokenizer, tmp_path / "whole", None, stride=stride)
    assert read_folder(out) == read_folder(tmp_path / "whole")
    assert motionpiece.verify(out, file).ok


def test_a_part_too_large_to_decode_at_once_is_decoded_in_pieces(
    dataset, tokenizer, tmp_path, monkeypatch
):
    encode(dataset, tokenizer, tmp_path / "out", 200)
    motionpiece.decode(tmp_path / "out", None, tmp_path / "whole")
    monkeypatch.setattr("motionpiece.encoded.decode._MOST_VALUES_IN_A_FILE", 50 * 24)
    monkeypatch.setattr("motionpiece.encoded.decode._VALUES_IN_A_BATCH", 7 * 24)
    assert len(motionpiece.decode(tmp_path / "out", None, tmp_path / "back").parts) == 7
    assert read_folder(tmp_path / "back") == read_folder(tmp_path / "whole")
    assert motionpiece.verify(tmp_path / "back", dataset).ok


def test_an_episode_that_was_skipped_and_is_mended_gets_its_rows(eight, tokenizer, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    in_files(data, {**eight, 4: eight[4] * np.nan, 6: eight[6] * np.nan})
    assert len(encode(Source(data, skip_bad=True), tokenizer, out).skipped) == 2
    assert motionpiece.verify(out, data).ok
    with pytest.raises(MotionPieceError, match="--skip-bad"):
        encode(data, tokenizer, out)
    in_files(data, eight)
    result = encode(data, tokenizer, out)
    assert (result.reused, result.skipped, result.chunks) == (3, [], 240)
