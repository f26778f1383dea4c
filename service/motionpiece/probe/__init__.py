"""How learnable are these tokens? A small transformer is trained on them to find out."""

from motionpiece.probe.training import ProbeResult, run_probe

__all__ = ["ProbeResult", "run_probe"]
