"""The public functions: check the arguments, then let the logits' device choose the back end."""

from __future__ import annotations

from numbers import Integral

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.loss import arrays, numpy_backend
from motionpiece.loss.device import load_cuda_backend
from motionpiece.loss.problem import Array, Operand, Problem, TargetError

_FLOATS = ("float32", "float16", "bfloat16", "float64")
# The kernel counts columns in 32 bits and steps a little past the end of a row.
_MOST_CLASSES = 2**30


def cross_entropy(
    logits: Array,
    targets: Array,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    allowed: Array | None = None,
    check_targets: bool = True,
) -> Array:
    """The loss of each row in nats: `-sum(t * (x - logsumexp(x)))`.

    Args:
        logits: (N, V) NumPy or CuPy array or torch tensor of float32, float16 or bfloat16, or on
            the CPU of float64.
        targets: (N,) class ids, or (N, V) finite weights that are not negative.
        ignore_index: Rows with this id have a loss of zero.
        label_smoothing: The share of the target that is spread evenly over the allowed classes.
        allowed: (N, ceil(V / 32)) int32. Class `c` takes part where bit `c % 32` of word `c // 32`
            is set. Weight on any other class makes the loss infinite.
        check_targets: If false, a row with a bad id has a loss of NaN and weights are taken on
            trust. On a GPU the call then returns without waiting for the kernel.

    Returns:
        (N,) float32, or float64 for such logits, of the kind and on the device of `logits`.

    Raises:
        TargetError: A target is out of range or has the wrong shape or type.
        MotionPieceError: Any other argument is bad.
    """
    options = (ignore_index, label_smoothing, allowed, check_targets)
    return _compute(logits, targets, *options, with_gradient=False)[0]


def cross_entropy_with_grad(
    logits: Array,
    targets: Array,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    allowed: Array | None = None,
    check_targets: bool = True,
) -> tuple[Array, Array]:
    """The result of `cross_entropy`, and the gradient of its sum with respect to `logits`.

    The gradient has the shape, type and device of `logits`. It is zero in ignored rows and for
    classes that are not allowed.
    """
    options = (ignore_index, label_smoothing, allowed, check_targets)
    return _compute(logits, targets, *options, with_gradient=True)


def _compute(
    logits: Array,
    targets: Array,
    ignore_index: int,
    smoothing: float,
    allowed: Array | None,
    check_targets: bool,
    with_gradient: bool,
) -> tuple[Array, Array]:
    if not (arrays.is_torch(logits) or arrays.is_cupy(logits)):
        logits = np.asarray(logits)
    with arrays.device_of(logits):
        problem = describe(logits, targets, ignore_index, smoothing, allowed, check_targets)
        shape = problem.logits.array.shape
        precision = "float64" if problem.logits.element == "float64" else "float32"
        loss = arrays.empty(logits, shape[:1], precision)
        gradient = arrays.empty(logits, shape) if with_gradient else None
        if shape[0] == 0:
            return loss, gradient

        loss_view = arrays.view(loss, "loss").array
        gradient_view = arrays.view(gradient, "gradient").array if with_gradient else None
        backend = load_cuda_backend() if arrays.is_cupy(loss_view) else numpy_backend
        if not backend.run(problem, loss_view, gradient_view):
            raise TargetError(_explain_bad_target(problem))
        return arrays.hand_back(loss, loss_view), gradient


def describe(
    logits: Array,
    targets: Array,
    ignore_index: int,
    smoothing: float,
    allowed: Array | None,
    check_targets: bool,
) -> Problem:
    """Check all that can be checked without reading the arrays."""
    if not 0 <= smoothing <= 1:
        raise MotionPieceError(f"label_smoothing must be from 0 to 1, not {smoothing}")
    if not isinstance(ignore_index, Integral) or not -(2**63) <= ignore_index < 2**63:
        raise MotionPieceError(f"ignore_index must be a 64-bit integer, not {ignore_index!r}")

    scores = arrays.view(logits, "logits")
    shape = scores.array.shape
    if len(shape) != 2 or not 1 <= shape[1] <= _MOST_CLASSES:
        raise MotionPieceError(
            f"logits must have shape (rows, classes) with 1 to {_MOST_CLASSES:,} classes, "
            f"not {shape}"
        )
    if scores.element not in _FLOATS:
        raise MotionPieceError(f"logits must be one of {', '.join(_FLOATS)}, not {scores.element}")

    labels = _view_beside(targets, "targets", scores)
    if labels.array.shape == shape[:1]:
        if not labels.element.startswith(("int", "uint")) and shape[0] > 0:
            raise TargetError(f"target ids must be integers, not {labels.element}")
    elif labels.array.shape != shape:
        raise TargetError(
            f"targets must be ids of shape {shape[:1]} or weights of shape {shape}, "
            f"not {labels.array.shape}"
        )
    elif labels.array.dtype.kind not in "biuf":
        raise TargetError(f"target weights must be real numbers, not {labels.element}")

    words = None
    if allowed is not None:
        words, element = _view_beside(allowed, "allowed", scores)
        expected = (shape[0], -(-shape[1] // 32))
        if element not in ("int32", "uint32") or words.shape != expected:
            raise MotionPieceError(
                f"allowed must be an int32 bit mask of shape {expected}, "
                f"not {element} of shape {words.shape}"
            )
    return Problem(scores, labels, words, int(ignore_index), float(smoothing), check_targets)


def _view_beside(value: Array, name: str, logits: Operand) -> Operand:
    """A view of `value`, which must be on the CPU or on the device of the logits."""
    operand = arrays.view(value, name)
    if arrays.is_cupy(operand.array) and not (
        arrays.is_cupy(logits.array) and operand.array.device == logits.array.device
    ):
        raise MotionPieceError(f"{name} is on GPU {operand.array.device.id} and logits is not")
    return operand


def _explain_bad_target(problem: Problem) -> str:
    targets, element = problem.targets
    if arrays.is_cupy(targets):
        targets = targets.get()
    if problem.has_weights:
        weights = numpy_backend.widen(targets, element, np.float64)
        row, column = np.argwhere(numpy_backend.bad_weights(weights))[0]
        return (
            f"the weight of class {column} in row {row} is {weights[row, column]}; "
            "target weights must be finite and not negative"
        )
    classes = problem.logits.array.shape[1]
    row = np.flatnonzero(numpy_backend.bad_ids(targets, classes, problem.ignore_index))[0]
    return (
        f"the target of row {row} is {targets[row]}; ids must be from 0 to {classes - 1}, "
        f"or ignore_index ({problem.ignore_index})"
    )
