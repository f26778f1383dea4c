import json
import re

import numpy as np
import pytest

from motionpiece.cli.export import export
from tests.adapters.robot import statistics
from tests.shared_data import ROOT

PAGE = (ROOT / "docs/hosts.md").read_text("utf-8")


def test_the_examples_run(transformers, tok, chunks, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "DATASET/meta").mkdir(parents=True)
    stats = json.dumps({"action": statistics()}, default=np.ndarray.tolist)
    (tmp_path / "DATASET/meta/stats.json").write_text(stats)

    names = {"tok": tok, "rows": tok.encode(chunks[:32])}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    assert len(names["tokens"]) == 32


def test_every_option_of_export_is_on_the_page():
    options = {name for option in export.params for name in option.opts if name.startswith("--")}
    assert options and options - {"--json"} <= set(re.findall(r"--[a-z-]+", PAGE))
