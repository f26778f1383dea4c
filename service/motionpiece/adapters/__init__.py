"""MotionPiece inside other frameworks: Hugging Face `generate`, LeRobot and openpi.

Importing this needs NumPy alone. torch and transformers are imported by the calls that use them.
"""

from motionpiece.adapters.array_mask import ArrayMask
from motionpiece.adapters.bounds import training_limits
from motionpiece.adapters.exporting import export
from motionpiece.adapters.generation import ActionLogitsProcessor
from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.normalization import Normalization
from motionpiece.adapters.processor import MotionPieceProcessor

__all__ = [
    "ActionLogitsProcessor",
    "ArrayMask",
    "IdMap",
    "MotionPieceProcessor",
    "Normalization",
    "export",
    "training_limits",
]
