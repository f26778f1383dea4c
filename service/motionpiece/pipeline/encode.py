"""The encode job: datasets in, a folder with one row of tokens per chunk out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece.cells.arguments import whole
from motionpiece.cluster import Executor
from motionpiece.datasets import Dataset, Segment, Selection, Skipped
from motionpiece.datasets.for_jobs import Wheres, files_of, identify
from motionpiece.datasets.robots import columns_of
from motionpiece.errors import MotionPieceError, StorageError
from motionpiece.pipeline import inputs
from motionpiece.pipeline.folder import OutputFolder
from motionpiece.pipeline.parts import FILE_FORMATS, Receipt, write_table
from motionpiece.progress import Observer, ignore
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

MAX_PART_ROWS = 500_000
_MOST_FRAMES, _FEWEST_FRAMES, _WANTED_PARTS = 250_000, 20_000, 64
_MOST_VALUES = 2**25  # `decode` holds all of a part's action values in memory, so they are limited

SCHEMA = pa.schema(
    {
        "dataset": pa.string(),
        "episode_index": pa.int64(),
        "frame_index": pa.int64(),
        "valid_frames": pa.int32(),
        "tokens": pa.list_(pa.int32()),
    }
)
# With a tokenizer that has a rate, a chunk may start between two source frames: this share of a
# frame past `frame_index`.
SCHEMA_AT_RATE = SCHEMA.append(pa.field("frame_offset", pa.float64()))


@dataclass(frozen=True)
class FolderResult:
    """What an encode or a decode wrote."""

    parts: list[Receipt]
    reused: int  # parts that an earlier run had finished
    largest_errors: list[float]  # by column of the tokenizer, as measured while encoding
    skipped: list[Skipped]

    @property
    def chunks(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def tokens_per_chunk(self) -> float:
        return sum(part.tokens for part in self.parts) / max(1, self.chunks)


def encode_datasets(
    wheres: Wheres,
    tokenizer: Tokenizer,
    output: Where,
    executor: Executor,
    *,
    selection: Selection | None = None,
    stride: int = 1,
    file_format: str = "parquet",
    part_rows: int | None = None,
    overwrite: bool = False,
    observe: Observer = ignore,
) -> FolderResult:
    """Encodes a chunk at every `stride`-th frame. Run again, it does only the unfinished parts."""
    if file_format not in FILE_FORMATS:
        raise MotionPieceError(f"the format must be one of {FILE_FORMATS}, not {file_format!r}")
    stride, selection = whole("stride", stride, 1), selection or Selection()
    target = Location.of(output)
    datasets = inputs.open_for(tokenizer, wheres, selection)
    _refuse_inside(target, datasets)
    used = {dataset.name: columns_of(tokenizer, dataset) for dataset in datasets}
    frames = _part_frames(datasets, tokenizer, stride, part_rows)
    segments = inputs.plan_segments(datasets, frames)
    folder = OutputFolder(
        target,
        {
            "command": "encode",
            "tokenizer": tokenizer.fingerprint,
            "dataset": {
                dataset.name: {**identify(dataset), "tokenizer_columns": used[dataset.name]}
                for dataset in datasets
            },
            "order": [dataset.name for dataset in datasets],
            "--stride": stride,
            "--format": file_format,
            "--part-rows": part_rows,
            "parts": len(segments),
        },
    )

    def skipped(parts: Sequence[Receipt]) -> list[Skipped]:
        on_opening = [item for dataset in datasets for item in dataset.skipped]
        return on_opening + [item for part in parts for item in part.skipped]

    def notes(parts: Sequence[Receipt]) -> dict[str, Any]:
        return {
            "horizon": tokenizer.horizon,
            "rows": sum(part.rows for part in parts),
            "inputs": {dataset.name: dataset.location for dataset in datasets},
            "skipped": list(map(asdict, skipped(parts))),
        }

    parts = folder.fill(
        partial(encode_part, tokenizer, used, stride),
        segments,
        executor,
        label=lambda segment: files_of([segment]),
        notes=notes,
        reusable=lambda part: selection.skip_bad or not part.skipped,
        overwrite=overwrite,
        observe=observe,
    ).parts
    return FolderResult(
        parts, folder.reused, largest_errors(tokenizer, used, parts), skipped(parts)
    )


def encode_part(
    tokenizer: Tokenizer,
    robots: Mapping[str, tuple[int, ...]],
    stride: int,
    file: Location,
    segment: Segment,
) -> Receipt:
    """Encodes a segment into `file`, and checks every chunk by decoding it.

    `robots` gives, for each dataset, the tokenizer's column for each of the dataset's columns.
    """
    episodes, used = segment.read(), robots[segment.dataset]
    errors = np.zeros(len(used))
    blocks = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, int))
    ]
    for first, valid, chunks, tokens, offsets in inputs.encoded_blocks(
        tokenizer, episodes, used, stride
    ):
        errors = np.maximum(errors, tokenizer.largest_errors(chunks, tokens, offsets, columns=used))
        blocks.append((first, valid, tokens, np.diff(offsets)))
    if not (errors <= tokenizer.tolerance[list(used)]).all():
        raise AssertionError(f"a chunk of {files_of([segment])} decodes outside its tolerance")

    first, valid, tokens, lengths = map(np.concatenate, zip(*blocks, strict=True))
    columns = [
        pa.repeat(segment.dataset, len(first)),
        np.repeat(episodes.episode_index, np.diff(episodes.starts))[first],
        episodes.frame_index[first],
        valid.astype(np.int32),
        pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), tokens),
    ]
    if tokenizer.fps is not None:
        within = episodes.frame_offset
        columns.append(np.zeros(len(first)) if within is None else within[first])
    size, crc32 = write_table(file, pa.table(columns, schema=schema_of(tokenizer)))
    return Receipt(
        file.name,
        segment.dataset,
        size,
        crc32,
        len(first),
        len(tokens),
        int(lengths.max(initial=0)),
        errors.tolist(),
        list(episodes.skipped),
    )


def schema_of(tokenizer: Tokenizer) -> Any:
    return SCHEMA if tokenizer.fps is None else SCHEMA_AT_RATE


def largest_errors(
    tokenizer: Tokenizer, robots: Mapping[str, Sequence[int]], parts: Sequence[Receipt]
) -> list[float]:
    """The largest error over all parts, for each column of the tokenizer."""
    errors = [0.0] * tokenizer.action_dim
    for part in parts:
        for column, error in zip(robots.get(part.dataset, ()), part.largest_errors, strict=False):
            errors[column] = max(errors[column], error)
    return errors


def _part_frames(
    datasets: Sequence[Dataset], tokenizer: Tokenizer, stride: int, part_rows: int | None
) -> int:
    """The most frames in a part. Workers have no say, so any cluster can resume a folder."""
    if part_rows is not None:
        return whole("part_rows", part_rows, 1, MAX_PART_ROWS)  # a frame starts at most one chunk
    even = sum(int(dataset.lengths.sum()) for dataset in datasets) // _WANTED_PARTS + 1
    widest = max(len(dataset.columns) for dataset in datasets)
    fitting = stride * _MOST_VALUES // (tokenizer.horizon * widest)
    return min(_MOST_FRAMES, max(_FEWEST_FRAMES, even), fitting)


def _refuse_inside(target: Location, datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        data = f"{(Location.of(dataset.location) / 'data').resolved()}/"
        if dataset.layout.startswith("LeRobot") and f"{target.resolved()}/".startswith(data):
            raise StorageError(f"files in {data} would stop LeRobot loading it; write beside it")
