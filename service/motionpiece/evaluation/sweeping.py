"""Tokens against error over a range of tolerances, beside FAST on the same chunks."""

from __future__ import annotations

import importlib.util
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from motionpiece.datasets import Selection, Skipped, scan
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.evaluation import fast
from motionpiece.evaluation.costs import shares_atoms, tokens_alone, tokens_by_column
from motionpiece.evaluation.sweep_sample import Chunks, Drawn, Sample
from motionpiece.evaluation.tally import Tally
from motionpiece.execution import open_executor
from motionpiece.fit.options import FitRequest
from motionpiece.fit.planning import plan_fit
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.alphabet import TooFineError
from motionpiece.quantize.arrays import Floats, Used
from motionpiece.sources.source import address_for, listed
from motionpiece.tokenizer.signals import recombined, separated
from motionpiece.tokenizer.tokenizer import Tokenizer
from motionpiece.tokenizer.vocabularies import FILES

SCALES = (0.25, 0.5, 1.0, 2.0, 4.0)
_MOST_SCALES = 32


@dataclass(frozen=True)
class Point:
    """On held-out chunks. Errors are in multiples of each column's tolerance at scale 1."""

    scale: float  # of the tolerances; for FAST, its rounding step
    tokens_per_chunk: float
    largest_error: float
    rms_error: float


@dataclass(frozen=True)
class SweepPoint(Point):
    tokens_by_column: dict[str, float]
    timing_tokens: float  # those that belong to no column
    # FAST's tokens, interpolated between its points. None where those do not reach.
    fast_at_largest_error: float | None = None
    fast_at_rms_error: float | None = None


@dataclass(frozen=True)
class Sweep:
    datasets: list[str]
    horizon: int
    basis: str
    stride: int
    training_chunks: int
    held_out_chunks: int
    tolerances: dict[str, float]  # at scale 1, in each column's units
    points: list[SweepPoint]
    fast: list[Point]
    skipped: list[Skipped]


def sweep(
    source: Any,
    request: FitRequest,
    *,
    scales: Sequence[float] = SCALES,
    with_fast: bool = True,
    selection: Selection | None = None,
    address: str | None = None,
    threads: int = 1,
    observe: Observer = ignore,
) -> Sweep:
    """Fits a sample with the request's tolerances times each scale, and measures other episodes."""
    if not 0 < len(scales) <= _MOST_SCALES or not all(1e-6 <= one <= 1e6 for one in scales):
        raise MotionPieceError(f"a sweep takes 1 to {_MOST_SCALES} scales, from 1e-6 to 1e6")
    if request.max_tokens is not None or request.vocabulary not in (None, *FILES):
        raise MotionPieceError(
            "a sweep varies the tolerances, which --max-tokens or a tokenizer to extend would fix"
        )
    if with_fast and not (with_fast := importlib.util.find_spec("tokenizers") is not None):
        message = "FAST is left out, since it needs: pip install 'motionpiece[sweep]'"
        warnings.warn(message, MotionPieceWarning, stacklevel=2)

    given, scales = listed(source), sorted(set(scales))
    with open_executor(address_for(given, address), threads) as executor:
        observe("scanning", 0, 0)
        planned = plan_fit(scan(given, executor, selection), request)
        read = partial(Sample.read, planned.plan, [Drawn.of(*one) for one in planned.inputs])
        fits: dict[float, _Fit | TooFineError] = {}
        for scale, fit in executor.map(partial(_fit, read), scales, "scale {:g}".format):
            fits[scale] = fit
            observe("fitting", len(fits), len(scales))
        finest, *others = _succeeded([(scale, fits[scale]) for scale in scales])
        points, rivals = [fit.point for fit in (finest, *others)], []
        if with_fast:
            observe("fitting FAST", 0, 0)
            task = partial(_fast_curve, read, finest.tokenizer, request.vocab_size)
            (rivals,) = executor.map(task, [points], lambda _: "FAST")
    tokenizer = finest.tokenizer
    unit = tokenizer.tolerance / finest.point.scale
    return Sweep(
        datasets=[dataset.name for dataset in planned.datasets],
        horizon=tokenizer.horizon,
        basis=tokenizer.basis,
        stride=finest.stride,
        training_chunks=finest.training_chunks,
        held_out_chunks=finest.held_out_chunks,
        tolerances=dict(zip(tokenizer.column_names, unit.tolist(), strict=True)),
        points=[_beside(point, rivals) for point in points],
        fast=rivals,
        skipped=[one for dataset in planned.datasets for one in dataset.skipped] + finest.skipped,
    )


class _Fit(NamedTuple):
    tokenizer: Tokenizer
    point: SweepPoint
    stride: int
    training_chunks: int
    held_out_chunks: int
    skipped: list[Skipped]


def _fit(read: Callable[[], Sample], scale: float) -> tuple[float, _Fit | TooFineError]:
    """Runs on a worker, which reads the sample for itself."""
    sample = read()
    try:
        tokenizer = sample.fit(scale)
    except TooFineError as error:
        return scale, error
    held, plan = (
        _Held(sample.chunks(sample.held_out), tokenizer, tokenizer.tolerance / scale),
        sample.plan,
    )
    counts = (
        plan.windowing.count([len(one.actions) for one in sample.training]),
        _count(held.chunks),
    )
    return scale, _Fit(tokenizer, held.measure(scale), plan.request.stride, *counts, sample.skipped)


