"""From the datasets and options of a fit to its plan."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from motionpiece.datasets import Dataset, Selection, scan
from motionpiece.datasets.for_jobs import (
    Wheres,
    at_rate,
    stored_horizon,
    stride_for,
)
from motionpiece.datasets.robots import layouts_of, with_robot
from motionpiece.datasets.scanning import warn_of_rates
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.fit.mixing import weights_of, with_mixture
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.quantize.arrays import Used
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.tokenizer import Tokenizer


class Input(NamedTuple):
    dataset: Dataset  # at the fit's rate
    used: Used
    weight: float


@dataclass(frozen=True)
class Planned:
    inputs: list[Input]
    plan: FitPlan


def plan_datasets(wheres: Wheres, request: FitRequest, selection: Selection | None) -> Planned:
    datasets = scan(wheres, None, selection)
    request = request.inheriting()
    if isinstance(request.vocabulary, Model):
        datasets = [with_robot(Tokenizer(request.vocabulary), dataset) for dataset in datasets]
    layouts = layouts_of(datasets)
    request = with_mixture(request, datasets, layouts)
    if request.horizon is None:
        horizon = stored_horizon(datasets) or _one_second(datasets, request.fps)
        request = replace(request, horizon=horizon)
    states = {dataset.source.relative_to for dataset in datasets}
    # Where the datasets keep their state in different columns, each job must be told again.
    plan = FitPlan.of(request, layouts, any(states), min(states) if len(states) == 1 else ())

    used = [plan.names.match(layout) for layout in layouts]
    if (fps := plan.request.fps) is None:
        warn_of_rates(datasets)
    else:
        datasets = [at_rate(d, fps, plan.windowing, u) for d, u in zip(datasets, used, strict=True)]
    plan = plan.at_stride(stride_for(datasets, plan.request.stride, plan.horizon))
    weights = weights_of(datasets, plan.windowing)
    return Planned(list(map(Input, datasets, used, weights)), plan)


def _one_second(datasets: Sequence[Dataset], fps: float | None) -> int:
    rates = [fps] if fps else [dataset.fps for dataset in datasets if dataset.fps is not None]
    if rates:
        return max(1, round(max(rates)))
    rate = max(filter(None, (dataset.estimated_fps for dataset in datasets)), default=0)
    if not rate:
        raise DatasetError(f"{datasets[0].name} states no frame rate; pass --horizon")
    message = (
        f"no frame rate is stated, so a chunk is one second by the timestamps, as with "
        f"--horizon {round(rate)}"
    )
    warnings.warn(message, MotionPieceWarning, stacklevel=4)
    return round(rate)
