import json
import re
import subprocess
import sys

from tests.shared_data import ROOT


def test_the_demo_runs_and_then_the_readmes_example(run_cli, tmp_path):
    demo = run_cli("demo", "--json", cwd=tmp_path)
    assert json.loads(demo.stdout)["fit"]["shards"] == 2
    assert "round trip ok" in demo.stderr
    assert "<svg" in (tmp_path / "motionpiece-demo" / "report.html").read_text()

    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert re.search(r"\d+ tokens", printed)
