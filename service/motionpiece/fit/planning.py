"""From the scanned datasets and the options of a fit to its plan. It reads nothing."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.fit.drawing import shares_to_draw
from motionpiece.fit.inference import Inference
from motionpiece.fit.mixing import weights_of, with_mixture
from motionpiece.fit.options import DEFAULT_HORIZON, FitPlan, FitRequest
from motionpiece.fit.unit_checks import check_units
from motionpiece.quantize.arrays import Used
from motionpiece.sources.arrays import ArrayDataset
from motionpiece.sources.robots import layouts_of, with_robot
from motionpiece.sources.scanned import Scanned, stored_horizon, stride_for, warn_of_rates
from motionpiece.tokenizer.model import Model

Data = TypeVar("Data", bound=Scanned, covariant=True)


@dataclass(frozen=True)
class Planned(Generic[Data]):
    plan: FitPlan
    datasets: Sequence[Data]  # at the fit's rate
    used: Sequence[Used]
    weights: Sequence[float]

    @property
    def inputs(self) -> list[tuple[Data, Used, float]]:
        return list(zip(self.datasets, self.used, self.weights, strict=True))

    @property
    def chunks(self) -> list[int]:
        return [self.plan.windowing.count(dataset.lengths) for dataset in self.datasets]

    @property
    def shares(self) -> list[float]:
        """The share of each dataset's chunks that the fit learns from."""
        return shares_to_draw(self.chunks, self.weights, self.plan.request.max_chunks)


def plan_fit(datasets: Sequence[Data], request: FitRequest) -> Planned[Data]:
    """Warns of what it infers, and raises where the data would make a wrong tokenizer."""
    request = request.inheriting()
    if isinstance(request.vocabulary, Model):
        datasets = [with_robot(request.vocabulary, dataset) for dataset in datasets]
    layouts, in_memory = layouts_of(datasets), isinstance(datasets[0], ArrayDataset)
    request = with_mixture(request, datasets, layouts)
    if request.horizon is None:
        horizon = DEFAULT_HORIZON if in_memory else stored_horizon(datasets)
        request = replace(request, horizon=horizon or _one_second(datasets, request.fps))
    inference, states = (
        Inference(request, datasets, layouts),
        {d.source.relative_to for d in datasets},
    )
    # Where the datasets keep their state in different columns, each job must be told again.
    state_columns = min(states) if len(states) == 1 and not in_memory else ()
    plan = FitPlan.of(inference.request, layouts, any(states), state_columns)

    used = [plan.names.match(layout) for layout in layouts]
    if (fps := plan.request.fps) is None:
        warn_of_rates(datasets)
    else:
        datasets = [d.at_rate(fps, plan.windowing, u) for d, u in zip(datasets, used, strict=True)]
    places = list(map(inference.comparable, range(len(datasets))))
    findings = [*check_units(plan, datasets, used, places), *inference.findings]
    for finding in (finding for finding in findings if finding.refuses):
        raise DatasetError(finding.message)
    for finding in findings:
        warnings.warn(finding.message, MotionPieceWarning, stacklevel=3)

    plan = inference.with_travels(plan, used)
    plan = plan.at_stride(stride_for(datasets, plan.request.stride, plan.horizon))
    return Planned(plan, datasets, used, weights_of(datasets, plan.windowing))


def _one_second(datasets: Sequence[Scanned], fps: float | None) -> int:
    rates = [fps] if fps else [dataset.fps for dataset in datasets if dataset.fps is not None]
    if rates:
        return max(1, round(max(rates)))
    rate = max(dataset.estimated_fps or 0 for dataset in datasets)
    if not rate:
        raise DatasetError(f"{datasets[0].name} states no frame rate; pass --horizon")
    message = (
        f"no frame rate is stated, so a chunk is one second by the timestamps, as with "
        f"--horizon {round(rate)}"
    )
    warnings.warn(message, MotionPieceWarning, stacklevel=4)
    return round(rate)
