import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import motionpiece
from motionpiece import MotionPieceWarning, Tokenizer
from motionpiece.datasets import Selection, open_dataset
from motionpiece.errors import FormatError, StorageError
from motionpiece.execution import InProcess
from motionpiece.fitting import FitRequest, fit_datasets
from motionpiece.storage import Location
from tests.encoded.conftest import (
    Stop,
    encode,
    expected_chunks,
    read_folder,
    snapshot,
    write_episodes,
)
from tests.s3 import s3_url  # noqa: F401


@pytest.mark.parametrize(("file_format", "stride"), [("parquet", 1), ("arrow", 4)])
def test_each_chunk_has_one_row_that_decodes(
    dataset, episodes, tokenizer, tmp_path, file_format, stride
):
    result = encode(dataset, tokenizer, tmp_path / "out", stride=stride, file_format=file_format)
    motionpiece.decode(tmp_path / "out", tokenizer, tmp_path / "back")
    rows, back = (read_folder(tmp_path / name, file_format).to_pydict() for name in ("out", "back"))
    chunks = expected_chunks(episodes, 8, stride)
    assert list(
        zip(rows["episode_index"], rows["frame_index"], rows["valid_frames"], strict=True)
    ) == [
        (number, frame, min(8, len(episode) - frame))
        for number, episode in enumerate(episodes)
        for frame in range(0, len(episode), stride)
    ]
    assert rows.pop("tokens") == tokenizer.encode(chunks)
    assert np.abs(back.pop("action") - chunks).max(axis=(0, 1)).tolist() == result.largest_errors
    assert (result.largest_errors <= tokenizer.tolerance).all()
    assert back == rows
    assert max(part.rows for part in result.parts) <= 70 < result.chunks


@pytest.mark.parametrize("replacing", [False, True])
def test_stopping_before_any_change_to_the_folder_loses_nothing(
    dataset, tokenizer, tmp_path, left, replacing
):
    encode(dataset, tokenizer, tmp_path / "whole", 150)

    for step in range(1, 100):
        out = tmp_path / str(step)
        rows = [len(read_folder(tmp_path / "whole"))]
        if replacing:
            rows.append(encode(dataset, tokenizer, out, stride=2).chunks)
        left[0] = step
        try:
            encode(dataset, tokenizer, out, 150, overwrite=replacing)
            break
        except Stop:
            if (out / "_manifest.json").exists():
                assert len(read_folder(out)) in rows
        encode(dataset, tokenizer, out, 150, overwrite=replacing)
        assert snapshot(out) == snapshot(tmp_path / "whole"), step
    assert 8 < step < 99


def test_a_second_run_redoes_only_what_is_missing(dataset, tokenizer, tmp_path):
    out = tmp_path / "out"
    count, before = len(encode(dataset, tokenizer, out).parts), snapshot(out)
    (out / "part-00001.parquet").unlink()
    (out / "part-00002.parquet").write_bytes(b"cut")
    untouched = (out / "part-00000.parquet").stat().st_ino
    assert encode(dataset, tokenizer, out).reused == count - 2
    assert (snapshot(out), (out / "part-00000.parquet").stat().st_ino) == (before, untouched)
    assert encode(dataset, tokenizer, out, overwrite=True).reused == 0


def test_another_jobs_folder_is_refused_by_its_difference(dataset, episodes, tokenizer, tmp_path):
    out, other = tmp_path / "out", Tokenizer.fit(episodes, 8, "5%", 300)
    pq.write_table(pq.read_table(dataset).append_column("task", [["pick"] * 316]), dataset)
    encode(dataset, tokenizer, out)
    before = snapshot(out)
    with pytest.raises(ValueError, match="--stride was 1 and is now 2"):
        encode(dataset, tokenizer, out, stride=2)
    with pytest.raises(ValueError, match="tokenizer was"):
        encode(dataset, other, out)
    with pytest.raises(ValueError, match="encoded with another tokenizer"):
        motionpiece.decode(out, other, tmp_path / "back")
    with pytest.raises(ValueError, match="--keep was None and is now"):
        encode(dataset, tokenizer, out, keep="task")
    assert snapshot(out) == before


def test_overwrite_spares_other_files_and_a_failure_spares_the_old_result(
    dataset, episodes, tokenizer, tmp_path
):
    out = tmp_path / "out"
    encode(dataset, tokenizer, out)
    before = snapshot(out)
    far = write_episodes(tmp_path / "far.parquet", [*episodes, episodes[0] * [1, 1e200, 1]])
    with pytest.raises(ValueError, match=r"far\.parquet, episode 8, frame 0: column action.1"):
        encode(far, tokenizer, out, overwrite=True)
    assert before.items() <= snapshot(out).items()

    for name in ("notes.txt", "part-00077.parquet"):
        (out / name).write_text("mine")
    with pytest.warns(MotionPieceWarning, match="left alone"):
        encode(dataset, tokenizer, out, 1000, file_format="arrow", overwrite=True)
    assert set(snapshot(out)) == {
        "_job.json",
        "_manifest.json",
        "_scan.json",
        "part-00000.arrow",
        "notes.txt",
        "part-00077.parquet",
    }


@pytest.mark.parametrize(
    ("name", "overwrite"), [("notes.txt", False), ("part-00000.parquet", True)]
)
def test_a_folder_of_someone_elses_files_is_refused(dataset, tokenizer, tmp_path, name, overwrite):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(StorageError, match="did not write"):
        encode(dataset, tokenizer, tmp_path / "out", overwrite=overwrite)
    assert snapshot(tmp_path / "out") == {name: b"mine"}


