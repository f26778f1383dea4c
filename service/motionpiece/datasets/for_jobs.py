"""What fitting and encoding both do with the datasets that they are given."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from motionpiece.datasets import Dataset, Episodes, Segment, Selection, open_datasets
from motionpiece.errors import MotionPieceWarning
from motionpiece.quantize.chunks import Recording
from motionpiece.storage import Location

Wheres = Iterable[str | Location]


def open_and_warn(wheres: Wheres, selection: Selection) -> list[Dataset]:
    datasets = open_datasets(wheres, selection)
    for dataset in datasets:
        for warning in dataset.warnings:
            warnings.warn(f"{dataset.name}: {warning}", MotionPieceWarning, stacklevel=2)
    return datasets


def files_of(segments: Iterable[Segment]) -> str:
    """The files of some segments, short enough for a message."""
    files = list(dict.fromkeys(file for segment in segments for file in segment.files))
    return files[0] if len(files) == 1 else f"{files[0]} to {files[-1]} ({len(files)} files)"


def identify(dataset: Dataset) -> dict[str, Any]:
    """What a job records of an input, to recognize it on resuming even if it has been moved."""
    return {
        "data": dataset.fingerprint,
        "columns": list(dataset.columns),
        "--column": list(dataset.selection.columns),
        "--relative-to": list(dataset.selection.state),
        "--episode-column": dataset.selection.episode_column,
        "--episodes": dataset.selection.episodes,
    }


def recording_of(episodes: Episodes, used: tuple[int, ...]) -> Recording:
    return Recording(episodes.actions, episodes.starts, used, episodes.state)
