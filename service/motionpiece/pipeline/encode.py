"""The encode job: datasets in, a folder with one row of tokens per chunk out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece.cells.arguments import whole
from motionpiece.datasets import Dataset, Segment, Selection, Skipped
from motionpiece.datasets.for_jobs import Wheres, without_value_hashes
from motionpiece.documents import Document
from motionpiece.execution import Executor
from motionpiece.outputs import Guard
from motionpiece.pipeline import inputs
from motionpiece.pipeline.folder import PartFile, Work, fill
from motionpiece.pipeline.parts import Receipt, checked_format
from motionpiece.pipeline.rows import Rows
from motionpiece.progress import Observer, ignore
from motionpiece.sources.scanned import files_of
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

MAX_PART_ROWS = 500_000
_MOST_FRAMES, _FEWEST_FRAMES, _WANTED_PARTS = 250_000, 20_000, 64
_MOST_VALUES = 2**25  # `decode` holds all of a part's action values in memory, so they are limited
WITH_SOURCE = "source columns"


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
    checked_format(file_format)
    stride, selection, wheres = whole("stride", stride, 1), selection or Selection(), list(wheres)
    target = Guard(datasets=wheres).folder(output)
    datasets = inputs.open_for(tokenizer, wheres, selection)
    with_source = not all(dataset.ids_are_stored for dataset in datasets)
    rows = {dataset.name: Rows.of(dataset, tokenizer, stride, with_source) for dataset in datasets}
    segments = plan_parts(datasets, tokenizer, stride, part_rows)
    job = {
        "command": "encode",
        "tokenizer": tokenizer.fingerprint,
        "dataset": {
            dataset.name: {**dataset.identity(), "tokenizer_columns": rows[dataset.name].used}
            for dataset in datasets
        },
        "order": [dataset.name for dataset in datasets],
        "--stride": stride,
        "--format": file_format,
        "--part-rows": part_rows,
        "parts": len(segments),
        **({WITH_SOURCE: True} if with_source else {}),
    }

    def skipped(parts: Sequence[Receipt]) -> list[Skipped]:
        on_opening = [item for dataset in datasets for item in dataset.skipped]
        return on_opening + [item for part in parts for item in part.skipped]

    def notes(parts: Sequence[Receipt]) -> Document:
        return {
            "inputs": {dataset.name: dataset.location for dataset in datasets},
            "skipped": list(map(asdict, skipped(parts))),
        }

    work = Work(
        job,
        tokenizer,
        segments,
        partial(encode_part, tokenizer, rows),
        partial(_fits, rows),
        lambda segment: files_of([segment]),
        notes,
        _as_first_recorded(job),
    )
    parts, reused = fill(target, work, executor, overwrite, observe)
    used = {name: own.used for name, own in rows.items()}
    return FolderResult(parts, reused, largest_errors(tokenizer, used, parts), skipped(parts))


def encode_part(
    tokenizer: Tokenizer, rows_of: Mapping[str, Rows], file: PartFile, segment: Segment
) -> Receipt:
    """Encodes a segment into `file`, and checks every chunk by decoding it."""
    episodes, rows = segment.read(), rows_of[segment.dataset]
    used, errors = rows.used, np.zeros(len(rows.used))
    blocks = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, int))
    ]
    for first, valid, chunks, tokens, offsets in inputs.encoded_blocks(
        tokenizer, episodes, used, rows.stride
    ):
        errors = np.maximum(errors, tokenizer.largest_errors(chunks, tokens, offsets, columns=used))
        blocks.append((first, valid, tokens, np.diff(offsets)))
    if not (errors <= tokenizer.tolerance[list(used)]).all():
        raise AssertionError(f"a chunk of {files_of([segment])} decodes outside its tolerance")

    first, valid, tokens, lengths = map(np.concatenate, zip(*blocks, strict=True))
    lists = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), tokens)
    columns = {**rows.keys(segment, episodes, first, valid), "tokens": lists}
    size, crc32 = file.write(pa.table(columns, schema=rows.schema))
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


def _fits(rows_of: Mapping[str, Rows], segment: Segment, receipt: Receipt, table: Any) -> bool:
    return rows_of[segment.dataset].are_of(segment, receipt, table)


def _as_first_recorded(job: Document) -> Document:
    """Release 0.1 wrote no source columns."""
    return without_value_hashes({key: job[key] for key in job if key != WITH_SOURCE})


def largest_errors(
    tokenizer: Tokenizer, robots: Mapping[str, Sequence[int]], parts: Sequence[Receipt]
) -> list[float]:
    """The largest error over all parts, for each column of the tokenizer."""
    errors = [0.0] * tokenizer.action_dim
    for part in parts:
        for column, error in zip(robots.get(part.dataset, ()), part.largest_errors, strict=False):
            errors[column] = max(errors[column], error)
    return errors


def plan_parts(
    datasets: Sequence[Dataset], tokenizer: Tokenizer, stride: int, part_rows: int | None
) -> list[Segment]:
    frames = _part_frames(datasets, tokenizer, stride, part_rows)
    return [segment for dataset in datasets for segment in dataset.segments(frames)]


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
