"""Loss, perplexity and accuracy of a model, from files of its logits and their targets."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motionpiece.datasets.listing import list_dataset
from motionpiece.errors import DatasetError
from motionpiece.evaluation import logits as reading
from motionpiece.evaluation.logits import BadRowError, FileSlice, Predictions
from motionpiece.execution import Executor
from motionpiece.loss import cross_entropy, numpy_backend
from motionpiece.loss.device import Device, resolve_device
from motionpiece.progress import Observer, ignore
from motionpiece.storage import Location

_SLICE_BYTES = 128 << 20
# Each loss is scaled by 2**_PLACES and summed as an integer, so the order of tasks does not matter.
_PLACES = 64
_LARGEST_LOSS = math.ldexp(sys.float_info.max, -_PLACES)


@dataclass(frozen=True)
class Score:
    """Totals over predicted tokens. They are integers, so adding scores loses nothing."""

    tokens: int = 0
    ignored: int = 0
    correct: int = 0  # the largest logit is the target, or has the largest weight
    impossible: int = 0  # the model gives the target no probability at all
    scaled_nats: int = 0  # the summed loss of all but the impossible tokens, times 2**_PLACES
    classes: frozenset[int] = frozenset()
    devices: frozenset[str] = frozenset()

    def __add__(self, other: Score) -> Score:
        return Score(
            self.tokens + other.tokens,
            self.ignored + other.ignored,
            self.correct + other.correct,
            self.impossible + other.impossible,
            self.scaled_nats + other.scaled_nats,
            self.classes | other.classes,
            self.devices | other.devices,
        )

    @property
    def loss(self) -> float:
        """The mean per token, in nats."""
        return math.inf if self.impossible else self.scaled_nats / (self.tokens << _PLACES)

    @property
    def perplexity(self) -> float:
        return math.exp(self.loss) if self.loss < math.log(sys.float_info.max) else math.inf

    @property
    def accuracy(self) -> float:
        return self.correct / self.tokens

    def to_json(self) -> dict[str, Any]:
        """The score for JSON, with null in place of infinity."""
        means = {
            "loss": self.loss,
            "bits_per_token": self.loss / math.log(2),
            "perplexity": self.perplexity,
        }
        return {
            **{name: value if math.isfinite(value) else None for name, value in means.items()},
            "accuracy": self.accuracy,
            "tokens": self.tokens,
            "ignored": self.ignored,
            "impossible": self.impossible,
            "classes": max(self.classes),
            "devices": sorted(self.devices),
        }


def score_logits(
    wheres: Sequence[str | Location],
    executor: Executor,
    *,
    logits_column: str = "logits",
    target_column: str = "target",
    ignore_index: int = -100,
    device: str = "auto",
    span_bytes: int = _SLICE_BYTES,
    observe: Observer = ignore,
) -> Score:
    """Scores files, folders, globs or URIs. A file that is named twice counts once.

    Args:
        device: "auto", "cpu" or "cuda". Unless it is "cpu", a cluster's GPU workers do the work.
        span_bytes: about how much of a file one task reads. It never changes the result.
    """
    files = dict.fromkeys(file for where in wheres for file in list_dataset(where).files)
    slices = [
        file_slice
        for file in files
        for file_slice in reading.plan_slices(file, logits_column, target_column, span_bytes)
    ]
    scoring = _Scoring(logits_column, target_column, ignore_index, device)
    total = Score()
    observe("Scoring", 0, len(slices))
    on_gpus = device != "cpu" and executor.gpus > 0
    for done, score in enumerate(executor.map(scoring, slices, gpu=on_gpus), 1):
        total += score
        if len(total.classes) > 1:
            counts = " and ".join(map(str, sorted(total.classes)))
            raise DatasetError(f"the lists of logits differ in length: {counts}")
        observe("Scoring", done, len(slices))
    if not total.tokens:
        cause = f"every target is {ignore_index}" if total.ignored else "the files have no rows"
        raise DatasetError(f"there is nothing to score: {cause}")
    return total


@dataclass(frozen=True)
class _Scoring:
    logits_column: str
    target_column: str
    ignore_index: int
    device: str

    def __call__(self, file_slice: FileSlice) -> Score:
        device, total, row = resolve_device(self.device), Score(), 0
        for batch in reading.read_batches(file_slice, self.logits_column, self.target_column):
            try:
                found = reading.to_predictions(batch[self.logits_column], batch[self.target_column])
                if len(found.rows):
                    total += self._score(found, device)
            except BadRowError as error:
                row += reading.rows_before(file_slice, self.target_column) + error.row
                raise DatasetError(f"{file_slice.file}, row {row}: {error.problem}") from None
            row += batch.num_rows
        return total

    def _score(self, found: Predictions, device: Device) -> Score:
        self._check_targets(found)
        logits, targets = found.logits, found.targets
        if device.name == "cuda" and logits.dtype == np.float64:
            logits = logits.astype(np.float32)
        logits = device.xp.asarray(logits)
        on_device = cross_entropy(logits, targets, ignore_index=self.ignore_index)
        losses = device.to_numpy(on_device).astype(np.float64)
        reading.refuse(np.isnan(losses), found.rows, "a logit is NaN, null or +inf")

        # Weights that are all zero are how a distribution says "ignore".
        counted = targets != self.ignore_index if targets.ndim == 1 else targets.any(axis=1)
        wanted = targets if targets.ndim == 1 else targets.argmax(axis=1)
        possible = losses <= _LARGEST_LOSS
        hits = device.to_numpy(logits.argmax(axis=1)) == wanted
        return Score(
            tokens=int(counted.sum()),
            ignored=int((~counted).sum()),
            correct=int((hits & counted & possible).sum()),
            impossible=int((~possible).sum()),
            scaled_nats=sum(map(int, np.ldexp(losses[possible], _PLACES).tolist())),
            classes=frozenset([logits.shape[1]]),
            devices=frozenset([device.name]),
        )

    def _check_targets(self, found: Predictions) -> None:
        """Refuses bad targets here, since `cross_entropy` could not name their row in the file."""
        targets, classes = found.targets, found.logits.shape[1]
        if targets.ndim == 2:
            bad = numpy_backend.bad_weights(targets.astype(np.float64)).any(axis=1)
            problem = "target weights must be finite and not negative"
        else:
            bad = numpy_backend.bad_ids(targets, classes, self.ignore_index)
            problem = (
                f"the target is {targets[bad.argmax()]}; ids must be from 0 to {classes - 1}, "
                f"or --ignore-index ({self.ignore_index})"
            )
        reading.refuse(bad, found.rows, problem)
