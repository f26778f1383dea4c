"""Where a LeRobot dataset's metadata disagrees with its rows."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets.columns import ColumnSlice, stored_types
from motionpiece.datasets.file_index import Scan
from motionpiece.datasets.grouping import EpisodeIndex
from motionpiece.datasets.lerobot.metadata import Metadata
from motionpiece.shell import some

# How far off a stored statistic may be, as a share of the column's 1st-to-99th percentile range.
# Writers estimate percentiles from histograms, so those get more room.
_SLACK = {"min": 0.01, "max": 0.01, "mean": 0.02, "std": 0.02, "q01": 0.1, "q99": 0.1}
_TEMPLATE_FIELD = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")


def audit_features(
    metadata: Metadata, sources: Sequence[ColumnSlice], scans: Sequence[Scan]
) -> Iterator[str]:
    for column, source in {source.column: source for source in sources}.items():
        feature, stored = metadata.feature(column), stored_types(column, scans)
        if not feature and metadata.info:
            yield f"meta/info.json does not declare the column {column!r}"
        if "dtype" in feature and stored != {str(feature["dtype"])}:
            yield (
                f"meta/info.json says that {column!r} is {feature['dtype']}; "
                f"the files hold {' and '.join(sorted(stored))}"
            )
        if not _fits(feature.get("shape"), source.size):
            yield (
                f"meta/info.json says that {column!r} has shape {feature['shape']}; "
                f"the rows have {source.size} values"
            )


def _fits(shape: Any, size: int) -> bool:
    sizes = [str(n).removesuffix(".0") for n in (shape if isinstance(shape, list) else [shape])]
    return shape is None or (all(map(str.isdecimal, sizes)) and math.prod(map(int, sizes)) == size)


def audit_counts(metadata: Metadata, index: EpisodeIndex, files: set[str]) -> Iterator[str]:
    """Compares the stated totals, episodes and paths with those found. For whole datasets only.

    `files` are the data files, relative to the dataset's root.
    """
    for noun, actual in (("episodes", len(index.ids)), ("frames", int(index.lengths.sum()))):
        stated = metadata.info.get(f"total_{noun}")
        if stated not in (None, actual, str(actual)):
            yield f"meta/info.json counts {stated} {noun}; {actual} are read"

    found = set(zip(index.ids.tolist(), index.lengths.tolist(), strict=True))
    ids = {episode for episode, _ in found}
    episodes = metadata.episodes
    if episodes is None:
        episodes = [(episode, length, {}) for episode, length in sorted(found)]
    listed = {episode for episode, _, _ in episodes}
    if absent := sorted(listed - ids):
        yield f"the metadata lists episodes that are not read: {some(absent)}"
    if unlisted := sorted(ids - listed):
        yield f"the metadata does not list episodes {some(unlisted)}, which are read all the same"
    if wrong := [one for one, length, _ in episodes if one in ids and (one, length) not in found]:
        yield f"the metadata has the wrong length for episodes {some(wrong)}"
    if metadata.info.get("storage_format") != "lance":
        yield from _audit_paths(metadata, episodes, files)


def _audit_paths(
    metadata: Metadata, episodes: list[tuple[int, int, dict[str, int]]], files: set[str]
) -> Iterator[str]:
    template, per_chunk = metadata.info.get("data_path"), metadata.info.get("chunks_size")
    if not isinstance(template, str) or not episodes:
        return
    per_chunk = per_chunk if isinstance(per_chunk, int) and per_chunk > 0 else 1000
    paths = {
        _fill(template, {"episode_index": episode, "episode_chunk": episode // per_chunk, **fields})
        for episode, _, fields in episodes
    }
    if metadata.episodes is None and any("{" in path for path in paths):
        return  # Only the list of episodes could fill in the rest.
    if not paths & files:
        yield f"meta/info.json has the path template {template!r}, which matches no data file"
    elif missing := sorted(paths - files):
        yield f"the metadata names files that are missing: {some(missing)}"


def _fill(template: str, fields: dict[str, int]) -> str:
    """Fills in a path template. `str.format` is not safe on a template from a downloaded file."""
    return _TEMPLATE_FIELD.sub(
        lambda match: format(fields[match[1]], match[2] or "") if match[1] in fields else match[0],
        template,
    )


def audit_statistics(
    stored: dict[str, dict[str, NDArray[np.float64]]],
    measured: dict[str, NDArray[Any]],
    sources: Sequence[ColumnSlice],
    names: Sequence[str],
) -> Iterator[str]:
    """Compares stored statistics with `measured`, which has one value per selected column."""
    spread = measured["q99"] - measured["q01"]
    spread = np.where(spread > 0, spread, measured["max"] - measured["min"])
    for statistic, slack in _SLACK.items():
        claimed = []
        for source in sources:
            values = stored.get(source.column, {}).get(statistic)
            # Writers take a nested column's statistics along one axis or another.
            if values is not None and len(values) != source.width and source.outer == 1:
                yield (
                    f"the stored {statistic} of {source.column!r} has {len(values)} values; "
                    f"the rows have {source.width}"
                )
            if values is None or len(values) != source.width:
                values = np.full(source.width, np.nan)
            claimed.append(values[source.start : source.stop])
        stated, actual = np.concatenate(claimed), measured[statistic]
        rounding = 1e-4 * np.abs(measured["mean"]) + 1e-6
        wrong = np.flatnonzero(np.abs(stated - actual) > slack * spread + rounding).tolist()
        if wrong:
            cases = (f"{names[i]} ({stated[i]:.4g}, rows give {actual[i]:.4g})" for i in wrong)
            yield f"the stored {statistic} is off for {some(cases)}"
