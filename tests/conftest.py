import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from motionpiece.execution.quiet import QUIET

# Ray reads these once, so they are set before any test imports it.
os.environ.update(QUIET, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
os.environ.pop("RAY_ADDRESS", None)

COMMAND = str(Path(sys.executable).with_name("motionpiece"))


# No test cuts the power, and waiting for the disk is much of the time of those that write folders.
os.fsync = lambda descriptor: None


def starts_ray(item):
    by_place = item.path.parent.name == "cluster" or item.path.name == "test_first_run.py"
    return by_place or "ray_address" in item.fixturenames


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that start Ray share one pytest worker, so that no two clusters run at once.

    They take longest, so they go first and the other worker gets through the rest meanwhile. The
    shared cluster starts last, since even an idle one takes CPU time from the others.
    """
    items.sort(key=lambda item: (not starts_ray(item), "ray_address" in item.fixturenames))
    for item in items:
        group = "ray" if starts_ray(item) else item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def run_cli():
    """Runs the installed command. With `ok=False` it must fail, with one line and no traceback."""

    def run(*arguments, ok=True, **options):
        result = subprocess.run(
            [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=220, **options
        )
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        if not ok:
            assert result.stderr.splitlines()[-1].startswith("error: ")
        return result

    return run


@pytest.fixture(scope="session")
def demo_dataset(tmp_path_factory):
    from motionpiece.datasets.simulate import write_pick_and_place

    folder = tmp_path_factory.mktemp("demo") / "pick-and-place"
    write_pick_and_place(folder, episodes=16)
    return folder


@pytest.fixture(scope="session")
def demo_tokenizer(demo_dataset, run_cli):
    path = demo_dataset.with_name("tokenizer.json")
    run_cli("fit", demo_dataset, "-o", path)
    return path


@pytest.fixture(scope="session")
def ray_address():
    """One node with two CPUs, shared by all tests that do it no harm."""
    from tests.local_cluster import LocalCluster

    cluster = LocalCluster()
    yield cluster.address
    cluster.close()


@pytest.fixture
def transformers(monkeypatch, tmp_path):
    """Offline, and with the code that it loads cached in this test's folder."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    module = pytest.importorskip("transformers")
    # Both settings are read on import, which an earlier test may have done.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    cache = str(tmp_path / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", cache)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return module
