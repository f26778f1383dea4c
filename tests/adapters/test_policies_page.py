import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece.cli.export import export
from tests.adapters.robot import statistics
from tests.shared_data import ROOT

PAGE = "".join(
    (ROOT / "docs" / name).read_text("utf-8") for name in ("policies.md", "robot.md", "hosts.md")
)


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
    assert names["stream"].complete
    assert [status.held for status in names["statuses"]][::2] == ["nothing", "fallback"]
    assert len(names["tokens"]) == 32


def test_the_move_from_fast_runs(transformers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/migrating.md").read_text("utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["back"].shape == (8, 30, 7)


def test_every_option_of_export_is_on_the_page():
    options = {name for option in export.params for name in option.opts if name.startswith("--")}
    assert options and options - {"--json"} <= set(re.findall(r"--[a-z-]+", PAGE))
