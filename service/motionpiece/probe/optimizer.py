"""Adam with decoupled weight decay, over a model's flat parameter array."""

from __future__ import annotations

from motionpiece.probe.model import Transformer

_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99
# Gradients are sums over a batch. This much keeps the noise in a rare token's gradient from being
# scaled up to a full step.
_EPSILON = 1e-2

_LEARNING_RATE = 6e-3
_WARM_UP_SHARE = 0.03


def learning_rate(step: int, steps: int) -> float:
    """Rises, then falls in a straight line towards zero. Steps count from 1."""
    return _LEARNING_RATE * min(step / max(1, _WARM_UP_SHARE * steps), 1 - (step - 1) / steps)


class Adam:
    def __init__(self, model: Transformer, weight_decay: float) -> None:
        self._model, self._weight_decay = model, weight_decay
        self._mean = model.xp.zeros_like(model.values)
        self._square = model.xp.zeros_like(model.values)
        self._scratch = model.xp.empty_like(model.values)
        self._steps = 0

    def step(self, rate: float) -> None:
        """Move the parameters against the model's current gradients."""
        model, xp, scratch = self._model, self._model.xp, self._scratch
        self._steps += 1
        # Both moments are kept as decaying sums, which saves a pass over each.
        self._mean *= _MEAN_DECAY
        self._mean += model.gradients
        self._square *= _SQUARE_DECAY
        self._square += xp.square(model.gradients, out=scratch)
        mean_scale = (1 - _MEAN_DECAY) / (1 - _MEAN_DECAY**self._steps)
        root_scale = ((1 - _SQUARE_DECAY) / (1 - _SQUARE_DECAY**self._steps)) ** 0.5

        xp.sqrt(self._square, out=scratch)
        scratch += _EPSILON / root_scale
        xp.divide(self._mean, scratch, out=scratch)
        scratch *= rate * mean_scale / root_scale
        model.values[model.decayed] *= 1 - rate * self._weight_decay
        model.values -= scratch
