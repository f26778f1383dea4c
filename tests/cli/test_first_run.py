import json


def test_the_demo_runs(run_cli, tmp_path):
    demo = run_cli("demo", "--json", cwd=tmp_path)
    assert json.loads(demo.stdout)["fit"]["shards"] == 2
    assert "round trip ok" in demo.stderr
    assert "<svg" in (tmp_path / "motionpiece-demo" / "report.html").read_text()
