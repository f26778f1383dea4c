"""Lets AutoProcessor find its class in the motionpiece package."""

from motionpiece.adapters import MotionPieceProcessor

__all__ = ["MotionPieceProcessor"]