def _succeeded(fits: Sequence[tuple[float, _Fit | TooFineError]]) -> list[_Fit]:
    if isinstance(coarsest := fits[-1][1], TooFineError):
        raise coarsest
    for scale, fit in fits:
        if isinstance(fit, TooFineError):
            warnings.warn(f"scale {scale:g} is left out: {fit}", MotionPieceWarning, stacklevel=3)
    return [fit for _, fit in fits if isinstance(fit, _Fit)]


def _fast_curve(
    read: Callable[[], Sample], finest: Tokenizer, vocab_size: int, ours: Sequence[Point]
) -> list[Point]:
    sample = read()
    held = _Held(sample.chunks(sample.held_out), finest, finest.tolerance / ours[0].scale)
    return _Fast(sample.chunks(sample.training), held).curve(ours, vocab_size)


def _count(chunks: Chunks) -> int:
    return sum(map(len, chunks.values()))


@dataclass(frozen=True)
class _Held:
    chunks: Chunks
    judge: Tokenizer  # It says how each column's error is taken.
    unit: Floats  # each column's tolerance at scale 1

    def errors(self, decoded: Mapping[Used, Floats]) -> tuple[float, float]:
        """The largest, and the root mean square."""
        errors = np.concatenate(
            [
                (self.judge.error(own, decoded[used], columns=used) / self.unit.take(used)).ravel()
                for used, own in self.chunks.items()
            ]
        )
        return float(errors.max()), math.sqrt(np.square(errors).mean())

    def measure(self, scale: float) -> SweepPoint:
        tokenizer = self.judge
        decoded, spent = {}, np.zeros(tokenizer.action_dim + 1)
        for used, own in self.chunks.items():
            tokens, offsets = tokenizer.encode_flat(own, columns=used)
            decoded[used] = tokenizer.decode_flat(tokens, offsets, columns=used)
            tally = Tally.empty(tokenizer.vocab_size, tokenizer.action_dim)
            tally.token_counts += np.bincount(tokens, minlength=tokenizer.vocab_size)
            if shares_atoms(tokenizer):
                tally.tokens_alone = tokens_alone(tokenizer, used, own)
            spent += tokens_by_column(tokenizer, tally, used) / _count(self.chunks)
        *columns, timing = spent.tolist()
        by_column = dict(zip(tokenizer.column_names, columns, strict=True))
        return SweepPoint(scale, float(spent.sum()), *self.errors(decoded), by_column, timing)


class _Fast:
    """It gets each column centred and in units of its tolerance, and a rotation as a vector.

    With tolerances that are a share of the range, that is its usual scaling by quantiles.
    """

    def __init__(self, training: Chunks, held: _Held) -> None:
        self._held = held
        training = {used: separated(held.judge, used, own) for used, own in training.items()}
        self._centres = {
            used: np.percentile(own, [1, 99], axis=(0, 1)).mean(axis=0)
            for used, own in training.items()
        }
        measured = {used: separated(held.judge, used, own) for used, own in held.chunks.items()}
        self._training, self._measured = (
            {used: (own - self._centres[used]) / held.unit.take(used) for used, own in part.items()}
            for part in (training, measured)
        )

    def curve(self, ours: Sequence[Point], vocab_size: int) -> list[Point]:
        """From a step that meets our smallest error to one that reaches our largest."""
        fine, coarse = ours[0].scale, ours[-1].scale
        for _ in range(16):
            fine /= 2**0.5 if self._errors(fine)[0] > ours[0].largest_error > 0 else 1
            coarse *= 2**0.5 if self._errors(coarse)[1] < ours[-1].rms_error else 1
        steps, points = np.unique(np.geomspace(fine, coarse, len(ours) + 1)).tolist(), []
        for step in steps:
            training, measured = (
                [fast.coefficients(own / step) for own in part.values()]
                for part in (self._training, self._measured)
            )
            tokens = fast.count_tokens(training, measured, vocab_size) / _count(self._measured)
            points.append(Point(step, tokens, *self._errors(step)))
        return points

    def _errors(self, step: float) -> tuple[float, float]:
        decoded, held = {}, self._held
        for used, own in self._measured.items():
            back = fast.restored(fast.coefficients(own / step)) * step * held.unit.take(used)
            decoded[used] = recombined(held.judge, used, back + self._centres[used])
        return held.errors(decoded)


def _beside(point: SweepPoint, rivals: Sequence[Point]) -> SweepPoint:
    def tokens_at(measure: str) -> float | None:
        error = getattr(point, measure)
        known = sorted((getattr(one, measure), one.tokens_per_chunk) for one in rivals)
        if not (known and 0 < known[0][0] <= error <= known[-1][0]):
            return None
        return math.exp(np.interp(math.log(error), *np.log(known).T))

    return replace(
        point,
        fast_at_largest_error=tokens_at("largest_error"),
        fast_at_rms_error=tokens_at("rms_error"),
    )
