"""From datasets to the chunks and tokens of a tokenizer."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Dataset, Episodes, Segment, Selection
from motionpiece.datasets.for_jobs import Wheres, open_and_warn, recording_of
from motionpiece.errors import DatasetError, MotionPieceError, MotionPieceWarning, OutOfReachError
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.tokenizer.tokenizer import Tokenizer


def open_for(tokenizer: Tokenizer, wheres: Wheres, selection: Selection) -> list[Dataset]:
    """Opens datasets to be encoded, and refuses those whose columns cannot be matched."""
    relative = any(column.relative for column in tokenizer.columns)
    selection = replace(selection, state=selection.state or tokenizer.state_columns)
    if relative and not selection.state:
        raise DatasetError("the tokenizer is relative to a state; name it with --relative-to")
    if selection.state and not relative:
        raise DatasetError("the tokenizer was not fitted with --relative-to")
    datasets = open_and_warn(wheres, selection)
    for dataset in datasets:
        names = [tokenizer.column_names[index] for index in columns_of(tokenizer, dataset)]
        if len(names) == tokenizer.action_dim and tuple(names) != dataset.columns:
            message = (
                f"{dataset.name}: {dataset.columns[0]} to {dataset.columns[-1]} are matched by "
                f"position to the tokenizer's {names[0]} to {names[-1]}; check --column"
            )
            warnings.warn(message, MotionPieceWarning, stacklevel=2)
    return datasets


def columns_of(tokenizer: Tokenizer, dataset: Dataset) -> tuple[int, ...]:
    """For each of the dataset's columns, the number of the tokenizer's column that encodes it."""
    try:
        return tokenizer.match_columns(dataset.columns, dataset.named)
    except MotionPieceError as error:
        raise DatasetError(f"{dataset.name}: {error}") from None


def plan_segments(datasets: Sequence[Dataset], max_frames: int) -> list[Segment]:
    return [segment for dataset in datasets for segment in dataset.segments(max_frames)]


class EncodedBlock(NamedTuple):
    """A batch of chunks with their tokens. Chunk `i` has `tokens[offsets[i]:offsets[i + 1]]`."""

    first: Indices  # each chunk's first row in the episodes
    valid: Indices  # each chunk's frames that lie within its episode; the rest are padding
    chunks: Floats
    tokens: NDArray[np.int32]
    offsets: Indices


def encoded_blocks(
    tokenizer: Tokenizer, episodes: Episodes, used: tuple[int, ...], stride: int
) -> Iterator[EncodedBlock]:
    for first, valid, chunks in tokenizer.windowing(stride).blocks(recording_of(episodes, used)):
        try:
            tokens, offsets = tokenizer.encode_flat(chunks, columns=used)
        except OutOfReachError as error:
            row = int(first[error.chunk] + min(error.frame, valid[error.chunk] - 1))
            raise DatasetError(f"{episodes.locate(row)}: {error.problem}") from None
        yield EncodedBlock(first, valid, chunks, tokens, offsets)
