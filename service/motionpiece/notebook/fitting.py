"""The body of `Tokenizer.fit`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.fit.from_arrays import EpisodeList
from motionpiece.fit.options import FitRequest
from motionpiece.sources.source import is_dataset, listed
from motionpiece.tokenizer.model import Model


def fit_on(
    given: Any,
    request: FitRequest,
    shards: int | None,
    threads: int,
    options: Mapping[str, Any],
    *,
    columns: Any,
    states: Any,
    weights: Any,
) -> Model:
    items = listed(given)
    if any(map(is_dataset, items)):
        if columns is not None:
            raise MotionPieceError("a dataset names its own columns; choose some with column=")
        if states is not None:
            raise MotionPieceError("a dataset holds its own states; name them with relative_to=")
        return _on_datasets(items, request, shards, threads, {**options, "weights": weights})
    for name in options:
        raise TypeError(f"fit() got an unexpected keyword argument {name!r} for arrays")
    if request.fps is not None:
        raise MotionPieceError("fps resamples datasets, and arrays have no rate")
    episodes = EpisodeList(items, columns, states, weights)
    return episodes.fit(episodes.plan(request), shards or 1, threads).model


def _on_datasets(
    datasets: Sequence[Any],
    request: FitRequest,
    shards: int | None,
    threads: int,
    options: Mapping[str, Any],
) -> Model:
    from motionpiece.fit.from_datasets import fit_datasets
    from motionpiece.notebook.staging import staged
    from motionpiece.sources.source import positive

    memory = options.get("memory_gb")
    with staged(datasets, options, threads) as job:
        result = fit_datasets(
            job.wheres,
            job.scratch / "fitted" / "tokenizer.json",
            request,
            job.executor,
            selection=job.selection,
            shards=shards,
            checkpoint=options.get("checkpoint"),
            overwrite=bool(options.get("overwrite")),
            memory=None if memory is None else positive(memory, "memory_gb") * 1e9,
        )
    if result.skipped:
        first = result.skipped[0]
        message = (
            f"{len(result.skipped):,} left out as bad; the first: {first.file}: {first.reason}"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=4)
    return result.fitted.model
