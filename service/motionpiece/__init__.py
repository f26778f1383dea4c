"""MotionPiece: a fast, error-bounded tokenizer for robot actions."""

from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.notebook.evaluating import evaluate
from motionpiece.quantize.rotations import Rotation
from motionpiece.sources.source import Source
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.padding import pad_rows, unpad_rows
from motionpiece.tokenizer.repair import RowStatus
from motionpiece.tokenizer.stream import Stream, fill_masks
from motionpiece.tokenizer.tokenizer import Tokenizer

__version__ = "0.1.0"

__all__ = [
    "Limits",
    "MotionPieceError",
    "MotionPieceWarning",
    "Rotation",
    "RowStatus",
    "Source",
    "Stream",
    "Tokenizer",
    "evaluate",
    "fill_masks",
    "pad_rows",
    "unpad_rows",
]
