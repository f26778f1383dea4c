"""A tokenizer for normalized chunks, from no data at all."""

from __future__ import annotations

from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.fit.outline import outline_column
from motionpiece.quantize.rules import MAX_COLUMNS
from motionpiece.quantize.summary import ColumnStatistics
from motionpiece.tokenizer.formats.version_2 import FOLDED_BASIS
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import Robot
from motionpiece.tokenizer.vocabularies import FILES

NORMALIZED = ColumnStatistics(-1.0, 1.0, q01=-1.0, median=0.0, q99=1.0, range=2.0, levels=())


def pretrained_model(request: FitRequest, action_dim: int) -> Model:
    if request.vocabulary not in FILES:
        raise MotionPieceError(
            f"the vocabulary is one of {list(FILES)}, not {request.vocabulary!r}"
        )
    robot = Robot.unnamed(whole("action_dim", action_dim, 1, MAX_COLUMNS))
    plan = FitPlan.of(request, [robot], has_state=False)
    outlines = [outline_column(rule, NORMALIZED, plan.horizon, False) for rule in plan.rules]
    columns = tuple(FOLDED_BASIS.column(outline, plan.horizon) for outline in outlines)
    assert plan.pretrained is not None
    return Model(plan.version, plan.horizon, columns, plan.names, plan.pretrained)
