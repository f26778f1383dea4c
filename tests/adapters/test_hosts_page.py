import re

from motionpiece.adapters import PretrainedProcessor
from tests.shared_data import ROOT


def test_the_example_runs(transformers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PretrainedProcessor().save_pretrained("exported")
    names, page = {}, (ROOT / "docs/hosts.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["processor"].time_horizon == 30
