"""From datasets to the chunks and tokens of a tokenizer."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Dataset, Episodes, Selection, scan
from motionpiece.datasets.scanning import with_profiles
from motionpiece.errors import DatasetError, MotionPieceWarning, OutOfReachError
from motionpiece.execution import Executor
from motionpiece.quantize.arrays import Floats, Indices, Used
from motionpiece.sources.robots import columns_of, with_robot
from motionpiece.sources.scanned import warn_of_rates
from motionpiece.tokenizer.tokenizer import Tokenizer


def open_for(
    tokenizer: Tokenizer,
    given: Any,
    selection: Selection | None,
    executor: Executor | None = None,
    **options: Any,
) -> list[Dataset]:
    """Scans datasets to be encoded at the tokenizer's rate. Refuses those that do not fit it."""
    options = {"profile": False, "state": tokenizer.state_columns, **options}
    datasets = scan(given, executor, selection, **options)
    if tokenizer.fps:  # Resampling must know which columns are discrete.
        others = [d for d in datasets if d.fps != tokenizer.fps and d.scanned is None]
        profiled = {dataset.name: dataset for dataset in with_profiles(others, executor)}
        datasets = [profiled.get(dataset.name, dataset) for dataset in datasets]
    for asked in {dataset.source.listed.fps for dataset in datasets} - {None, tokenizer.fps}:
        fitted = "without --fps" if tokenizer.fps is None else f"at {tokenizer.fps:g} Hz"
        raise DatasetError(
            f"the mixture file asks for {asked:g} Hz, and the tokenizer was fitted {fitted}"
        )
    if tokenizer.fps is None:
        warn_of_rates(datasets)
    return [_matched(tokenizer, with_robot(tokenizer, dataset)) for dataset in datasets]


def _matched(tokenizer: Tokenizer, dataset: Dataset) -> Dataset:
    used = columns_of(tokenizer, dataset)
    if not dataset.source.relative_to and any(tokenizer.columns[index].relative for index in used):
        raise DatasetError("the tokenizer is relative to a state; name it with --relative-to")
    if dataset.source.relative_to and not any(column.relative for column in tokenizer.columns):
        raise DatasetError("the tokenizer was not fitted with --relative-to")
    names = [tokenizer.column_names[index] for index in used]
    if (dataset.robot or len(names) == tokenizer.action_dim) and tuple(names) != dataset.columns:
        message = (
            f"{dataset.name}: {dataset.columns[0]} to {dataset.columns[-1]} are matched by "
            f"position to the tokenizer's {names[0]} to {names[-1]}; check --column"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)
    if tokenizer.fps is None:
        return dataset
    return dataset.at_rate(tokenizer.fps, tokenizer.windowing(), used)


class EncodedBlock(NamedTuple):
    """A batch of chunks with their tokens. Chunk `i` has `tokens[offsets[i]:offsets[i + 1]]`."""

    first: Indices  # each chunk's first row in the episodes
    valid: Indices  # each chunk's frames that lie within its episode; the rest are padding
    chunks: Floats
    tokens: NDArray[np.int32]
    offsets: Indices


def encoded_block(
    tokenizer: Tokenizer,
    episodes: Episodes,
    used: Used,
    first: Indices,
    valid: Indices,
    chunks: Floats,
) -> EncodedBlock:
    try:
        tokens, offsets = tokenizer.encode_flat(chunks, columns=used)
    except OutOfReachError as error:
        row = int(first[error.chunk] + min(error.frame, valid[error.chunk] - 1))
        raise DatasetError(f"{episodes.locate(row)}: {error.problem}") from None
    return EncodedBlock(first, valid, chunks, tokens, offsets)