def test_skipped_episodes_are_in_the_manifest(episodes, tokenizer, tmp_path):
    dataset = write_episodes(tmp_path / "bad.parquet", [*episodes, episodes[0] * np.inf])
    with pytest.raises(ValueError, match="--skip-bad"):
        encode(dataset, tokenizer, tmp_path / "out")
    result = encode(dataset, tokenizer, tmp_path / "out", selection=Selection(skip_bad=True))
    manifest = json.loads((tmp_path / "out" / "_manifest.json").read_text())
    assert [item["episode"] for item in manifest["skipped"]] == [8]
    assert result.reused > 0
    assert manifest["rows"] == len(read_folder(tmp_path / "out")) == sum(map(len, episodes))


def test_columns_are_matched_by_name_or_refused(demo_dataset, demo_tokenizer, dataset, tmp_path):
    tokenizer, few = Tokenizer.load(demo_tokenizer), "0-1"
    turned = Selection(("action[3:7]", "action[0:3]"), episodes=few)
    encode(demo_dataset, tokenizer, tmp_path / "a", None, selection=Selection(episodes=few))
    encode(demo_dataset, tokenizer, tmp_path / "b", None, selection=turned)
    assert read_folder(tmp_path / "a") == read_folder(tmp_path / "b")
    with pytest.raises(ValueError, match="3 unnamed columns cannot be matched"):
        encode(dataset, tokenizer, tmp_path / "c")
    seven = write_episodes(
        tmp_path / "seven.parquet", [np.array([[c.median for c in tokenizer.columns]])]
    )
    with pytest.warns(MotionPieceWarning, match="matched by position"):
        encode(seven, tokenizer, tmp_path / "d")
    with pytest.raises(StorageError, match="part of an input"):
        encode(demo_dataset, tokenizer, demo_dataset / "data" / "tokens")


def test_each_robot_decodes_to_its_own_columns(demo_dataset, dataset, tmp_path):
    both, request = [str(demo_dataset), str(dataset)], FitRequest(4, vocab_size=700, stride=20)
    tokenizer = fit_datasets(both, tmp_path / "t.json", request, InProcess()).tokenizer
    motionpiece.encode(both, tokenizer, tmp_path / "out", stride=20)
    motionpiece.decode(tmp_path / "out", tokenizer, tmp_path / "back")
    rows = read_folder(tmp_path / "back").to_pylist()
    assert {(row["dataset"], np.shape(row["action"])) for row in rows} == {
        (open_dataset(both[0]).name, (4, 7)),
        (open_dataset(both[1]).name, (4, 3)),
    }


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format_version=9), "upgrade"),
        (lambda m: m.update(format_version="1"), "must be a number"),
        (lambda m: m["parts"][0].update(largest_errors=[np.nan]), "must be finite"),
        (lambda m: m["parts"][0].update(name="../actions.parquet"), "not those of its job"),
        (lambda m: m["parts"].pop(), "its parts add up to"),
        (lambda m: m["parts"].append(m["parts"][0]), "not those of its job"),
        (lambda m: m["job"].update(dataset=None), "damaged"),
        (lambda m: m.update(rows=m["rows"] + 1), "its parts add up to"),
        (lambda m: m["parts"][0].update(rows=1), "its parts add up to"),
        (
            lambda m: (
                m["parts"][0].update(rows=m["parts"][0]["rows"] + 1) or m.update(rows=m["rows"] + 1)
            ),
            "rows, and the manifest says",
        ),
        (lambda m: m["parts"][0].update(tokens=1), "tokens, and the manifest says 1"),
        (lambda m: m["parts"][0].update(longest=1), "tokens in a row, and the manifest says 1"),
        (lambda m: m.update(horizon=9), "horizon"),
        (lambda m: m["tokenizer"]["merges"].pop(), "fingerprint"),
        (lambda m: m["parts"][1].update(crc32=1), "not the file that the manifest lists"),
    ],
)
def test_a_damaged_manifest_is_refused(dataset, tokenizer, tmp_path, edit, message):
    encode(dataset, tokenizer, tmp_path / "out")
    file = tmp_path / "out" / "_manifest.json"
    manifest = json.loads(file.read_text())
    edit(manifest)
    file.write_text(json.dumps(manifest))
    with pytest.raises(FormatError, match=message):
        motionpiece.decode(tmp_path / "out", tokenizer, tmp_path / "back")
    assert motionpiece.verify(tmp_path / "out").problems


def test_everything_may_live_on_s3(dataset, tokenizer, tmp_path, s3_url):  # noqa: F811
    bucket = Location.of(s3_url)
    source = bucket / "robot" / dataset.name
    source.write_bytes(dataset.read_bytes())
    fit_datasets([source], bucket / "t.json", FitRequest(8, vocab_size=400), InProcess())
    assert Tokenizer.load(bucket / "t.json").fingerprint == tokenizer.fingerprint
    for stride in (2, 1):
        motionpiece.encode([source], tokenizer, bucket / "out", stride=stride, overwrite=True)
    motionpiece.decode(bucket / "out", tokenizer, bucket / "back")
    encode(dataset, tokenizer, tmp_path / "out", None)
    assert [entry.name for entry in (bucket / "out").list()] == sorted(snapshot(tmp_path / "out"))
    assert (bucket / "out" / "part-00000.parquet").read_bytes() == snapshot(tmp_path / "out")[
        "part-00000.parquet"
    ]
