"""Folders and checkpoints that commit e9c4863 left behind, given to today's commands."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pyarrow.dataset
import pytest

from motionpiece.adapters import MotionPieceProcessor
from motionpiece.cli import main
from tests.formats.cases import ENCODE, EXPORT, FIT, GOLDEN


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(GOLDEN, tmp_path / "golden"))


def run(*arguments):
    with warnings.catch_warnings(), pytest.raises(SystemExit) as ending:
        main(arguments)
    assert not ending.value.code


def table(folder, file_format="parquet"):
    return pyarrow.dataset.dataset(folder, format=file_format).to_table()


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()}


def write_times(folder, pattern):
    return {file.name: file.stat().st_mtime_ns for file in Path(folder).glob(pattern)}


def test_a_checkpoint_of_another_format_is_kept_and_named(capsys):
    with pytest.raises(SystemExit):
        main([*FIT, "--output=arm.interrupted"])
    assert "pass --overwrite to start again" in capsys.readouterr().err
    assert Path("arm.interrupted.checkpoint").exists()


@pytest.mark.parametrize(
    ("folder", "file_format"), [("encoded", "parquet"), ("encoded-arrow", "arrow")]
)
def test_an_encoded_folder_is_complete_and_holds_the_same_rows(folder, file_format):
    before = write_times(folder, "part-*")
    for output in (folder, "again"):
        run(*ENCODE, f"--output={output}", f"--format={file_format}")
    assert write_times(folder, "part-*") == before
    assert contents(folder) == contents(GOLDEN / folder)
    assert table("again", file_format) == table(folder, file_format)

    run("decode", folder, "--tokenizer=arm.json", "--output=back", "--format=parquet")
    assert table("back") == table(GOLDEN / "decoded")


def test_a_half_finished_folder_gets_only_its_missing_parts():
    finished = write_times("half-encoded", "part-*")
    assert 0 < len(finished) < len(write_times("encoded", "part-*"))
    run(*ENCODE, "--output=half-encoded")
    assert finished.items() < write_times("half-encoded", "part-*").items()
    assert contents("half-encoded").keys() - {"_scan.json"} == contents("encoded").keys()
    assert table("half-encoded") == table("encoded")


def test_exporting_again_gives_the_same_rows(transformers):
    run(*EXPORT, "again")
    stored, again = np.load("exported.npz"), MotionPieceProcessor.from_pretrained("again")
    assert np.concatenate(again(stored["actions"])).tolist() == stored["tokens"].tolist()
