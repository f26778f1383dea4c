"""Runs each GPU operation beside its NumPy twin, for `motionpiece doctor`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

from motionpiece.loss import numpy_backend
from motionpiece.loss.device import Device, load_cuda_backend, resolve_device
from motionpiece.loss.problem import Array, Operand, Problem
from motionpiece.probe import layers
from motionpiece.probe.batches import Sequences
from motionpiece.probe.corpus import Rows
from motionpiece.probe.model import Shape, Transformer
from motionpiece.probe.optimizer import Adam

# Computes some float arrays with the given library, from inputs that are the same for both.
Operation = Callable[[ModuleType], list[Array]]

_FLOAT32_SLACK = 2e-5
# Two results that differ only in float32 rounding may still round to neighbouring 16-bit values.
_GRADIENT_SLACK = {"float32": _FLOAT32_SLACK, "float16": 2**-10, "bfloat16": 2**-7}


class Comparison(NamedTuple):
    """Differences are relative to the largest value of each result. NaN counts as infinite."""

    operation: str
    difference: float
    allowed: float


def compare_gpu_with_numpy() -> list[Comparison]:
    """One entry per operation. Raises MotionPieceError if there is no GPU."""
    gpu = resolve_device("cuda")
    return [
        Comparison(name, largest_difference(operation, gpu), allowed)
        for name, operation, allowed in operations()
    ]


def largest_difference(operation: Operation, device: Device) -> float:
    differences = [
        np.abs(device.to_numpy(actual) - expected).max() / np.abs(expected).max()
        for expected, actual in zip(operation(np), operation(device.xp), strict=True)
    ]
    return float(np.nan_to_num(np.max(differences), nan=np.inf, posinf=np.inf))


def operations() -> Iterator[tuple[str, Operation, float]]:
    for element, gradient_slack in _GRADIENT_SLACK.items():
        for form in ("ids", "ids, smoothed and masked", "weights"):
            loss = partial(_cross_entropy, element, form)
            yield f"cross-entropy, {element}, {form}", partial(loss, False), _FLOAT32_SLACK
            yield f"cross-entropy gradient, {element}, {form}", partial(loss, True), gradient_slack
    yield "embedding lookup", _embedding, _FLOAT32_SLACK
    yield "dense layer with bias", _dense, _FLOAT32_SLACK
    yield "ReLU", partial(_through, lambda xp, x: layers.relu(x)), _FLOAT32_SLACK
    yield "normalization", partial(_through, layers.normalize), _FLOAT32_SLACK
    yield "softmax attention", partial(_through, _causal_attention), _FLOAT32_SLACK
    yield "transformer loss and gradient", _transformer, 5 * _FLOAT32_SLACK
    yield "Adam step", _adam, _FLOAT32_SLACK


def _noise(xp: ModuleType, *shape: int) -> Array:
    return xp.asarray(np.random.default_rng(shape).normal(size=shape), np.float32)


def _cross_entropy(element: str, form: str, with_gradient: bool, xp: ModuleType) -> list[Array]:
    """Calls the back ends directly, because bfloat16 cannot be named in plain NumPy or CuPy."""
    results = []
    # Rows for a warp, for a block, and longer than a block's shared memory.
    for rows, classes in ((9, 1003), (5, 9001), (3, 131_075)):
        rng = np.random.default_rng(classes)
        logits = numpy_backend.narrow(rng.normal(0, 3, (rows, classes)), element)
        targets: Array = rng.integers(0, classes, rows)
        allowed, smoothing = None, 0.0
        if form == "weights":
            targets = rng.dirichlet(np.ones(classes), rows).astype(np.float32)
        elif form != "ids":
            words = rng.integers(0, 2**32, (rows, -(-classes // 32)), np.uint32)
            words[np.arange(rows), targets // 32] = 2**32 - 1
            allowed, smoothing = xp.asarray(words), 0.1
        scores = Operand(xp.asarray(logits), element)
        labels = Operand(xp.asarray(targets), targets.dtype.name)
        loss = xp.zeros(rows, np.float32)
        gradient = xp.zeros_like(scores.array) if with_gradient else None
        backend = numpy_backend if xp is np else load_cuda_backend()
        backend.run(Problem(scores, labels, allowed, -100, smoothing, True), loss, gradient)
        results.append(loss)
        if with_gradient:
            results.append(numpy_backend.widen(gradient, element, np.float32))
    return results


def _parameter(xp: ModuleType, *shape: int) -> layers.Parameter:
    return layers.Parameter(_noise(xp, *shape), xp.zeros(shape, np.float32))


def _through(
    layer: Callable[[ModuleType, Array], tuple[Array, layers.Backward]], xp: ModuleType
) -> list[Array]:
    out, backward = layer(xp, _noise(xp, 120, 96))
    return [out, backward(_noise(xp, 1, *out.shape)[0])]


def _embedding(xp: ModuleType) -> list[Array]:
    table = _parameter(xp, 50, 64)
    out, backward = layers.embed(xp, xp.arange(300) ** 2 % 50, table)
    backward(_noise(xp, 300, 64))
    return [out, table.gradient]


def _dense(xp: ModuleType) -> list[Array]:
    weight, bias = _parameter(xp, 70, 96), _parameter(xp, 70)
    results = _through(lambda _, x: layers.dense(x, weight, bias), xp)
    return [*results, weight.gradient, bias.gradient]


def _causal_attention(xp: ModuleType, qkv: Array) -> tuple[Array, layers.Backward]:
    bias = np.tril(np.full((3, 1, 40, 40), -np.inf, np.float32), -1)
    return layers.attend(xp, qkv, xp.asarray(bias), heads=4)


def _model(xp: ModuleType) -> Transformer:
    model = Transformer(xp, Shape(positions=40), np.zeros(100), seed=0)
    # The output layer starts at zero, which would leave the other layers without a gradient.
    model.values += 0.05 * _noise(xp, model.values.size)
    return model


def _transformer(xp: ModuleType) -> list[Array]:
    rows = Rows(np.arange(100) ** 2 % 97, np.array([0, 40, 41, 60, 75, 100]))
    batch, _ = Sequences(rows, np.arange(100)).pack(np.arange(len(rows)))
    model = _model(xp)
    return [model.backpropagate(batch), model.gradients]


def _adam(xp: ModuleType) -> list[Array]:
    model = _model(xp)
    optimizer = Adam(model, weight_decay=0.1)
    for gradients in _noise(xp, 3, model.values.size):
        model.gradients[...] = gradients
        optimizer.step(0.1)
    return [model.values]
