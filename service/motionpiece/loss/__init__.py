"""Cross-entropy for NumPy, CuPy and torch arrays, with a fused kernel on the GPU."""

from motionpiece.loss.functions import cross_entropy, cross_entropy_with_grad
from motionpiece.loss.problem import TargetError

__all__ = ["TargetError", "cross_entropy", "cross_entropy_with_grad"]
