"""Cross-entropy from its definition, one row at a time in float64, and inputs to try it on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from motionpiece.loss.numpy_backend import narrow, widen

ELEMENTS = ("float32", "float16", "bfloat16")
# Half a unit in the last place, relative to the value.
ROUNDING = {"float64": 1e-12, "float32": 1e-5, "float16": 2**-11, "bfloat16": 2**-8}


def pack_bits(allowed: np.ndarray) -> np.ndarray:
    """The bits past the last class are set, because they must not matter."""
    rows, classes = allowed.shape
    padded = np.ones((rows, -(-classes // 32) * 32), np.int64)
    padded[:, :classes] = allowed
    words = (padded.reshape(rows, -1, 32) << np.arange(32)).sum(axis=2)
    return words.astype(np.uint32).view(np.int32)


@dataclass
class Case:
    """Logits as float64 values that `element` holds exactly, with targets and options."""

    logits: np.ndarray
    targets: np.ndarray
    element: str = "float32"
    smoothing: float = 0.0
    allowed: np.ndarray | None = None  # (N, V) bool
    ignore_index: int = -100
    stored: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.stored = narrow(np.asarray(self.logits, np.float64), self.element)
        self.logits = widen(self.stored, self.element, np.float64)
        self.targets = np.asarray(self.targets)
        if self.targets.ndim == 2:
            self.targets = self.targets.astype(np.float32)

    def options(self) -> dict[str, Any]:
        return {
            "ignore_index": self.ignore_index,
            "label_smoothing": self.smoothing,
            "allowed": None if self.allowed is None else pack_bits(self.allowed),
        }

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        rows, classes = self.logits.shape
        loss, gradient = np.zeros(rows), np.zeros((rows, classes))
        for row in range(rows):
            if self.targets.ndim == 2:
                target = self.targets[row].astype(np.float64)
            elif self.targets[row] == self.ignore_index:
                continue
            else:
                target = (np.arange(classes) == self.targets[row]).astype(np.float64)
            legal = np.ones(classes, bool) if self.allowed is None else self.allowed[row]
            spread = legal / legal.sum() if legal.any() else np.full(classes, 1 / classes)
            target = (1 - self.smoothing) * target + self.smoothing * spread

            possible = legal & (self.logits[row] > -np.inf)
            log_p = np.full(classes, -np.inf)
            if possible.any():
                shifted = self.logits[row, possible] - self.logits[row, possible].max()
                log_p[possible] = shifted - np.log(np.exp(shifted).sum())
            loss[row] = -(target[target > 0] * log_p[target > 0]).sum()
            gradient[row] = legal * (target.sum() * np.exp(log_p) - target)
        return loss, gradient

    def check(self, loss: np.ndarray, gradient: np.ndarray | None = None) -> None:
        """Compare results, the gradient in its stored form, with the definition."""
        expected_loss, expected_gradient = self.expected()
        slack = 1e-12 if self.element == "float64" else 2e-6
        np.testing.assert_allclose(loss, expected_loss, rtol=2 * slack, atol=slack)
        if gradient is not None:
            actual = widen(gradient, self.element, np.float64)
            rtol = ROUNDING[self.element] + slack
            np.testing.assert_allclose(actual, expected_gradient, rtol=rtol, atol=slack / 4)


# Each form is (weights for targets, label smoothing, a mask).
FORMS = {
    "ids": (False, 0.0, False),
    "ids-smooth": (False, 0.1, False),
    "ids-masked": (False, 0.0, True),
    "ids-smooth-masked": (False, 0.1, True),
    "weights": (True, 0.0, False),
    "weights-smooth-masked": (True, 0.1, True),
}


def random_case(rows: int, classes: int, element: str = "float32", form: str = "ids") -> Case:
    has_weights, smoothing, masked = FORMS[form]
    rng = np.random.default_rng([rows, classes])
    logits = rng.normal(0, 3, (rows, classes))
    ids = rng.integers(0, classes, rows)
    ids[0], ids[-1] = 0, classes - 1
    allowed = rng.random((rows, classes)) < (0.4 if masked else 1)
    allowed[np.arange(rows), ids] = True
    if has_weights:
        # The rows do not sum to 1, which the formula allows.
        targets = rng.random((rows, classes)) * allowed * (3 / classes)
    else:
        targets = ids
        targets[1::5] = -100
    return Case(logits, targets, element, smoothing, allowed if masked else None)


def extreme_cases(classes: int = 300) -> dict[str, Case]:
    """float32 rows on which a naive formula gives NaN or loses its digits."""
    rng = np.random.default_rng(classes)
    noise = rng.normal(0, 2, (4, classes))
    ids = np.array([0, 7, classes // 2, classes - 1])
    weights = rng.dirichlet(np.ones(classes), 4)
    hot = np.arange(classes) == ids[:, None]
    live = (rng.random((4, classes)) < 0.1) | hot
    holes = np.where(live, noise, -np.inf)
    offsets = np.array([[1e4], [-1e5], [1e30], [-3e38]])
    lowest = float(np.finfo(np.float32).min)
    nothing = np.zeros_like(live)
    return {
        "huge ids": Case(noise + offsets, ids),
        "huge spread": Case(noise * 1e37, ids),
        "huge weights": Case(noise + offsets, weights),
        "huge smooth": Case(noise + offsets, ids, smoothing=0.2),
        "rising": Case(np.arange(classes) * 50.0 + noise, weights),
        "lowest float": Case(np.where(live, noise, lowest), ids, smoothing=0.1),
        "-inf": Case(holes, ids),
        "-inf but the target": Case(np.where(hot, noise, -np.inf), ids),
        "-inf at the target": Case(np.where(hot, -np.inf, noise), ids),
        "-inf under zero weights": Case(holes, weights * live),
        "-inf under weights": Case(holes, weights),
        "-inf under smoothing": Case(holes, ids, smoothing=0.1),
        "-inf everywhere": Case(np.full((4, classes), -np.inf), ids),
        "zero weights": Case(holes, weights * 0),
        "NaN under the mask": Case(np.where(live, noise, np.nan), ids, smoothing=0.1, allowed=live),
        "target not allowed": Case(noise, ids, allowed=~hot),
        "nothing allowed": Case(noise, ids, smoothing=0.1, allowed=nothing),
        "smoothing alone": Case(noise, ids, smoothing=1.0, allowed=~hot),
        "a class is ignored": Case(np.where(ids[:, None] == 7, np.nan, noise), ids, ignore_index=7),
    }
