"""What release bf85fe2 wrote opens, and encodes and decodes as it did there."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow.dataset
import pytest

from motionpiece import Tokenizer

FOLDER = Path(__file__).with_name("bf85fe2")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
FRAMES = np.array(pyarrow.dataset.dataset(FOLDER / "arm.parquet").to_table()["action"].to_pylist())
CHUNKS = FRAMES.reshape(-1, 10, 4)


@pytest.fixture(scope="module")
def unpickled():
    return pickle.loads((FOLDER / "objects.pickle").read_bytes())


def assert_answers(name, rows, decode):
    assert rows == ANSWERS[name]["rows"]
    np.testing.assert_array_equal(decode(rows[::6]), ANSWERS[name]["decoded"])


@pytest.mark.parametrize("name", ["default", "cosine"])
def test_a_tokenizer(name, tmp_path):
    tokenizer = Tokenizer.load(FOLDER / f"{name}.json")
    assert_answers(name, tokenizer.encode(CHUNKS), tokenizer.decode)
    tokenizer.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (FOLDER / f"{name}.json").read_bytes()


@pytest.mark.parametrize(("horizon", "width"), [(10, 4), (5, 24)])
def test_the_first_universal_vocabulary(horizon, width):
    name = f"universal-1 {horizon}x{width}"
    tokenizer = Tokenizer.pretrained(horizon, width, vocabulary="universal-1")
    assert tokenizer.fingerprint == ANSWERS[name]["fingerprint"]
    rows = tokenizer.encode((FRAMES / [90, 40, 0.01, 1]).reshape(-1, horizon, width))
    assert_answers(name, rows, tokenizer.decode)


@pytest.mark.parametrize("source", ["folder", "pickle"])
def test_an_export(source, unpickled, request):
    processor = unpickled["processor"]
    if source == "folder":
        loader = request.getfixturevalue("transformers").AutoProcessor
        processor = loader.from_pretrained(FOLDER / "exported", trust_remote_code=True)
    rows = processor(processor.normalization.normalize(CHUNKS))
    assert_answers("exported", rows, processor.decode)


def test_the_other_pickles(unpickled):
    tokenizer, stream, mask = (unpickled[name] for name in ("tokenizer", "stream", "mask"))
    assert_answers("cosine", tokenizer.encode(CHUNKS), tokenizer.decode)
    row = ANSWERS["cosine"]["rows"][0]
    assert tokenizer.decode([row, row], return_status=True)[1][0] == unpickled["statuses"][0]
    for token in row[1:]:
        stream.push(token)
    np.testing.assert_array_equal(stream.finish(), ANSWERS["cosine"]["decoded"][0])
    state = mask.start(1)
    for model_id in unpickled["ids"].to_model([row])[0]:
        assert mask.allowed(state)[0, model_id]
        state = mask.push(state, np.array([model_id]))
    assert state.ended.all()


def test_an_encoded_folder(run_cli, tmp_path):
    copy = shutil.copytree(FOLDER, tmp_path / "stored")
    run_cli("verify", copy / "encoded", copy / "arm.parquet")
    run_cli("decode", copy / "encoded", "-t", copy / "cosine.json", "-o", copy / "back")
    decoded = pyarrow.dataset.dataset(copy / "back").to_table()["action"].to_pylist()
    assert decoded[::6] == ANSWERS["cosine"]["decoded"]
