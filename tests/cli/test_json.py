"""With --json, stdout is one JSON document and nothing else."""

import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece import Tokenizer
from motionpiece.cli import console
from motionpiece.cli.program import command_line
from tests.cli.conftest import SMALL_FIT
from tests.evaluation.making import strict_json

LINES = {
    "inspect": "data",
    "audit": "data",
    "sweep": "data --horizon 4 --vocab-size 150 --scales 1,2 --no-fast",
    "fit": f"data -o new.json {' '.join(SMALL_FIT)}",
    "encode": "data -t t.json -o tokens",
    "decode": "encoded -t t.json -o back",
    "verify": "encoded data",
    "evaluate": "data -t t.json --no-probe --report report.html",
    "loss": "logits.parquet --device cpu",
    "export": "t.json model --normalization none",
    "doctor": "",
}
ON_RAY = {"demo", "submit", "jobs"}  # test_first_run.py and tests/cluster/test_submit.py run these


@pytest.mark.parametrize("name", command_line.commands)
def test_every_command_prints_one_document(call, name):
    assert any("--json" in option.opts for option in command_line.commands[name].params)
    if name not in ON_RAY:
        # An impossible target makes the loss infinite.
        pq.write_table(pa.table({"logits": [[0, -math.inf]], "target": [1]}), "logits.parquet")
        status, out, err = call(f"{name} {LINES[name]} --json")
        assert status == 0, err
        assert strict_json(out)


def test_a_failure_prints_nothing_on_stdout(call):
    assert call("fit missing -o new.json --json")[:2] == (1, "")


def test_fit_and_encode_agree_with_what_inspect_finds_afterwards(call):
    fitted = json.loads(call(f"fit {LINES['fit']} --json").out)
    encoded = json.loads(call("encode data -t new.json -o tokens --json").out)
    file, folder = json.loads(call("inspect new.json tokens --json").out)
    tokenizer = Tokenizer.load("new.json")

    assert fitted["fingerprint"] == folder["tokenizer_fingerprint"] == tokenizer.fingerprint
    assert file["columns"] == fitted["columns"]
    assert [column["tolerance"] for column in file["columns"]] == tokenizer.tolerance.tolist()
    lengths = list(map(len, pq.read_table("tokens")["tokens"].to_pylist()))
    for facts in (fitted, encoded, folder):
        assert (facts["chunks"], facts["longest"]) == (90, max(lengths))
        assert facts["tokens_per_chunk"] == pytest.approx(np.mean(lengths))
    assert call("inspect new.json tokens").out.count(tokenizer.fingerprint) == 2


def test_inspect_says_what_is_wrong_with_a_file_of_ours(call, here):
    (here / "t.json").write_text((here / "t.json").read_text()[:200])
    assert "t.json is damaged" in call("inspect t.json").err
    (here / "encoded/_manifest.json").unlink()
    assert "unfinished" in call("inspect encoded").err


def test_numbers_that_json_lacks_become_null(capsys):
    console.print_json({"a": np.array([1, np.nan]), "b": (np.float32("inf"), np.int64(2))})
    assert strict_json(capsys.readouterr().out) == {"a": [1, None], "b": [None, 2]}
