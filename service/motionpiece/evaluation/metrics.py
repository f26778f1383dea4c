"""Computes the reported results from a tally."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Dataset
from motionpiece.evaluation.results import (
    ColumnResult,
    DatasetResult,
    Lengths,
    VocabularyUse,
    WrongToken,
)
from motionpiece.evaluation.tally import SQUARES_SCALE, Tally, WrongTokenTrial
from motionpiece.tokenizer.tokenizer import Tokenizer

_COVERAGE_POINTS = 64


def lengths(tally: Tally, budget: int | None) -> Lengths:
    merged: Counter[int] = Counter()
    for (_, length), count in tally.lengths.items():
        merged[length] += count
    histogram, chunks = sorted(merged.items()), merged.total()
    running = np.cumsum([count for _, count in histogram])

    def percentile(percent: int) -> int:
        return histogram[int(np.searchsorted(100 * running, percent * chunks))][0]

    over = None if budget is None else sum(n for length, n in histogram if length > budget) / chunks
    mean = sum(length * count for length, count in histogram) / chunks
    return Lengths(mean, percentile(50), percentile(99), histogram[-1][0], histogram, over)


def dataset_result(tally: Tally, dataset: Dataset) -> DatasetResult:
    counts = {length: n for (name, length), n in tally.lengths.items() if name == dataset.name}
    chunks = sum(counts.values())
    return DatasetResult(
        name=dataset.name,
        fps=dataset.fps,
        columns=len(dataset.columns),
        episodes=tally.episodes[dataset.name],
        frames=tally.frames[dataset.name],
        chunks=chunks,
        mean_tokens=sum(length * count for length, count in counts.items()) / max(chunks, 1),
        longest=max(counts, default=0),
    )


def rms_in_tolerances(tally: Tally) -> float:
    return math.sqrt(tally.squares.total() / (SQUARES_SCALE * tally.values.total()))


def tokens_by_column(tokenizer: Tokenizer, token_counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """How many of the tokens each column costs.

    A token is made of atoms, each of which sets or changes one column, and its count is divided
    equally among them. The extra, last entry counts the tokens that only end frames.
    """
    slots = [column.slot_count for column in tokenizer.columns]
    column_of_slot = np.repeat(np.arange(len(slots)), slots).tolist()
    totals = np.zeros(len(slots) + 1)
    for token in np.flatnonzero(token_counts).tolist():
        atoms = tokenizer.codec.spell(token)
        owners = [column_of_slot[slot] for _, slot, _ in atoms if slot < len(column_of_slot)]
        np.add.at(totals, owners or [len(slots)], token_counts[token] / max(len(owners), 1))
    return totals


def column_results(
    tokenizer: Tokenizer, tally: Tally, tokens_per_chunk: NDArray[np.float64]
) -> list[ColumnResult]:
    results = []
    for index in sorted(tally.values):
        column = tokenizer.columns[index]
        mean_square = tally.squares[index] / (SQUARES_SCALE * tally.values[index])
        results.append(
            ColumnResult(
                name=column.name,
                scheme=column.scheme,
                kinds=column.labels,
                tolerance=column.tolerance,
                largest_error=float(tally.largest_error[index]),
                rms_error=math.sqrt(mean_square) * column.tolerance,
                tokens_per_chunk=float(tokens_per_chunk[index]),
            )
        )
    return results


def vocabulary_use(token_counts: NDArray[np.int64]) -> VocabularyUse:
    counts = np.sort(token_counts[token_counts > 0])[::-1]
    if not len(counts):
        return VocabularyUse(len(token_counts), 0, 0.0, [], 0)
    shares, covered = counts / counts.sum(), counts.cumsum() / counts.sum()
    ranks = np.unique(np.geomspace(1, len(counts), _COVERAGE_POINTS).round().astype(int))
    return VocabularyUse(
        size=len(token_counts),
        used=len(counts),
        entropy_bits=float((shares * np.log2(1 / shares)).sum()),
        coverage=[(rank, float(covered[rank - 1])) for rank in ranks.tolist()],
        ids_for_90_percent=int(np.searchsorted(covered, 0.9)) + 1,
    )


def wrong_token(trials: Sequence[WrongTokenTrial]) -> WrongToken | None:
    if not trials:
        return None
    errors = np.array([trial.largest_error for trial in trials])
    percentiles = np.percentile(errors, np.arange(101), method="inverted_cdf").tolist()
    return WrongToken(
        trials=len(trials),
        rejected_share=sum(trial.rejected for trial in trials) / len(trials),
        within_tolerance_share=float((errors <= 1).mean()),
        median_error=percentiles[50],
        p90_error=percentiles[90],
        largest_error=percentiles[100],
        percentiles=percentiles,
    )
