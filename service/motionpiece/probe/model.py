"""A small causal transformer whose parameters stay on one device, in one flat array."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from motionpiece.loss import cross_entropy, cross_entropy_with_grad
from motionpiece.loss.problem import Array
from motionpiece.probe import layers
from motionpiece.probe.batches import NO_TARGET
from motionpiece.probe.layers import Backward, Parameter

MOST_POSITIONS = 1024  # later ones share the last

Layer = Callable[[Array], tuple[Array, Backward]]


@dataclass(frozen=True)
class Shape:
    positions: int
    width: int = 64
    heads: int = 4
    hidden: int = 128
    blocks: int = 2
    features: int = 0  # of an observation, which is added at every position


def _initial_values(shape: Shape, log_prior: Array, seed: int) -> dict[str, Array]:
    """Drawn by NumPy, so that a seed gives the same model on every device."""
    rng = np.random.default_rng(seed)
    classes, width = len(log_prior), shape.width
    # Neighbouring positions start out alike, so that rare late positions borrow from each other.
    angles = np.arange(shape.positions)[:, None] * 200.0 ** -np.linspace(0, 1, width // 2)
    values = {
        "tokens": rng.normal(0, 0.1, (classes, width)),
        "positions": 0.1 * np.concatenate([np.sin(angles), np.cos(angles)], axis=1),
    }
    sizes = {
        "qkv": (3 * width, width),
        "mix": (width, width),
        "expand": (shape.hidden, width),
        "contract": (width, shape.hidden),
    }
    for block in range(shape.blocks):
        for name, size in sizes.items():
            spread = 0.01 if name in ("mix", "contract") else size[1] ** -0.5
            values[f"{block}.{name}.weight"] = rng.normal(0, spread, size)
            values[f"{block}.{name}.bias"] = np.zeros(size[0])
    if shape.features:
        for name, size in (
            ("look", (shape.hidden, shape.features)),
            ("see", (width, shape.hidden)),
        ):
            values[f"{name}.weight"] = rng.normal(0, 0.5 * size[1] ** -0.5, size)
            values[f"{name}.bias"] = np.zeros(size[0])
    # With zero weights and this bias, the untrained model is exactly the unigram model.
    values["output.weight"] = np.zeros((classes, width))
    values["output.bias"] = log_prior
    return values


def _chain(x: Array, steps: list[Layer]) -> tuple[Array, Backward]:
    backwards = []
    for step in steps:
        x, step_backward = step(x)
        backwards.append(step_backward)

    def backward(upstream: Array) -> Array:
        for step_backward in reversed(backwards):
            upstream = step_backward(upstream)
        return upstream

    return x, backward


def _residual(steps: list[Layer]) -> Layer:
    def layer(x: Array) -> tuple[Array, Backward]:
        change, backward = _chain(x, steps)
        return x + change, lambda upstream: upstream + backward(upstream)

    return layer


class Transformer:
    """Its methods take a batch from `Sequences.pack`. Nothing else is copied to the GPU."""

    def __init__(
        self, xp: ModuleType, shape: Shape, log_prior: Array, seed: int, dtype: str = "float32"
    ) -> None:
        self.xp, self.shape = xp, shape
        self._rng = xp.random.default_rng(seed)
        initial = _initial_values(shape, log_prior, seed)
        self.values = xp.asarray(np.concatenate([v.ravel() for v in initial.values()]), dtype)
        self.gradients = xp.zeros_like(self.values)
        self.parameters: dict[str, Parameter] = {}
        start = 0
        for name, value in initial.items():
            own = slice(start, start + value.size)
            views = (flat[own].reshape(value.shape) for flat in (self.values, self.gradients))
            self.parameters[name] = Parameter(*views)
            start = own.stop
        # The output bias comes last. It holds the prior, which weight decay must leave alone.
        self.decayed = slice(0, start - len(log_prior))

    def losses(self, batch: Array) -> Array:
        """The loss in nats at each slot of the batch, flat, and zero in padding."""
        ids = self.xp.asarray(batch)
        logits, _ = self._forward(ids, dropout=0)
        return cross_entropy(logits, ids[2].ravel(), ignore_index=NO_TARGET, check_targets=False)

    def last_logits(self, batch: Array, observed: Array) -> Array:
        """(lanes, classes): what follows the last slot of each lane."""
        ids = self.xp.asarray(batch)
        return self._forward(ids, 0, observed, slice(ids.shape[2] - 1, None, ids.shape[2]))[0]

    def backpropagate(
        self, batch: Array, dropout: float = 0, observed: Array | None = None
    ) -> Array:
        """Returns the losses, and sets `gradients` to the gradient of their sum.

        `observed` is (slots, features), for a model that has features.
        """
        ids = self.xp.asarray(batch)
        logits, backward = self._forward(ids, dropout, observed)
        losses, to_logits = cross_entropy_with_grad(
            logits, ids[2].ravel(), ignore_index=NO_TARGET, check_targets=False
        )
        self.gradients.fill(0)
        backward(to_logits)
        return losses

    def _forward(
        self, ids: Array, dropout: float, observed: Array | None = None, slots: slice = slice(None)
    ) -> tuple[Array, Backward]:
        """The logits of some `slots`. Going backward needs all of them."""
        xp, parameters = self.xp, self.parameters
        inputs, positions, _, sequences = ids
        bias = self._attention_bias(sequences)

        def dense(name: str) -> Layer:
            weight, offset = parameters[f"{name}.weight"], parameters[f"{name}.bias"]
            return lambda x: layers.dense(x, weight, offset)

        def norm(x: Array) -> tuple[Array, Backward]:
            return layers.normalize(xp, x)

        def attend(x: Array) -> tuple[Array, Backward]:
            return layers.attend(xp, x, bias, self.shape.heads)

        drop: list[Layer] = [lambda x: layers.dropout(x, dropout, self._rng)] if dropout else []
        steps = [*drop]
        for block in range(self.shape.blocks):
            attention = [norm, dense(f"{block}.qkv"), attend, dense(f"{block}.mix")]
            network = [norm, dense(f"{block}.expand"), layers.relu, dense(f"{block}.contract")]
            steps += [_residual(attention), _residual(network)]
        steps += [lambda x: (x[slots], lambda upstream: upstream), norm, *drop, dense("output")]

        positions = xp.minimum(positions, self.shape.positions - 1)
        by_token, token_backward = layers.embed(xp, inputs.ravel(), parameters["tokens"])
        by_place, place_backward = layers.embed(xp, positions.ravel(), parameters["positions"])
        embedded, backwards = by_token + by_place, [token_backward, place_backward]
        if observed is not None:
            observer = [dense("look"), layers.relu, dense("see")]
            seen, seen_backward = _chain(xp.asarray(observed, self.values.dtype), observer)
            embedded += seen
            backwards.append(seen_backward)
        logits, chain_backward = _chain(embedded, steps)

        def backward(upstream: Array) -> None:
            upstream = chain_backward(upstream)
            for input_backward in backwards:
                input_backward(upstream)

        return logits, backward

    def _attention_bias(self, sequences: Array) -> Array:
        """Added to attention scores, so a slot sees only itself and earlier slots of its sequence.

        It also makes each head prefer near slots, each to a different degree. The training is too
        short to learn that preference.
        """
        xp, dtype = self.xp, self.values.dtype
        slots = xp.arange(sequences.shape[1], dtype=dtype)
        distance = slots[None, :] - slots[:, None]
        slopes = xp.exp(-math.log(4) * xp.arange(self.shape.heads, dtype=dtype)) / 2
        visible = (sequences[:, :, None] == sequences[:, None, :]) & (distance >= 0)
        return xp.where(visible[:, None], -slopes[:, None, None] * distance, -math.inf)
