"""MotionPiece inside other frameworks: Hugging Face `generate`, LeRobot and openpi.

Importing this needs NumPy alone. torch and transformers are imported by the calls that use them.
"""

from motionpiece.adapters import llama_cpp
from motionpiece.adapters.array_mask import ArrayMask
from motionpiece.adapters.bounds import training_limits
from motionpiece.adapters.choosing import choose
from motionpiece.adapters.exporting import export
from motionpiece.adapters.generation import ActionLogitsProcessor
from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.normalization import Normalization
from motionpiece.adapters.pretrained import PretrainedProcessor
from motionpiece.adapters.processor import MotionPieceProcessor
from motionpiece.adapters.softening import soft_targets
from motionpiece.adapters.targets import writable_rows

__all__ = [
    "ActionLogitsProcessor",
    "ArrayMask",
    "IdMap",
    "MotionPieceProcessor",
    "Normalization",
    "PretrainedProcessor",
    "choose",
    "export",
    "llama_cpp",
    "soft_targets",
    "training_limits",
    "writable_rows",
]
