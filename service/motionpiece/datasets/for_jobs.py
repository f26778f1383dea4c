"""What fitting and encoding both do with the datasets that they are given."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from motionpiece.datasets import Dataset, Episodes
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.resampling import Resampling, step_between
from motionpiece.shell import flag_for
from motionpiece.storage import Location

Wheres = Iterable[str | Location]
_MOST_RATE_CHANGE = 1000


def at_rate(dataset: Dataset, fps: float, windowing: Windowing, used: Used) -> Dataset:
    """The dataset, with segments that resample what they read to `fps`."""
    source_fps = dataset.fps or _rate_of_timestamps(dataset, fps)
    step = step_between(source_fps, fps)
    if not Fraction(1, _MOST_RATE_CHANGE) <= step <= _MOST_RATE_CHANGE:
        raise DatasetError(
            f"{dataset.name} cannot be resampled from {source_fps:g} Hz to {fps:g} Hz; "
            f"the rates may differ by a factor of {_MOST_RATE_CHANGE} at most"
        )
    if step == 1:
        return replace(dataset, fps=source_fps)
    # Whether a column is discrete is settled here, once, so that no shard has a say in it.
    discrete = {place for place, levels in enumerate(dataset.profile.levels) if levels}
    resampling = Resampling.of(step, windowing, used, discrete)
    return replace(dataset, fps=source_fps, recipe=replace(dataset.recipe, resampling=resampling))


def _rate_of_timestamps(dataset: Dataset, fps: float) -> float:
    rate = dataset.estimated_fps
    if rate is None:
        raise DatasetError(
            f"{dataset.name} cannot be resampled to {fps:g} Hz: it states no frame rate and has no "
            f"timestamps in seconds; state it with {flag_for('--source-fps', dataset.name, 'HZ')}"
        )
    warnings.warn(
        f"{dataset.name} states no frame rate, so that of its timestamps is used, as with "
        f"{flag_for('--source-fps', dataset.name, f'{rate:g}')}",
        MotionPieceWarning,
        stacklevel=3,
    )
    return rate


def stored_horizon(datasets: Sequence[Dataset]) -> int | None:
    """The frames of a stored chunk, as reading gives it, if all datasets hold chunks."""
    if any(dataset.chunk_frames is None for dataset in datasets):
        return None
    return max(int(dataset.lengths[0]) for dataset in datasets)


def stride_for(datasets: Sequence[Dataset], stride: int, horizon: int) -> int:
    """Stored chunks that fit the horizon are taken as they are, and not also from each frame on."""
    stored = stored_horizon(datasets)
    return max(stride, stored) if stored is not None and stored <= horizon else stride


def identify(dataset: Dataset) -> dict[str, Any]:
    """What a job records of an input, to recognize it on resuming even if it has been moved.

    What release 0.1 did not have is recorded only where it is used, so its jobs still resume.
    """
    return {
        "data": dataset.files_fingerprint,
        **({"values": dataset.values_fingerprint} if dataset.values_fingerprint else {}),
        **({"--robot": dataset.robot} if dataset.robot else {}),
        **({"--source-fps": dataset.fps} if dataset.recipe.resampling else {}),
        "columns": list(dataset.columns),
        "--column": list(dataset.source.column),
        "--relative-to": list(dataset.source.relative_to),
        "--episode-column": dataset.source.episode_column,
        "--episodes": dataset.source.episodes,
    }


def without_value_hashes(job: dict[str, Any]) -> dict[str, Any]:
    """The record of a job as release 0.1 made it, which only sampled a large file to know it."""
    datasets = {
        name: {key: value for key, value in facts.items() if key != "values"}
        for name, facts in job["dataset"].items()
    }
    return {**job, "dataset": datasets}


def recording_of(episodes: Episodes, used: Used, weight: float = 1.0) -> Recording:
    return Recording(
        episodes.actions, episodes.starts, used, episodes.state, weight, episodes.locate
    )
