"""A tokenizer for normalized chunks, from no data at all."""

from __future__ import annotations

from dataclasses import replace

from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.fit.tolerances import outline_column, reach_of
from motionpiece.quantize.bases.cosine.head import with_nominal_head
from motionpiece.quantize.column import Column
from motionpiece.quantize.rules import MAX_COLUMNS
from motionpiece.quantize.summary import ColumnStatistics
from motionpiece.tokenizer import envelope
from motionpiece.tokenizer.formats.version_2 import FOLDED_BASIS
from motionpiece.tokenizer.model import Model, head_reach
from motionpiece.tokenizer.robots import Robot
from motionpiece.tokenizer.seen import Seen
from motionpiece.tokenizer.vocabularies import FILES

NORMALIZED = ColumnStatistics(-1.0, 1.0, q01=-1.0, median=0.0, q99=1.0, range=2.0, levels=())


def takes_normalized(column: Column) -> bool:
    """Says whether the column is one of a pretrained tokenizer, which was fitted on no data."""
    return column.reach == reach_of(NORMALIZED)


def pretrained_model(request: FitRequest, action_dim: int) -> Model:
    if request.vocabulary not in FILES:
        raise MotionPieceError(
            f"the vocabulary is one of {list(FILES)}, not {request.vocabulary!r}"
        )
    robot = Robot.unnamed(whole("action_dim", action_dim, 1, MAX_COLUMNS))
    plan = FitPlan.of(request, [robot], has_state=False)
    outlines = [outline_column(rule, NORMALIZED, plan.horizon, False) for rule in plan.rules]
    assert plan.pretrained is not None
    reach = head_reach(plan.version, plan.pretrained)
    columns = tuple(
        with_nominal_head(
            FOLDED_BASIS.column(outline, plan.horizon), plan.horizon, len(outlines), reach
        )
        for outline in outlines
    )
    model = Model(plan.version, plan.horizon, columns, plan.names, plan.pretrained)
    if model.end_token is None:  # universal-1, whose file has no envelope
        return model
    return replace(model, envelope=(envelope.NORMALIZED,) * len(columns), seen=Seen())
