"""`--address local` stays on loopback and out of the user's home, with no help from the tests."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.cluster.faults import noted
from tests.local_cluster import family, kill, kill_family, psutil, title, wait_until

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs 127.0.0.2, and /proc")

JOBS = """
import json, os, sys
from motionpiece.cli.program import command_line
from motionpiece.execution import open_executor

fit, encode = json.loads(sys.argv[1])
command_line.main([*fit, "--address", "local", "--shards", "2"], standalone_mode=False)
with open_executor("local") as executor:  # a second start in one process
    command_line.main([*encode, "--address", "local"], standalone_mode=False)
    print("home:", *executor.map(lambda _: os.path.expanduser("~"), [0]))
"""

TRESPASS = """
import os, pathlib, socket, sys, time, urllib.request

address = ("127.0.0.2", int(sys.argv[1]))
for attempt in (
    lambda: socket.socket().connect(address),
    lambda: urllib.request.urlopen("http://%s:%d/" % address, timeout=5),
):
    try:
        attempt()
    except OSError:
        pass
(pathlib.Path.home() / "litter").touch()
with socket.create_server(("127.0.0.2", 0)):
    while not os.path.exists(os.path.join(os.environ["GUARD_FOLDER"], "seen")):
        time.sleep(0.05)
"""


@dataclass
class Watch:
    home: Path
    output: str = ""
    refused: list = field(default_factory=list)
    hosts: set = field(default_factory=set)  # at either end of any socket, native code's too
    processes: dict = field(default_factory=dict)  # each with its last title


def run_guarded(folder, script, *arguments):
    watch = Watch(folder / "home")
    watch.home.mkdir()
    # A proxy on loopback would carry a request past the guard.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "XDG_")) and not name.lower().endswith("_proxy")
    }
    path = [str(Path(__file__).with_name("guard")), os.environ.get("PYTHONPATH")]
    environment |= {
        "HOME": str(watch.home),
        "GUARD_FOLDER": str(folder),
        "RAY_worker_niceness": "0",  # or a busy machine starves the workers
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
    }
    with (folder / "output").open("w") as output:
        line = [sys.executable, "-c", script, *arguments]
        child = subprocess.Popen(line, env=environment, stdout=output, stderr=output)
    try:
        while child.poll() is None:
            for process in family(child.pid):
                watch.processes[process] = title(process) or watch.processes.get(process, "")
                with suppress(psutil.Error):
                    for link in process.net_connections():
                        watch.hosts |= {end.ip for end in (link.laddr, link.raddr) if end}
            if watch.hosts:
                (folder / "seen").touch()
            time.sleep(0.5)
        wait_until(lambda: not any(map(title, watch.processes)), 60, "Ray's processes to end")
    finally:
        kill_family(child)
        kill(watch.processes)
    watch.output = (folder / "output").read_text()
    assert child.returncode == 0, watch.output
    if (folder / "refused").exists():
        watch.refused = (folder / "refused").read_text().splitlines()
    return watch


@pytest.fixture(scope="module")
def trespass(tmp_path_factory):
    """Our own server on 127.0.0.2 plays the outside world. Ray starts only if the guard held."""
    with socket.create_server(("127.0.0.2", 0)) as outside:
        watch = run_guarded(
            tmp_path_factory.mktemp("trespass"), TRESPASS, str(outside.getsockname()[1])
        )
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()
    return watch


def test_guard_catches_each_kind_of_trespass(trespass):
    assert [line.split()[:2] for line in trespass.refused] == [
        ["socket.connect", "127.0.0.2"],
        ["socket.getaddrinfo", "127.0.0.2"],
    ]
    assert trespass.hosts - LOOPBACK == {"127.0.0.2"}
    assert [file.name for file in trespass.home.iterdir()] == ["litter"]


@pytest.mark.usefixtures("trespass")
def test_local_ray_is_quiet_and_equals_this_process(jobs, tmp_path):
    commands = [jobs.fit_arguments(tmp_path / "t.json"), jobs.encode_arguments(tmp_path / "out")]
    watch = run_guarded(tmp_path, JOBS, json.dumps(commands))

    assert watch.refused == []
    assert watch.hosts and watch.hosts <= LOOPBACK
    assert list(watch.home.iterdir()) == []
    assert f"home: {watch.home}\n" in watch.output
    # The process that would ask the metadata addresses did run, and under the guard.
    heads = {process.pid for process, name in watch.processes.items() if "dashboard.py" in name}
    assert heads & set(noted(tmp_path / "guarded"))

    jobs.check_tokenizer(tmp_path / "t.json")
    jobs.check_encoded(tmp_path / "out")


KILLED = """
from motionpiece.execution import open_executor

with open_executor("local"):
    print("started", flush=True)
    input()
"""


def test_nothing_outlives_a_killed_command():
    """Left to themselves, Ray's two agents stay for a minute."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLED], **pipes) as driver:
        assert driver.stdout.readline() == b"started\n"
        processes = family(driver.pid)
        try:
            assert sum("agent" in title(process).lower()[:200] for process in processes) >= 2
            driver.kill()
            wait_until(lambda: not any(map(title, processes)), 30, "Ray's processes to end")
        finally:
            kill(processes)
