import re
import shutil

import pytest

from docs import write_reference
from motionpiece.cli.program import command_line
from tests.shared_data import ROOT

MIGRATING = (ROOT / "docs/migrating.md").read_text(encoding="utf-8")


def test_the_table_of_commands_is_whole():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z]+)", page, re.MULTILINE)) == set(command_line.commands)


def test_the_move_from_format_1_runs(call, here):
    shutil.copy(ROOT / "tests/formats/version-1/tokenizer.json", here)
    shutil.copy(ROOT / "tests/formats/version-1/simulated.parquet", "DATASET")
    for words in re.findall(r"^motionpiece (.*)", MIGRATING, re.MULTILINE):
        status, _, err = call(words + " --horizon 6 --vocab-size 300" * words.startswith("fit"))
        assert status == 0, err
    assert (here / "encoded-new/_manifest.json").exists()


def test_the_reference_is_that_of_the_docstrings():
    pytest.importorskip("torch")
    assert write_reference.PAGE.read_text(encoding="utf-8") == write_reference.page()
