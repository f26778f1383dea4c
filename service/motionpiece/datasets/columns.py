"""Which stored values make up an action, and what each is called."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motionpiece.datasets import arrays
from motionpiece.datasets.lerobot.metadata import Metadata
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.datasets.scanning import EPISODE_COLUMNS, FRAME, INDEX, TIMESTAMP, Scan
from motionpiece.datasets.selection import some
from motionpiece.datasets.tables import TableFile
from motionpiece.errors import DatasetError

_ACTION_COLUMNS = ("action", "actions")
_BOOKKEEPING = {*EPISODE_COLUMNS, FRAME, INDEX, TIMESTAMP, "task_index"}
_SLICE = re.compile(r"(.+)\[\s*(?:(-?\d+)|(-?\d+)?\s*:\s*(-?\d+)?)\s*\]")
_VOTING_FILES, _VOTING_ROWS = 9, 4096


@dataclass(frozen=True)
class ColumnRequest:
    """A parsed --column value, such as "action[0:6]". Its bounds may still be negative or None."""

    text: str
    column: str
    start: int | None = None
    stop: int | None = None


@dataclass(frozen=True)
class ColumnSlice:
    """Values `start` to `stop` of a stored column that has `width` values in each row."""

    column: str
    width: int
    start: int
    stop: int


def default_columns(types: dict[str, Any], dataset: str) -> tuple[tuple[str, ...], list[str]]:
    """The columns to read when none is chosen, and warnings.

    That is `action` or `actions`, or failing those every `action.*` column.
    """
    for name in _ACTION_COLUMNS:
        if name in types:
            return (name,), []
    dotted = tuple(name for name in _numeric(types) if name.startswith(("action.", "actions.")))
    if not dotted:
        raise _missing("action", types, Metadata(), dataset)
    return dotted, [
        f"there is no column 'action'; reading {some(dotted, 12)} (choose with --column)"
    ]


def parse_request(
    text: str, types: dict[str, Any], metadata: Metadata, dataset: str
) -> ColumnRequest:
    match = None if text in types else _SLICE.fullmatch(text.strip())
    name = match[1] if match else text
    start = stop = None
    if match and match[2]:
        start, stop = int(match[2]), int(match[2]) + 1 or None
    elif match:
        start, stop = (int(bound) if bound else None for bound in (match[3], match[4]))
    if name in types:
        return ColumnRequest(text, name, start, stop)
    if name not in metadata.slices or metadata.slices[name][0] not in types:
        raise _missing(name, types, metadata, dataset)
    column, low, high = metadata.slices[name]
    start, stop = _resolve_bounds(ColumnRequest(text, name, start, stop), high - low, dataset)
    return ColumnRequest(text, column, low + start, low + stop)


def _numeric(types: dict[str, Any]) -> list[str]:
    return [name for name, kind in types.items() if arrays.number_type(kind) is not None]


def _missing(name: str, types: dict[str, Any], metadata: Metadata, dataset: str) -> DatasetError:
    candidates = [column for column in _numeric(types) if column not in _BOOKKEEPING]
    candidates += [key for key in metadata.slices if not key.startswith("observation.")]
    candidates.sort(key=lambda column: not column.startswith("action"))
    advice = (
        f"choose with --column from: {some(candidates, 30)}"
        if candidates
        else f"none of its columns holds actions: {some(types, 30)}"
    )
    # The name may be that of a slice in a modality.json that could not be read.
    faults = "".join(f" ({fault})" for fault in metadata.warnings if "modality.json" in fault)
    return DatasetError(f"{dataset} has no column {name!r}{faults}; {advice}")


def _resolve_bounds(request: ColumnRequest, width: int, dataset: str) -> tuple[int, int]:
    start, stop, _ = slice(request.start, request.stop).indices(width)
    # Python would shorten action[0:7] to fit 6 values, and so hide the user's mistake.
    if start >= stop or any(abs(bound or 0) > width for bound in (request.start, request.stop)):
        raise DatasetError(
            f"{dataset}: {request.text} is empty or outside {request.column!r}, "
            f"which has {width} values"
        )
    return start, stop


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
    widths = {column: _width(column, scans, metadata, dataset) for column in columns}
    return tuple(
        ColumnSlice(
            one.column, widths[one.column], *_resolve_bounds(one, widths[one.column], dataset)
        )
        for one in requests
    )


def _width(column: str, scans: Sequence[Scan], metadata: Metadata, dataset: str) -> int:
    """The number of values in a row of this column: the commonest length in a sample of files.

    The first row is not trusted, since if it were the faulty one, all others would be reported.
    """
    votes: Counter[int] = Counter()
    damage = []
    for offset in range(stride := -(-len(scans) // _VOTING_FILES)):
        for scan in scans[offset::stride]:
            try:
                votes.update(_sample_lengths(scan, column))
            except BadFileError as error:
                damage.append(error)
        if votes:
            stated = metadata.feature(column).get("shape")
            return max(votes, key=lambda width: (votes[width], [width] == stated))
    raise damage[0] if damage else DatasetError(f"{dataset}: column {column!r} has no values")


def _sample_lengths(scan: Scan, column: str) -> dict[int, int]:
    kind = arrays.plain_type(scan.types[column])
    if size := getattr(kind, "list_size", 0) if arrays.is_list(kind) else 1:
        return {size: min(scan.rows, _VOTING_ROWS)}
    with TableFile(scan.location) as table:
        for _, batch in table.rows([column]):
            lengths = arrays.row_lengths(batch[column])
            widths, counts = np.unique(lengths[lengths > 0][:_VOTING_ROWS], return_counts=True)
            if len(widths):
                return dict(zip(widths.tolist(), counts.tolist(), strict=True))
    return {}


def stored_types(column: str, scans: Sequence[Scan]) -> set[str]:
    return {str(arrays.number_type(kind)) for kind in {scan.types[column] for scan in scans}}


def value_type(sources: Sequence[ColumnSlice], scans: Sequence[Scan]) -> str:
    """float32, unless that would round a stored value."""
    stored = {kind for source in sources for kind in stored_types(source.column, scans)}
    return "float32" if all(np.can_cast(kind, np.float32) for kind in stored) else "float64"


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
        if width == 1 and column not in _ACTION_COLUMNS:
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
