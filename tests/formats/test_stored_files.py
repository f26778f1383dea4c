"""Files that a release wrote. Every later release must open them, so never write them again.

Each folder has a simulated dataset, its tokenizer, the encoded folder, the chunks that it decodes
to.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import motionpiece
from motionpiece import Tokenizer
from motionpiece.fitting import FitRequest
from tests.encoded.conftest import read_folder, snapshot

REQUEST = FitRequest(horizon=6, vocab_size=300, delta="action.1", angles="action.2")


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("version-[12]")), ids=lambda path: path.name
)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_stored_tokens_decode_to_the_same_chunks(stored):
    motionpiece.decode(
        stored / "encoded", Tokenizer.load(stored / "tokenizer.json"), stored / "back"
    )
    assert (
        np.array(read_folder(stored / "back")["action"].to_pylist())
        == np.load(stored / "chunks.npy")
    ).all()


def test_a_stored_tokenizer_gives_the_same_tokens_and_knows_its_folder(stored):
    tokenizer, dataset = (
        Tokenizer.load(stored / "tokenizer.json"),
        [str(stored / "simulated.parquet")],
    )
    motionpiece.encode(dataset, tokenizer, stored / "again")
    assert read_folder(stored / "again") == read_folder(stored / "encoded")
    before = snapshot(stored / "encoded")
    assert motionpiece.encode(dataset, tokenizer, stored / "encoded").reused == 1
    assert snapshot(stored / "encoded") == before
