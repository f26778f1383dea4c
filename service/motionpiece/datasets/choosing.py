"""From --column, or from nothing, to the stored columns that make up an action."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from motionpiece.datasets import arrays, names
from motionpiece.datasets.lerobot.metadata import Metadata
from motionpiece.errors import DatasetError
from motionpiece.shell import some

CHUNKS, FLAT = ":chunks", ":flat"  # After a nested column's name, they say what a row holds.
_SLICE = re.compile(r"(.+)\[\s*(?:(-?\d+)|(-?\d+)?\s*:\s*(-?\d+)?)\s*\]")
# A name that ends in one of these, such as action.joint.index, says when or whether a part holds.
_ABOUT_A_PART = {
    *("index", "indices", "idx", "time", "timestamp", "timestamps", "stamp"),
    *("mask", "valid", "pad"),
}
_PREDICTED = {"pred", "predicted", "prediction"}
_NO_ACTIONS = {*names.BOOKKEEPING, names.RECORDED_FRAME, names.RECORDED_TIME}

Types = Mapping[str, Any]  # Arrow types by column name.


@dataclass(frozen=True)
class ColumnRequest:
    """A parsed --column value, such as "action[0:6]". Its bounds may still be negative or None."""

    text: str
    column: str
    start: int | None = None
    stop: int | None = None
    chunks: bool | None = None  # Whether a row holds several frames. None leaves it to its shape.

    def bounds(self, width: int, dataset: str) -> tuple[int, int]:
        start, stop, _ = slice(self.start, self.stop).indices(width)
        # Python would shorten action[0:7] to fit 6 values, and so hide the user's mistake.
        if start >= stop or any(abs(bound or 0) > width for bound in (self.start, self.stop)):
            raise DatasetError(
                f"{dataset}: {self.text} is empty or outside {self.column!r}, "
                f"which has {width} values"
            )
        return start, stop


def action_like(types: Types) -> list[str]:
    texts = {name for name, kind in types.items() if arrays.is_text(kind)}
    return [name for name in types if names.looks_like_action(name) and name not in texts]


def default_columns(
    types: Types, usual: Sequence[str], dataset: str
) -> tuple[tuple[str, ...], list[str]]:
    """The columns to read when none is chosen, and warnings.

    That is `action` or `actions`; or else its parts; or else the only column, or the single values,
    with "action" in their names; or else what is `usual` in the format.
    """
    numeric = _numeric(types)
    for name in names.ACTION_COLUMNS:
        if name in (numeric if usual else types):
            return (name,), []
    parts = [name for name in numeric if name.startswith(("action.", "actions."))]
    parts = [name for name in parts if names.words(name)[-1] not in _ABOUT_A_PART]
    parts = [name for name in parts if not arrays.is_nested(types[name])] or parts
    alike = [
        n for n in numeric if names.looks_like_action(n) and not _PREDICTED & {*names.words(n)}
    ]
    if not parts and len(alike) > 1 and any(arrays.is_list(types[name]) for name in alike):
        alike, usual = [], ()  # They may be parts, or other forms of one another.
    if not (chosen := tuple(parts or alike or usual)):
        raise _missing("action", types, Metadata(), dataset)
    note = f"there is no column 'action'; reading {some(chosen, 12)} (choose with --column)"
    return chosen, [note]


def parse_requests(
    text: str, types: Types, metadata: Metadata, dataset: str
) -> list[ColumnRequest]:
    """What one --column value stands for."""
    match = None if text in types else _SLICE.fullmatch(text.strip())
    request = ColumnRequest(text, match[1] if match else text)
    if match and match[2]:
        request = replace(request, start=int(match[2]), stop=int(match[2]) + 1 or None)
    elif match:
        start, stop = (int(bound) if bound else None for bound in (match[3], match[4]))
        request = replace(request, start=start, stop=stop)
    name = request.column
    if name not in types and name.endswith((CHUNKS, FLAT)):
        name = name.rpartition(":")[0]
        request = replace(request, column=name, chunks=request.column.endswith(CHUNKS))
    if name in types:
        return [request]
    if name in metadata.slices and metadata.slices[name][0] in types:
        column, low, high = metadata.slices[name]
        start, stop = request.bounds(high - low, dataset)
        return [replace(request, column=column, start=low + start, stop=low + stop)]
    found = _matching(name, types)
    if len(found) > 1 and match:  # The slice counts through single values, as in a CSV's header.
        if any(arrays.is_list(types[column]) for column in found):
            raise DatasetError(
                f"{dataset}: {name} is several columns; slice one of {some(found, 30)}"
            )
        found = found[slice(*request.bounds(len(found), dataset))]
        request = replace(request, start=None, stop=None)
    if not found:
        raise _missing(name, types, metadata, dataset)
    return [replace(request, column=column) for column in found]


def _matching(name: str, types: Types) -> list[str]:
    """The columns under a path such as data/obs/eef_pos, or that fit a pattern such as *.pos."""
    path = re.sub(r"^/?(data/(demo_(\d+|\*|N)/)?|steps/)?", "", name).replace("/", ".")
    numeric = _numeric(types)
    fitting = [one for one in numeric if fnmatchcase(one, name) or fnmatchcase(one, path)]
    return (
        [column for column in types if column == path]
        or [column for column in numeric if column.startswith(f"{path}.")]
        or [column for column in fitting if column not in _NO_ACTIONS]
        or [column for column in types if column.casefold() == name.strip().casefold()][:1]
    )


def _numeric(types: Types) -> list[str]:
    return [name for name, kind in types.items() if arrays.number_type(kind) is not None]


def _missing(name: str, types: Types, metadata: Metadata, dataset: str) -> DatasetError:
    candidates = [column for column in _numeric(types) if column not in _NO_ACTIONS]
    candidates += [key for key in metadata.slices if not key.startswith("observation.")]
    candidates.sort(
        key=lambda one: (not one.startswith("action"), not names.looks_like_action(one))
    )
    advice = (
        f"choose with --column from: {some(candidates, 30)}"
        if candidates
        else f"none of its columns holds actions: {some(types, 30) or 'it has none'}"
    )
    # The name may be that of a slice in a modality.json that could not be read.
    faults = "".join(f" ({fault})" for fault in metadata.warnings if "modality.json" in fault)
    return DatasetError(f"{dataset} has no column {name!r}{faults}; {advice}")
