"""Telling datasets from arrays, without importing the libraries that made them."""

from __future__ import annotations

import os
import sys
from typing import Any

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.storage import Location


def is_path(given: Any) -> bool:
    return isinstance(given, (str, os.PathLike, Location))


def is_lerobot(given: Any) -> bool:
    return all(hasattr(given, name) for name in ("root", "repo_id"))


def is_ray(given: Any) -> bool:
    return isinstance(given, getattr(sys.modules.get("ray.data"), "Dataset", ()))


def is_dataset(given: Any) -> bool:
    if isinstance(given, np.ndarray):  # as each of many thousand episodes is
        return False
    return is_path(given) or is_lerobot(given) or is_ray(given)


def listed(given: Any) -> list[Any]:
    """One dataset, or the datasets or episodes of a collection."""
    if is_dataset(given):
        return [given]
    if hasattr(given, "repo_ids") and hasattr(given, "_datasets"):  # a MultiLeRobotDataset
        return list(given._datasets)
    try:
        return list(given)
    except TypeError:
        raise MotionPieceError(f"{given!r:.60} is neither a dataset nor a list") from None
