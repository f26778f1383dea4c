"""Folders and checkpoints that commit e9c4863 left behind, given to today's commands."""

import json
import shutil
import warnings
from pathlib import Path

import pyarrow.dataset
import pytest

from motionpiece.cli import main
from tests.formats.cases import ENCODE, EXPORT, FIT, FITS, FORMAT_1_FLAGS, GOLDEN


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


@pytest.mark.parametrize("name", FITS)
def test_the_fit_command_gives_the_same_bytes(name):
    run(*FITS[name], *FORMAT_1_FLAGS, "--output=again.json")
    assert Path("again.json").read_bytes() == (GOLDEN / f"{name}.json").read_bytes()


@pytest.mark.parametrize("name", ["arm", "arm-budget"])
def test_a_checkpoint_resumes_to_the_same_bytes(name, capsys):
    checkpoint = Path(f"{name}.interrupted.checkpoint")
    merges = json.loads(checkpoint.read_text())["merges"]
    run(*FITS[name], *FORMAT_1_FLAGS, f"--output={name}.interrupted", "--shards=3")
    assert f"checkpoint with {len(merges)} merges" in capsys.readouterr().out
    assert Path(f"{name}.interrupted").read_bytes() == (GOLDEN / f"{name}.json").read_bytes()
    assert not checkpoint.exists()


def test_the_merges_of_a_checkpoint_are_kept_and_not_learned_again():
    """This checkpoint holds a first merge that a fit from the start does not choose."""
    run(*FIT, *FORMAT_1_FLAGS, "--output=again.json", "--checkpoint=steered.checkpoint")
    assert Path("again.json").read_bytes() == (GOLDEN / "steered.json").read_bytes()
    assert Path("again.json").read_bytes() != (GOLDEN / "arm.json").read_bytes()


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
    assert contents("half-encoded").keys() == contents("encoded").keys()
    assert table("half-encoded") == table("encoded")


def test_exporting_again_gives_the_same_folder():
    run(*EXPORT, "again")
    assert contents("again") == contents("exported")
