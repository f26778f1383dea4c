"""MotionPiece: a fast, error-bounded tokenizer for robot actions."""

from importlib import import_module
from typing import TYPE_CHECKING

from motionpiece.errors import MotionPieceError, MotionPieceWarning, RepairError
from motionpiece.quantize.rotations import Rotation
from motionpiece.sources.source import Source
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.padding import pad_rows, unpad_rows
from motionpiece.tokenizer.repair import RowStatus
from motionpiece.tokenizer.stream import Stream, fill_masks
from motionpiece.tokenizer.tokenizer import Tokenizer

# The jobs on datasets need pyarrow and more, so each is imported when it is first asked for.
_JOBS = {
    "audit": "auditing.running",
    "inspect": "inspecting",
    "decode": "encoded.decode",
    "encode": "encoded.encode",
    "evaluate": "evaluation.evaluating",
    "verify": "encoded.verify",
}

if TYPE_CHECKING:
    from motionpiece.auditing.running import audit
    from motionpiece.encoded.decode import decode
    from motionpiece.encoded.encode import encode
    from motionpiece.encoded.verify import verify
    from motionpiece.evaluation.evaluating import evaluate
    from motionpiece.inspecting import inspect
else:

    def __getattr__(name):
        if name not in _JOBS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_JOBS[name]}"), name)


__version__ = "0.2.0"

__all__ = [
    "Limits",
    "MotionPieceError",
    "MotionPieceWarning",
    "RepairError",
    "Rotation",
    "RowStatus",
    "Source",
    "Stream",
    "Tokenizer",
    "audit",
    "decode",
    "encode",
    "evaluate",
    "fill_masks",
    "inspect",
    "pad_rows",
    "unpad_rows",
    "verify",
]
