import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece.cli.export import export
from tests.adapters.robot import statistics
from tests.shared_data import ROOT

PAGE = (ROOT / "docs/policies.md").read_text(encoding="utf-8")


def test_the_examples_run(transformers, tok, chunks, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    tok.save("tokenizer.json")
    for folder in ("encoded", "DATASET/meta"):
        (tmp_path / folder).mkdir(parents=True)
    pq.write_table(pa.table({"tokens": tok.encode(chunks)}), "encoded/part.parquet")
    stats = json.dumps({"action": statistics()}, default=np.ndarray.tolist)
    (tmp_path / "DATASET/meta/stats.json").write_text(stats)

    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    assert names["cut_off"] == [False] * 32
    np.testing.assert_array_equal(names["sent"], names["stream"].finish())
    assert [status.held for status in names["statuses"]][::2] == ["nothing", "fallback"]
    assert len(names["tokens"]) == 32


def test_every_option_of_export_is_on_the_page():
    options = {name for option in export.params for name in option.opts if name.startswith("--")}
    assert options and options <= set(re.findall(r"--[a-z-]+", PAGE))
