"""The fit command as a call: datasets in, a tokenizer's file out."""

from __future__ import annotations

import hashlib
import os
import posixpath
import secrets
import time
import uuid
import warnings
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from motionpiece import outputs
from motionpiece.datasets import Selection, Skipped, scan
from motionpiece.errors import FormatError, MotionPieceWarning, StorageError
from motionpiece.execution import Executor, open_executor
from motionpiece.fit.checkpoint import remove_checkpoint
from motionpiece.fit.job import FitRun, run_fit
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.fit.planning import plan_fit
from motionpiece.progress import Observer, ignore
from motionpiece.sources.source import address_for, listed
from motionpiece.storage import Location
from motionpiece.tokenizer import vocabularies
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

__all__ = ["FitRequest", "FitResult", "fit_datasets"]

_CLAIM = ".claim"
_SECONDS_FOR_A_RIVAL = 10


@dataclass(frozen=True)
class FitResult(FitRun):
    tokenizer: Tokenizer
    skipped: list[Skipped]


def fit_datasets(
    wheres: Any,
    output: Where,
    request: FitRequest,
    executor: Executor | None = None,
    *,
    address: str | None = None,
    threads: int = 1,
    selection: Selection | None = None,
    shards: int | None = None,
    checkpoint: Where | None = None,
    overwrite: bool = False,
    memory: float | None = None,
    observe: Observer = ignore,
) -> FitResult:
    """Fits and saves a tokenizer. Run again after an interruption, it continues.

    It runs on the `executor`, or else at the `address`. A different tokenizer at `output` is never
    lost: without `overwrite` it stays there and the call raises, and with it, it moves aside.
    """
    given = listed(wheres)
    guard = outputs.Guard(datasets=given, files=[_extended_file(request)], overwrite=overwrite)
    target = guard.file(output, outputs.TOKENIZER)
    beside = target.with_name(f"{target.name}.checkpoint")
    progress = guard.file(checkpoint or beside, outputs.CHECKPOINT)
    place = (
        nullcontext(executor) if executor else open_executor(address_for(given, address), threads)
    )
    with place as workers:
        datasets = scan(given, workers, selection)
        planned = plan_fit(datasets, request)
        if not overwrite and (old := _tokenizer_at(target)) and _must_differ(old, planned.plan):
            raise StorageError(f"{_taken(target)}; write elsewhere, or pass --overwrite")
        run = run_fit(
            planned,
            workers,
            shards=shards,
            checkpoint=progress,
            overwrite=overwrite,
            memory=memory,
            observe=observe,
        )
    written = _save(run.fitted.model, target, overwrite)
    remove_checkpoint(progress)
    if written != target:
        raise StorageError(
            f"{_taken(target)}, so the new one was written to {written}; to replace the old one, "
            "rename that file"
        )
    skipped = [one for dataset in datasets for one in (*dataset.skipped, *dataset.bad_episodes)]
    return FitResult(**vars(run), tokenizer=Tokenizer(run.fitted.model), skipped=skipped)


def _extended_file(request: FitRequest) -> Where | None:
    """Returns the path of the tokenizer that this fit extends, or None."""
    given = request.vocabulary
    is_file = isinstance(given, (str, os.PathLike, Location)) and given not in vocabularies.FILES
    return given if is_file else None


def _taken(target: Location) -> str:
    return f"{target} holds a different tokenizer, on which a trained policy may depend"


def _tokenizer_at(file: Location) -> Model | None:
    with suppress(FormatError):
        return Model.load(file) if file.exists() else None
    return None


def _must_differ(old: Model, plan: FitPlan) -> bool:
    """Tells whether the options alone show that the fit will not give that tokenizer again."""
    wanted = plan.version, plan.horizon, plan.names.names, plan.request.fps
    if (old.version, old.horizon, old.names.names, old.fps) != wanted:
        return True
    return old.codec.vocab_size > plan.request.vocab_size or any(
        not (rule.percent or plan.request.max_tokens) and rule.tolerance != column.tolerance
        for rule, column in zip(plan.rules, old.columns, strict=True)
    )


def _save(model: Model, target: Location, overwrite: bool) -> Location:
    """Writes the tokenizer to the target or, if another has it, beside it. Returns where.

    Object stores cannot create a file only if it is absent. So a fit first leaves a claim and then
    looks for those of others, and of two that race at least one sees the other's.
    """
    data = model.to_bytes()
    _claim(claim := target.with_name(f".{target.name}.{uuid.uuid4().hex}{_CLAIM}"), target)
    try:
        there = target.read_bytes() if outputs.TOKENIZER.is_at(target) else data
        if there != data and overwrite:
            (kept := _beside(target, there)).write_bytes(there)
            message = f"the tokenizer that was at {target} is now at {kept}"
            warnings.warn(message, MotionPieceWarning, stacklevel=3)
        written = target if overwrite or there == data else _beside(target, data)
        written.write_bytes(data)
        return written
    finally:
        claim.delete()


def _claim(claim: Location, target: Location) -> None:
    """Returns once this is the only claim on the target."""
    first_seen: dict[str, float] = {}
    while True:
        claim.write_bytes(b"\n")
        names = [entry.name for entry in target.parent.list() if entry.name != claim.name]
        rivals = [n for n in names if n.startswith(f".{target.name}.") and n.endswith(_CLAIM)]
        if not rivals:
            return
        claim.delete()
        for rival in rivals:  # A save takes moments, so a claim that stays is of a killed fit.
            if (
                time.monotonic()
                > first_seen.setdefault(rival, time.monotonic()) + _SECONDS_FOR_A_RIVAL
            ):
                target.with_name(rival).delete()
        time.sleep(secrets.randbelow(200) / 1000)


def _beside(target: Location, data: bytes) -> Location:
    stem, suffix = posixpath.splitext(target.name)
    return target.with_name(f"{stem}.{hashlib.sha256(data).hexdigest()[:8]}{suffix}")
