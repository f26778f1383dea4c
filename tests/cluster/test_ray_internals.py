"""What we use of Ray beyond its public API is in one file, and still works on this Ray."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import motionpiece
from motionpiece.execution.ray_internals import HeadCounters, printable_job_name

MOVED = f"Ray {version('ray')} has moved or changed what execution/ray_internals.py uses"


def test_no_other_file_uses_them():
    package = Path(motionpiece.__file__).parent
    private = re.compile(r"\bray(\.\w+)*(\.| import )(_[a-z]|experimental)")
    users = [file.name for file in package.rglob("*.py") if private.search(file.read_text())]
    assert users == ["ray_internals.py"]


@pytest.mark.parametrize(("setting", "loopback"), [("0", True), ("1", False)])
def test_the_loopback_flag_follows_its_setting(setting, loopback):
    """Ray is imported, and not started."""
    code = "from motionpiece.execution import ray_internals as r; print(r.binds_loopback_only())"
    environment = {**os.environ, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": setting}
    found = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert found.stdout == f"{loopback}\n", f"{MOVED}:\n{found.stderr}"


@pytest.mark.usefixtures("executor")
def test_counters_on_the_head():
    ours, others = HeadCounters("test/ours/"), HeadCounters("test/others/")
    try:
        counts = [*map(ours.increment, ["1", "1", "10"]), others.increment("1")]
        ours.set("1", 7)
        counts.append(ours.get("1"))
        ours.forget_all()
        counts += [ours.increment("10"), others.increment("1")]
    except (ImportError, AttributeError, TypeError) as error:
        pytest.fail(f"{MOVED}: {error}")
    assert counts == [1, 2, 1, 1, 7, 1, 2], MOVED


def test_a_command_line_that_is_not_utf8_still_names_the_job(monkeypatch):
    from ray._private import utils

    monkeypatch.setattr(utils.psutil.Process, "cmdline", lambda _: ["fit", os.fsdecode(b"a\xff")])
    with printable_job_name():
        assert utils.get_entrypoint_name() == r"fit a\udcff", MOVED
