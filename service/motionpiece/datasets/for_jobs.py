"""What fitting and encoding both do with the datasets that they are given."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from motionpiece.storage import Location

Wheres = Iterable[str | Location]


def without_value_hashes(job: dict[str, Any]) -> dict[str, Any]:
    """The record of a job as release 0.1 made it, which only sampled a large file to know it."""
    datasets = {
        name: {key: value for key, value in facts.items() if key != "values"}
        for name, facts in job["dataset"].items()
    }
    return {**job, "dataset": datasets}
