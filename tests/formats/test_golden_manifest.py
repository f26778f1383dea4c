"""Folders with the later formats of the manifest, which hold the tokenizer."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import motionpiece
from tests.encoded.conftest import read_folder, snapshot
from tests.formats.write_manifest_3 import OPTIONS


@pytest.mark.filterwarnings("ignore:.*ids start again")
def test_they_verify_decode_and_are_kept(tmp_path):
    root = shutil.copytree(Path(__file__).with_name("manifest-2"), tmp_path / "stored")
    before, data = snapshot(root), [root / "robot"]
    for folder in ("encoded", "decoded"):
        verdict = motionpiece.verify(root / folder, data)
        assert (verdict.state, verdict.chunks) == ("sound", 20)
    tokenizer = verdict.tokenizer
    motionpiece.encode(data, tokenizer, root / "encoded", stride=4, part_rows=40)
    for output in (root / "decoded", tmp_path / "again"):
        motionpiece.decode(root / "encoded", tokenizer, output)
    assert snapshot(root) == before
    assert read_folder(tmp_path / "again") == read_folder(root / "decoded")


def test_the_third_format_knows_its_episodes(tmp_path):
    root = shutil.copytree(Path(__file__).with_name("manifest-3"), tmp_path / "stored")
    for folder in ("encoded", "decoded"):
        verdict = motionpiece.verify(root / folder, root / "robot")
        assert (verdict.state, verdict.chunks) == ("sound", 24)
    pq.write_table(
        pq.read_table(root / "robot/1.parquet"), root / "robot/1.parquet", compression="gzip"
    )
    result = motionpiece.encode(root / "robot", verdict.tokenizer, root / "encoded", **OPTIONS)
    assert result.reused == motionpiece.decode(root / "encoded", None, root / "decoded").reused == 4
