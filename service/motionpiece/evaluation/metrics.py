"""Computes the reported results from a tally."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Dataset
from motionpiece.evaluation.results import (
    BeyondReach,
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
    histogram, chunks = sorted(tally.lengths.items()), tally.lengths.total()
    running = np.cumsum([count for _, count in histogram])

    def percentile(percent: int) -> int:
        return histogram[int(np.searchsorted(100 * running, percent * chunks))][0]

    over = None if budget is None else sum(n for length, n in histogram if length > budget) / chunks
    mean = sum(length * count for length, count in histogram) / chunks
    return Lengths(mean, percentile(50), percentile(99), histogram[-1][0], histogram, over)


def dataset_result(
    tokenizer: Tokenizer,
    tally: Tally,
    dataset: Dataset,
    costs: NDArray[np.float64],
    budget: int | None,
) -> DatasetResult:
    """From the dataset's own tally, and its tokens by column."""
    chunks = tally.lengths.total()
    own = lengths(tally, budget) if chunks else Lengths(0.0, 0, 0, 0, [], None)
    return DatasetResult(
        name=dataset.name,
        fps=dataset.fps,
        columns=len(dataset.columns),
        episodes=tally.episodes,
        frames=tally.frames,
        chunks=chunks,
        mean_tokens=own.mean,
        longest=own.longest,
        robot=dataset.robot,
        p99_tokens=own.p99,
        share_over_budget=own.share_over_budget,
        largest_error_in_tolerances=largest_in_tolerances(tokenizer, tally),
        rms_error_in_tolerances=rms_in_tolerances(tally),
        ids_used=int(np.count_nonzero(tally.token_counts)),
        by_column=column_results(tokenizer, tally, costs / max(chunks, 1)),
        beyond_reach=beyond_reach(tokenizer, tally),
        outside_envelope=tally.outside_envelope,
    )


def beyond_reach(tokenizer: Tokenizer, tally: Tally) -> BeyondReach | None:
    if tally.first_far is None:
        return None
    names = tokenizer.column_names
    columns = {names[index]: count for index, count in sorted(tally.far_by_column.items())}
    first = f"{tally.first_far.place}, column {names[tally.first_far.column]}"
    return BeyondReach(tally.far_chunks, tally.unencodable, columns, first)


def largest_in_tolerances(tokenizer: Tokenizer, tally: Tally) -> float:
    return float((tally.largest_error / tokenizer.tolerance).max())


def rms_in_tolerances(tally: Tally) -> float:
    return math.sqrt(tally.squares.total() / (SQUARES_SCALE * max(tally.values.total(), 1)))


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
        held_share=sum(trial.held for trial in trials) / len(trials),
        within_tolerance_share=float((errors <= 1).mean()),
        median_error=percentiles[50],
        p90_error=percentiles[90],
        largest_error=percentiles[100],
        percentiles=percentiles,
    )
