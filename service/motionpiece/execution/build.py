"""Telling one build of this package from another."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

import motionpiece
from motionpiece import _native
from motionpiece.errors import ClusterError


@functools.cache
def build_id() -> str:
    """The version and a hash of the sources, since two builds of one version can differ."""
    digest = hashlib.sha256(_native.SOURCE_DIGEST.encode())
    for source in sorted(Path(motionpiece.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return f"{motionpiece.__version__}+{digest.hexdigest()[:12]}"


def require_build(wanted: str) -> None:
    """Each worker checks again, since its node may have joined after the job's first check."""
    if build_id() != wanted:
        raise ClusterError(f"a node runs motionpiece {build_id()}, but the driver runs {wanted}")
