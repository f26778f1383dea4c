"""The transformer's operations, as array code for NumPy and CuPy alike.

Each returns its output and a function that takes the output's gradient, adds to the gradients of
the operation's parameters, and returns the input's gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from motionpiece.loss.problem import Array

Backward = Callable[[Array], Array]

_NORM_EPSILON = 1e-5


class Parameter(NamedTuple):
    value: Array
    gradient: Array


def embed(xp: ModuleType, ids: Array, table: Parameter) -> tuple[Array, Backward]:
    """(N,) ids -> (N, width). Ids have no gradient, so the backward function returns None."""

    def backward(upstream: Array) -> None:
        # NumPy scatters along one axis several times as fast as it scatters rows.
        width = upstream.shape[1]
        cells = ids[:, None] * width + xp.arange(width)
        xp.add.at(table.gradient.reshape(-1), cells.reshape(-1), upstream.reshape(-1))

    return table.value[ids], backward


def dense(x: Array, weight: Parameter, bias: Parameter) -> tuple[Array, Backward]:
    """(N, inputs) -> (N, outputs), with a weight of shape (outputs, inputs)."""

    def backward(upstream: Array) -> Array:
        weight.gradient[...] += upstream.T @ x
        bias.gradient[...] += upstream.sum(axis=0)
        return upstream @ weight.value

    out = x @ weight.value.T
    out += bias.value
    return out, backward


def relu(x: Array) -> tuple[Array, Backward]:
    active = x > 0
    return x * active, lambda upstream: upstream * active


def normalize(xp: ModuleType, x: Array) -> tuple[Array, Backward]:
    """Scales each row to a root mean square of 1. A dense layer follows, so it needs no gain."""
    scale = 1 / xp.sqrt((x * x).mean(axis=1, keepdims=True) + _NORM_EPSILON)
    out = x * scale

    def backward(upstream: Array) -> Array:
        return (upstream - out * (upstream * out).mean(axis=1, keepdims=True)) * scale

    return out, backward


def dropout(x: Array, rate: float, rng: Array) -> tuple[Array, Backward]:
    """`rng` is a generator of the array's own library, so that no mask is uploaded."""
    keep = (rng.random(x.shape, dtype=x.dtype) >= rate).astype(x.dtype)
    keep *= 1 / (1 - rate)
    return x * keep, lambda upstream: upstream * keep


def attend(xp: ModuleType, qkv: Array, bias: Array, heads: int) -> tuple[Array, Backward]:
    """Softmax attention: (lanes * length, 3 * width) -> (lanes * length, width).

    `bias` is added to the scores. It has shape (lanes, 1 or heads, keys, queries), and is -inf
    where a query may not see a key. Keys come first because NumPy reduces a short last axis slowly.
    """
    lanes, length = bias.shape[0], bias.shape[-1]
    split = qkv.reshape(lanes, length, 3, heads, -1).transpose(2, 0, 3, 1, 4)
    scale = split.shape[-1] ** -0.5
    query, key, value = split[0] * scale, split[1], split[2]

    weights = key @ query.swapaxes(2, 3)
    weights += bias
    weights -= weights.max(axis=2, keepdims=True)
    xp.exp(weights, out=weights)
    weights /= weights.sum(axis=2, keepdims=True)
    out = weights.swapaxes(2, 3) @ value

    def backward(upstream: Array) -> Array:
        upstream = upstream.reshape(lanes, length, heads, -1).swapaxes(1, 2)
        to_scores = value @ upstream.swapaxes(2, 3)
        to_scores -= (upstream * out).sum(axis=3)[:, :, None, :]
        to_scores *= weights
        to_split = [to_scores.swapaxes(2, 3) @ key * scale, to_scores @ query, weights @ upstream]
        return xp.stack(to_split).transpose(1, 3, 0, 2, 4).reshape(qkv.shape)

    return out.swapaxes(1, 2).reshape(lanes * length, -1), backward
