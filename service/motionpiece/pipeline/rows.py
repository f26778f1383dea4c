"""The rows of an encoded folder: their columns, and which chunk of a dataset each one is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece.datasets import Dataset, Episodes, Segment
from motionpiece.datasets.listing import Listing
from motionpiece.pipeline.parts import Receipt
from motionpiece.quantize.arrays import Indices
from motionpiece.sources.robots import columns_of
from motionpiece.sources.scanned import stride_for
from motionpiece.tokenizer.tokenizer import Tokenizer

_ALWAYS = {
    "dataset": pa.string(),
    "episode_index": pa.int64(),
    "frame_index": pa.int64(),
    "valid_frames": pa.int32(),
    "tokens": pa.list_(pa.int32()),
}
# With a tokenizer that has a rate, a chunk may start between two source frames: this share of a
# frame past `frame_index`.
_AT_RATE = {"frame_offset": pa.float64()}
# Where an episode's id and a frame's number are not enough to find the stored row.
_SOURCE = {"source_file": pa.string(), "source_episode": pa.string(), "source_row": pa.int64()}


def schema_of(at_rate: bool, with_source: bool) -> Any:
    return pa.schema(_ALWAYS | (_AT_RATE if at_rate else {}) | (_SOURCE if with_source else {}))


@dataclass(frozen=True)
class Rows:
    """How one dataset's episodes become rows. It is small, and travels with each task."""

    used: tuple[int, ...]  # the tokenizer's column for each of the dataset's
    stride: int
    schema: Any
    listing: Listing  # without its files

    @classmethod
    def of(cls, dataset: Dataset, tokenizer: Tokenizer, stride: int, with_source: bool) -> Rows:
        return cls(
            columns_of(tokenizer, dataset),
            stride_for([dataset], stride, tokenizer.horizon),
            schema_of(tokenizer.fps is not None, with_source),
            replace(dataset.listing, files=()),
        )

    def keys(
        self, segment: Segment, episodes: Episodes, first: Indices, valid: Indices
    ) -> dict[str, Any]:
        """All columns but the tokens, for the chunks that begin at these rows of `episodes`."""
        episode = np.searchsorted(episodes.starts, first, side="right") - 1
        columns = {
            "dataset": pa.repeat(segment.dataset, len(first)),
            "episode_index": episodes.episode_index[episode],
            "frame_index": episodes.frame_index[first],
            "valid_frames": valid.astype(np.int32),
        }
        if "frame_offset" in self.schema.names:
            within = episodes.frame_offset
            columns["frame_offset"] = np.zeros(len(first)) if within is None else within[first]
        if "source_row" in self.schema.names:
            columns["source_file"] = self._file_names(segment).take(episodes.file_of_row[first])
            columns["source_episode"] = _text(episodes.episode_names).take(episode)
            columns["source_row"] = episodes.source_row[first]
        return columns

    def are_of(self, segment: Segment, receipt: Receipt, table: Any) -> bool:
        """Whether a part has the rows of just these episodes, judged without reading them."""
        if table.schema != self.schema or receipt.dataset != segment.dataset:
            return False
        if receipt.skipped and not segment.recipe.skip_bad:
            return False
        ids = np.array(segment.episode_ids, np.int64)
        if len(segment.lengths) != len(ids):  # Each stored row is a chunk.
            ids = ids.repeat(segment.episode_lengths)
        wanted, found = ids.repeat(-(-segment.lengths // self.stride)), table["episode_index"]
        left_out = [item.episode for item in receipt.skipped if item.episode is not None]
        wanted, found = (np.asarray(a)[~np.isin(a, left_out)] for a in (wanted, found.to_numpy()))
        files = table["source_file"].unique() if "source_file" in self.schema.names else ()
        return np.array_equal(wanted, found) and set(files) <= set(self._file_names(segment))

    def _file_names(self, segment: Segment) -> Any:
        return _text([self.listing.relative(file.location) for file in segment.data_files])


def _text(names: list[str] | tuple[str, ...]) -> Any:
    """Arrow holds only UTF-8, and a file's name need not be."""
    return pa.array([name.encode(errors="backslashreplace") for name in names], pa.string())
