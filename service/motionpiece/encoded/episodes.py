"""Episodes as the rows of an Arrow table, which is what the encoding stage takes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece.datasets import Dataset, Episodes, Segment
from motionpiece.datasets.listing import Listing
from motionpiece.datasets.ray_source import LAYOUT, STATE
from motionpiece.encoded.parts import as_lists, as_rows
from motionpiece.errors import DatasetError
from motionpiece.sources.scanned import stored_horizon

ACTION, FILE = "action", "action_file"
OVERLAP = "action_overlap"  # How many last frames only complete chunks, and begin none.
_LAYOUT_TYPE = pa.struct(
    {
        "columns": pa.list_(pa.string()),
        "named": pa.bool_(),
        "relative_to": pa.list_(pa.string()),
        "fps": pa.float64(),
        "chunk_frames": pa.int64(),
    }
)
_COLUMNS = {
    "dataset": pa.string(),
    "robot": pa.string(),
    "episode_index": pa.int64(),
    "frame_index": pa.int64(),
    "valid_frames": pa.int32(),
    "tokens": pa.list_(pa.int32()),
    # With a tokenizer that has a rate, a chunk may start between two source frames: this share of a
    # frame past `frame_index`.
    "frame_offset": pa.float64(),
    # These are there if an episode's id and a frame's number are not enough to find the stored row.
    "source_file": pa.string(),
    "source_episode": pa.string(),
    "source_row": pa.int64(),
}
OWN_COLUMNS = tuple(_COLUMNS)


def row_schema(kept: Any, *, robot: bool, at_rate: bool, source: bool) -> Any:
    """Returns the columns of an encoded folder."""
    wanted = {"robot": robot, "frame_offset": at_rate}
    own = (n for n in _COLUMNS if wanted.get(n, source or not n.startswith("source_")))
    return pa.schema([*((name, _COLUMNS[name]) for name in own), *kept])


def names_to_keep(keep: Iterable[str]) -> tuple[str, ...]:
    """Leaves out the columns that every row has anyway, and refuses other names of ours."""
    names = tuple(n for n in dict.fromkeys(keep) if n not in ("episode_index", "frame_index"))
    for name in {*names} & {*_COLUMNS, ACTION, STATE, LAYOUT, FILE, OVERLAP}:
        raise DatasetError(f"{name!r} cannot be kept: the rows have a column of that name")
    return names


def kept_schema(datasets: Sequence[Dataset]) -> Any:
    """Returns for each kept column one type that holds it in all datasets."""
    schemas = [pa.schema({n: _plain(kind) for n, kind in d.kept_types.items()}) for d in datasets]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise DatasetError(f"a kept column differs in type between the datasets: {error}") from None


def _plain(kind: Any) -> Any:
    """Robots' states differ in width, and a dictionary depends on what was read together."""
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    is_list = isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType))
    return pa.list_(_plain(kind.value_type)) if is_list else kind


@dataclass(frozen=True)
class EpisodeRows:
    """How one dataset's episodes become rows. It is small, and travels with each task."""

    dataset: str
    robot: str | None
    layout: dict[str, Any]
    listing: Listing  # It lacks the list of files.
    schema: Any  # The columns that the episodes' chunks are to have.

    @classmethod
    def of(cls, dataset: Dataset, schema: Any, fps: float | None) -> EpisodeRows:
        layout = {
            "columns": as_text(dataset.own_columns).to_pylist(),
            "named": dataset.named,
            "relative_to": as_text(dataset.source.relative_to).to_pylist(),
            "fps": fps or dataset.fps,
            "chunk_frames": stored_horizon([dataset]),
        }
        return cls(dataset.name, dataset.robot, layout, replace(dataset.listing, files=()), schema)

    def read(self, segment: Segment) -> Any:
        return self.table(segment, segment.read())

    def table(self, segment: Segment, episodes: Episodes) -> Any:
        """Returns a row for each episode. What differs from frame to frame is a list."""
        count, names = len(episodes.episode_index), self.schema.names
        same = np.zeros(count, np.int32)
        by_episode = {
            "dataset": pa.array([self.dataset]).take(same),
            "robot": pa.array([self.robot], pa.string()).take(same),
            "episode_index": episodes.episode_index,
            LAYOUT: pa.array([self.layout], _LAYOUT_TYPE).take(same),
            FILE: as_text(segment.files).take(episodes.file_of_row[episodes.starts[:-1]]),
        }
        if not self.robot and "robot" not in names:
            del by_episode["robot"]
        by_frame = {"frame_index": episodes.frame_index, ACTION: as_rows(episodes.actions)}
        if episodes.state is not None:
            by_frame[STATE] = as_rows(episodes.state)
        if "frame_offset" in names:
            within = episodes.frame_offset
            by_frame["frame_offset"] = np.zeros(len(episodes.actions)) if within is None else within
        if "source_row" in names:
            files = as_text([self.listing.relative(file.location) for file in segment.data_files])
            by_episode["source_episode"] = as_text(episodes.episode_names)
            by_frame["source_file"] = files.take(episodes.file_of_row)
            by_frame["source_row"] = episodes.source_row
        for name, values in episodes.kept.items():
            by_frame[name] = values.cast(self.schema.field(name).type)
        lists = {name: as_lists(values, episodes.starts) for name, values in by_frame.items()}
        return pa.table(by_episode | lists)


def as_text(names: Sequence[str]) -> Any:
    """Arrow holds only UTF-8, and the name of a file or a column need not be."""
    return pa.array([name.encode(errors="backslashreplace") for name in names], pa.string())


def from_text(name: str) -> str:
    """Undoes `as_text`."""
    return re.sub(r"\\u(d[89a-f][0-9a-f]{2})", lambda found: chr(int(found[1], 16)), name)
