"""The body of `Tokenizer.fit`. It imports what reads files only if it is given some."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from motionpiece import outputs
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.execution import Executor, InProcess, open_executor
from motionpiece.fit.checkpoint import remove_checkpoint
from motionpiece.fit.job import run_fit
from motionpiece.fit.options import FitRequest
from motionpiece.fit.planning import plan_fit
from motionpiece.sources.arrays import scan_arrays
from motionpiece.sources.scanned import Scanned
from motionpiece.sources.source import address_for, is_dataset, listed, positive
from motionpiece.tokenizer.model import Model

_ABOUT_THE_RUN = ("address", "checkpoint", "overwrite", "memory_gb")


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
    stacked = isinstance(given, np.ndarray) and given.ndim == 3  # episodes of one length
    items = [] if stacked else listed(given)
    address, checkpoint, overwrite, gigabytes = map(options.get, _ABOUT_THE_RUN)
    memory = None if gigabytes is None else positive(gigabytes, "memory_gb") * 1e9
    guard = outputs.Guard(datasets=items, overwrite=bool(overwrite))
    progress = guard.file(checkpoint, outputs.CHECKPOINT) if checkpoint else None
    in_memory = not any(map(is_dataset, items))
    for name in options.keys() - {*_ABOUT_THE_RUN} if in_memory else ():
        raise TypeError(f"fit() got an unexpected keyword argument {name!r} for arrays")
    if columns is not None and not in_memory:
        raise MotionPieceError("a dataset names its own columns; choose some with column=")
    if states is not None and not in_memory:
        raise MotionPieceError("a dataset holds its own states; name them with relative_to=")

    # Arrays are already here, so RAY_ADDRESS alone does not send them to a cluster.
    place: AbstractContextManager[Executor] = (
        nullcontext(InProcess(threads))
        if in_memory and not address
        else open_executor(address_for(items, address), threads)
    )
    with place as executor:
        datasets = (
            scan_arrays(given if stacked else items, columns, states, weights)
            if in_memory
            else _scan_files(items, executor, {**options, "weights": weights})
        )
        run = run_fit(
            plan_fit(datasets, request),
            executor,
            shards=shards,
            checkpoint=progress,
            overwrite=bool(overwrite),
            memory=memory,
        )
    if progress:
        remove_checkpoint(progress)
    return run.fitted.model


def _scan_files(given: Any, executor: Executor, options: Mapping[str, Any]) -> Sequence[Scanned]:
    from motionpiece.datasets import Selection, scan

    datasets = scan(given, executor, Selection.of(options, *_ABOUT_THE_RUN))
    if skipped := [
        one for dataset in datasets for one in (*dataset.skipped, *dataset.bad_episodes)
    ]:
        first = f"{skipped[0].file}: {skipped[0].reason}"
        message = f"{len(skipped):,} left out as bad; the first: {first}"
        warnings.warn(message, MotionPieceWarning, stacklevel=4)
    return datasets
