"""Keeps what is slow to make, such as demonstrations and trained networks, for later runs."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

Made = TypeVar("Made")


def cached(folder: Path | None, name: str, make: Callable[[], Made]) -> Made:
    """Returns what `make` returns, now or in an earlier run. The name must tell its inputs."""
    if folder is None:
        return make()
    file = folder / f"{name}.pickle"
    if file.exists():
        return cast(Made, pickle.loads(file.read_bytes()))
    made, unfinished = make(), file.with_suffix(f".{os.getpid()}")
    folder.mkdir(parents=True, exist_ok=True)
    unfinished.write_bytes(pickle.dumps(made))
    unfinished.replace(file)
    return made
