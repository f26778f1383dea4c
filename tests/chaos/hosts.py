"""Several hosts on one Linux machine: namespaces on a private bridge that has no route out."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.local_cluster import wait_until

SUBNET = "10.77.0"
BRIDGE_ADDRESS = f"{SUBNET}.1"
SHARED, OWN = Path("/run"), Path("/run/own")  # in memory; each host has an `OWN` of its own
_INSIDE = "MOTIONPIECE_ISOLATED"
_ISOLATED = "setpriv --pdeathsig KILL unshare --net --pid --mount-proc --kill-child"


def run(line: str) -> None:
    subprocess.run(line.split(), check=True)


def isolate() -> None:
    """Runs this program again with processes, mounts and a network of its own, and exits with it.

    It returns only in that second run. However either ends, even by SIGKILL, the kernel ends every
    process that was started inside, and drops the links and the files under `SHARED`.
    """
    if not os.environ.pop(_INSIDE, None):
        line = [*_ISOLATED.split(), sys.executable, *sys.orig_argv[1:]]
        sys.exit(subprocess.run(line, env={**os.environ, _INSIDE: "1"}, check=False).returncode)
    run(f"mount --bind {os.devnull} /etc/resolv.conf")
    run(f"mount -t tmpfs none {SHARED}")
    (SHARED / "hosts").write_text("127.0.0.1 localhost\n")
    run(f"mount --bind {SHARED}/hosts /etc/hosts")
    OWN.mkdir()
    run("ip link set lo up")
    run("ip link add network up type bridge")
    run(f"ip address add {BRIDGE_ADDRESS}/24 dev network")


class Host:
    """Has its own name, address and folder. Its link takes `delay` ms in each direction."""

    def __init__(self, name: str, number: int, delay: int = 0) -> None:
        self.name, self.address = name, f"{SUBNET}.{number}"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", "echo; exec sleep infinity"],
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout
        self._holder.stdout.readline()
        with (SHARED / "hosts").open("a") as hosts:
            hosts.write(f"{self.address} {name}\n")
        run(f"ip link add {name} type veth peer name eth0 netns {self._holder.pid}")
        run(f"ip link set {name} up master {self._delayed(delay) if delay else 'network'}")
        for line in (
            f"hostname {name}",
            f"mount -t tmpfs none {OWN}",
            "ip link set lo up",
            f"ip address add {self.address}/24 dev eth0",
            "ip link set eth0 up",
        ):
            assert self.start(*line.split()).wait() == 0, line

    def start(self, *line: str, **options: Any) -> subprocess.Popen[Any]:
        enter = f"nsenter --target {self._holder.pid} --net --mount --uts".split()
        enter.append(f"--wdns={Path.cwd()}")
        return subprocess.Popen([*enter, *line], start_new_session=True, **options)

    def cut(self) -> None:
        """From now on its packets vanish, and neither end is told."""
        run(f"ip link set {self.name} nomaster")

    def _delayed(self, delay: int) -> str:
        """Returns a bridge that reaches the network through wirefilter, which needs no netem."""
        bridge, near, far = (f"{self.name}-{part}" for part in ("bridge", "near", "far"))
        run(f"ip link add {bridge} up type bridge")
        for tap, master in ((near, bridge), (far, "network")):
            run(f"ip tuntap add {tap} mode tap")
            run(f"ip link set {tap} up master {master}")
        hub = SHARED / f"{self.name}-hub"
        run(f"vde_switch --daemon --hub --tap {near} --sock {hub}")
        wait_until((hub / "ctl").exists, what="vde_switch")
        line = ["wirefilter", "-v", f"{hub}:tap://{far}", "-d", str(delay)]
        # It ends when its input does.
        self._filter = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        return bridge
