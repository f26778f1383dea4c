"""Cross-entropy on the CPU. It follows cross_entropy.cu term by term."""

from __future__ import annotations

import numpy as np

from motionpiece.loss.problem import Array, Problem

# Rows are taken a few at a time, so that the passes over them stay in the cache.
_BLOCK_ELEMENTS = 1 << 18
_LARGEST_WEIGHT = np.finfo(np.float32).max


def widen(array: Array, element: str, dtype: Array) -> Array:
    """`array`, which holds `element`s, as an array of `dtype`."""
    if element == "bfloat16":
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array.astype(dtype, copy=False)


def narrow(array: Array, element: str) -> Array:
    """`array` rounded to the nearest `element`."""
    if element != "bfloat16":
        return array.astype(element, copy=False)
    bits = array.astype(np.float32).view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), 0x7FFF, rounded).astype(np.uint16).view(np.int16)


def bad_ids(ids: Array, classes: int, ignore_index: int) -> Array:
    ids = ids.astype(np.int64)
    return ((ids < 0) | (ids >= classes)) & (ids != ignore_index)


def bad_weights(weights: Array) -> Array:
    return ~((weights >= 0) & (weights <= _LARGEST_WEIGHT))


def run(problem: Problem, loss: Array, gradient: Array | None) -> bool:
    """Fill `loss` and `gradient`. Returns false if a check of the targets failed."""
    rows, classes = problem.logits.array.shape
    step = max(1, _BLOCK_ELEMENTS // classes)
    # Infinities are expected, and NaN in the logits is passed on.
    with np.errstate(all="ignore"):
        return all(
            _run_block(problem, slice(start, start + step), loss, gradient)
            for start in range(0, rows, step)
        )


def _weighted(weight: Array, value: Array) -> Array:
    """`weight * value`, where a zero weight cancels even an infinite value."""
    return np.where(weight > 0, weight * value, 0)


def _unpack(words: Array, classes: int) -> Array:
    octets = np.ascontiguousarray(words.astype("<u4")).view(np.uint8)
    return np.unpackbits(octets, axis=1, count=classes, bitorder="little").view(bool)


def _run_block(problem: Problem, block: slice, loss_out: Array, gradient_out: Array | None) -> bool:
    dtype, smoothing = loss_out.dtype, problem.smoothing
    logits = widen(problem.logits.array[block], problem.logits.element, dtype)
    rows, classes = logits.shape
    allowed = None if problem.allowed is None else _unpack(problem.allowed[block], classes)
    if allowed is not None:
        logits = np.where(allowed, logits, -np.inf)

    # The maximum is kept finite, so that a row of -inf does not give -inf - -inf, which is NaN.
    shifted = logits - logits.max(axis=1, keepdims=True, initial=np.finfo(dtype).min)
    powers = np.exp(shifted)
    total = powers.sum(axis=1)
    # The total is zero where no class is possible. `shifted` is -inf there, so the loss is inf.
    total[total == 0] = 1
    log_total = np.log(total)

    targets = problem.targets.array[block]
    if problem.has_weights:
        weights = widen(targets, problem.targets.element, dtype)
        if problem.check_targets and bad_weights(weights).any():
            return False
        ignored = bad = np.zeros(rows, bool)
        mass = weights.sum(axis=1)
        loss = mass * log_total - _weighted(weights, shifted).sum(axis=1)
    else:
        ids = targets.astype(np.int64)
        ignored, bad = ids == problem.ignore_index, bad_ids(ids, classes, problem.ignore_index)
        if problem.check_targets and bad.any():
            return False
        chosen = np.arange(rows), np.where(ignored | bad, 0, ids)
        mass = np.ones(rows, dtype)
        loss = log_total - shifted[chosen]

    if smoothing > 0:
        among = np.ones((1, classes), bool) if allowed is None else allowed
        count = among.sum(axis=1, keepdims=True)
        uniform = among / np.maximum(count, 1).astype(dtype)
        mean_gap = np.where(count[:, 0] > 0, -_weighted(uniform, shifted).sum(axis=1), np.inf)
        loss = _weighted(1 - smoothing, loss) + smoothing * (log_total + mean_gap)
        mass = (1 - smoothing) * mass + smoothing
    loss[ignored], loss[bad] = 0, np.nan
    loss_out[block] = loss
    if gradient_out is None:
        return True

    gradient = np.multiply(powers, (mass / total)[:, None], out=powers)
    if problem.has_weights:
        gradient -= (1 - smoothing) * weights
    else:
        gradient[chosen] -= 1 - smoothing
    if smoothing > 0:
        gradient -= smoothing * uniform
    if allowed is not None:
        gradient[~allowed] = 0
    gradient[ignored], gradient[bad] = 0, np.nan
    gradient_out[block] = narrow(gradient, problem.logits.element)
    return True
