"""The shape of the chosen columns, and what each of their values is called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motionpiece import shell
from motionpiece.datasets import arrays
from motionpiece.datasets.choosing import CHUNKS, FLAT, ColumnRequest, action_like
from motionpiece.datasets.file_index import Scan, Shape
from motionpiece.datasets.lerobot.metadata import Metadata
from motionpiece.datasets.names import ACTION_COLUMNS
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.errors import DatasetError
from motionpiece.shell import some


@dataclass(frozen=True)
class ColumnSlice:
    """Values `start` to `stop` of a stored column that has `width` values in each frame."""

    column: str
    width: int
    start: int
    stop: int
    frames: int = 1  # In each row. More than one make it a chunk.
    outer: int = 1  # In a nested column, the lists in each row.

    @property
    def size(self) -> int:
        """The values in each row."""
        return self.frames * self.width


def column_problem(scan: Scan, columns: Sequence[str]) -> str | None:
    """Why this file cannot supply the columns, if it cannot."""
    for column in columns:
        if column not in scan.types:
            return f"there is no column {column!r}"
        if arrays.number_type(scan.types[column]) is None:
            return f"column {column!r} holds {scan.types[column]}, not numbers or lists of numbers"
    return None


def resolve_sources(
    requests: Sequence[ColumnRequest], scans: Sequence[Scan], metadata: Metadata, dataset: str
) -> tuple[ColumnSlice, ...]:
    columns = dict.fromkeys(request.column for request in requests)
    shapes = {column: _shape(column, scans, metadata, dataset) for column in columns}
    sources = []
    for request in requests:
        outer, size = shapes[request.column]
        chunks = request.chunks
        if chunks is None:
            names_each_value = len(metadata.names(request.column)) == size
            chunks = not names_each_value and _looks_like_a_chunk(outer, size)
        elif chunks and not outer:
            outer = size  # A flat list, and so a chunk of one column.
        frames = outer if chunks else 1
        if size % frames:
            raise DatasetError(
                f"{dataset}: the frames in a row of {request.column!r} differ in size"
            )
        bounds = request.bounds(size // frames, dataset)
        sources.append(ColumnSlice(request.column, size // frames, *bounds, frames, outer or 1))
    return tuple(sources)


def _looks_like_a_chunk(outer: int, size: int) -> bool:
    """Not so a few arms, a matrix, or a position or quaternion for each of a few fingers."""
    return outer > 3 and not size % outer and (outer > 7 or size // outer not in (3, 4))


def check_frames(
    actions: Sequence[ColumnSlice], state: Sequence[ColumnSlice], dataset: str
) -> dict[str, str]:
    """Refuses chunks of different lengths. Returns what is assumed of each nested column."""
    first, notes = actions[0], {}
    for source in (*actions, *(one for one in state if one.frames > 1)):
        if source.frames != first.frames:
            nested = max(first, source, key=lambda one: one.frames).column
            raise DatasetError(
                f"{dataset}: a row holds {first.frames} frames of {first.column!r} and "
                f"{source.frames} of {source.column!r}; to read a row as one frame, name "
                f"{shell.join(nested + FLAT)}"
            )
        if source.frames > 1:
            how = f"{source.frames} frames, which no chunk crosses; if it is one frame"
            form = FLAT
        else:
            how, form = f"one frame of {source.width} values; if it is a chunk", CHUNKS
        if source.outer > 2:
            flag = shell.join("--column", source.column + form)
            notes[source.column] = f"each row of {source.column!r} is read as {how}, pass {flag}"
    return notes


def _shape(column: str, scans: Sequence[Scan], metadata: Metadata, dataset: str) -> Shape:
    """Returns the commonest shape. If the first row's were trusted and faulty, all others would be
    reported.
    """
    votes = Counter[Shape]()
    for scan in scans:
        votes.update(scan.shapes.get(column, {}))
    if votes:
        stated = metadata.feature(column).get("shape")
        return max(votes, key=lambda shape: (votes[shape], [shape[1]] == stated))
    for scan in scans:
        if scan.shape_fault:
            raise BadFileError(scan.location, scan.shape_fault)
    raise DatasetError(f"{dataset}: column {column!r} has no values")


def stored_types(column: str, scans: Sequence[Scan]) -> set[str]:
    return {str(arrays.number_type(kind)) for kind in {scan.types[column] for scan in scans}}


def value_type(sources: Sequence[ColumnSlice], scans: Sequence[Scan]) -> str:
    """float32, unless that would round a stored value."""
    stored = {kind for source in sources for kind in stored_types(source.column, scans)}
    return "float32" if all(np.can_cast(kind, np.float32) for kind in stored) else "float64"


def unused_columns(sources: Sequence[ColumnSlice], types: Mapping[str, Any]) -> tuple[str, ...]:
    """What looks like part of the action and is not among `sources`, as --column would name it."""
    unused = []
    for column in action_like(types):
        own = sorted((one.start, one.stop, one.width) for one in sources if one.column == column)
        if not own:
            unused.append(column)
            continue
        starts, stops = [0, *(stop for _, stop, _ in own)], [*(s for s, _, _ in own), own[0][2]]
        unused += [f"{column}[{a}:{b}]" for a, b in zip(starts, stops, strict=True) if a < b]
    return tuple(unused)


def name_columns(
    sources: Sequence[ColumnSlice], metadata: Metadata, dataset: str
) -> tuple[tuple[str, ...], bool, list[str]]:
    """A unique name for each value, whether the names come from the dataset, and warnings."""
    widths = {source.column: source.width for source in sources}
    # Values from several stored columns count as named: each takes its column's name.
    named, warnings, names_of = len(widths) > 1, [], {}
    for column, width in widths.items():
        stated = metadata.names(column)
        if len(stated) == len(set(stated)) == width:
            names_of[column], named = stated, True
            continue
        if stated:
            warnings.append(
                f"meta/info.json has {len(set(stated))} different names for the {width} values "
                f"of {column!r}; they are numbered instead"
            )
        if width == 1 and column not in ACTION_COLUMNS:
            names_of[column], named = [column], True
        else:
            prefix = column if len(widths) > 1 else "action"
            names_of[column] = [f"{prefix}.{place}" for place in range(width)]

    chosen = [
        (source.column, name)
        for source in sources
        for name in names_of[source.column][source.start : source.stop]
    ]
    if twice := [name for (_, name), count in Counter(chosen).items() if count > 1]:
        raise DatasetError(f"{dataset}: --column selects {some(twice)} twice")
    names = tuple(name for _, name in chosen)
    if len(set(names)) < len(names):  # Two arms with the same joint names, say.
        names = tuple(f"{column}.{name}" for column, name in chosen)
    return names, named, warnings
