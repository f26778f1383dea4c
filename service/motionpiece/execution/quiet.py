"""The settings under which a Ray that we start stays on loopback and reports nowhere."""

from __future__ import annotations

import os
import secrets
import site
from pathlib import Path

LOCAL = "local"

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # `ray start` posts once even when off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds 127.0.0.1, on Linux too
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or, under `uv run`, Ray uploads the folder
}
"""Set these before importing Ray, which reads some of them only then."""

_TOKEN = secrets.token_hex(32)  # one for each process, since Ray keeps the first that it reads


def head_environment(private_home: Path) -> dict[str, str]:
    """All the variables for a head node, after preparing its home folder.

    A head asks the cloud providers' metadata addresses where it runs, even with usage statistics
    off, unless its home has a bootstrap file. Given a token of ours, Ray writes no token file.
    """
    (private_home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **QUIET,
        "HOME": str(private_home),
        "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put things
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
    }
