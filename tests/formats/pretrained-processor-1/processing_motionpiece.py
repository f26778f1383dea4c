"""Lets AutoProcessor find its class in the motionpiece package."""

from motionpiece.adapters import PretrainedProcessor

__all__ = ["PretrainedProcessor"]
