"""MotionPiece inside other frameworks: Hugging Face `generate`, LeRobot and openpi.

Importing this needs NumPy alone. torch and transformers are imported by the calls that use them.
"""

from motionpiece.adapters.exporting import export
from motionpiece.adapters.generation import ActionLogitsProcessor
from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.normalization import Normalization
from motionpiece.adapters.processor import MotionPieceProcessor

__all__ = ["ActionLogitsProcessor", "IdMap", "MotionPieceProcessor", "Normalization", "export"]
