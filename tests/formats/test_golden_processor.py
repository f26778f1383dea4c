"""An exported folder of format version 2 keeps its meaning."""

import json

import numpy as np

from tests.formats.write_processor_2 import FOLDER


def test_a_folder_with_limits_flips_and_fewer_ids_means_the_same(transformers, tmp_path):
    stored = FOLDER / "exported"
    processor = transformers.AutoProcessor.from_pretrained(stored, trust_remote_code=True)
    calls = json.loads((FOLDER / "calls.json").read_text())
    assert processor(calls["given"]) == calls["rows"]
    np.testing.assert_array_equal(processor.decode(calls["rows"]), calls["decoded"])
    assert list(map(ord, processor.bpe_tokenizer.decode(calls["rows"][-1]))) == calls["text"]
    processor.save_pretrained(tmp_path / "again")
    for file in (tmp_path / "again").iterdir():
        assert file.read_bytes() == (stored / file.name).read_bytes()
