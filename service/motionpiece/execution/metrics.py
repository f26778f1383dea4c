"""Progress and throughput as Ray metrics, which each node exports for Prometheus."""

from __future__ import annotations

import functools
import sys
from typing import Any

_DESCRIPTIONS = {
    "stage_done": "The steps of a job's stage that are done",
    "stage_steps": "The steps of a job's stage in all, or 0 if that is not known",
    "chunks_encoded": "The chunks that encode has written",
}


def record_progress(stage: str, done: int, total: int) -> None:
    if tags := _job_tags():
        _metric("Gauge", "stage_done", "stage").set(done, {**tags, "stage": stage})
        _metric("Gauge", "stage_steps", "stage").set(total, {**tags, "stage": stage})


def record_chunks(count: int) -> None:
    if count and (tags := _job_tags()):
        _metric("Counter", "chunks_encoded").inc(count, tags)


def _job_tags() -> dict[str, str]:
    """Returns nothing in a process that is not connected to Ray, and does not import it."""
    ray = sys.modules.get("ray")
    connected = ray and hasattr(ray, "is_initialized") and ray.is_initialized()
    return {"JobId": ray.get_runtime_context().get_job_id()} if ray and connected else {}


@functools.cache
def _metric(kind: str, name: str, *tags: str) -> Any:
    from ray.util import metrics

    return getattr(metrics, kind)(f"motionpiece_{name}", _DESCRIPTIONS[name], ("JobId", *tags))
