"""Soft targets for a row's head, which teach a policy that near ids mean near motions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from motionpiece._native import GATE_TOKEN
from motionpiece.adapters.ids import IdMap
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.selection import Columns, Robots, for_rows
from motionpiece.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    import torch

_DEVIATIONS = 3


def soft_targets(
    tokenizer: Tokenizer, ids: IdMap, labels: Any, *, robot: Robots = None, columns: Columns = None
) -> NDArray[np.float32]:
    """Returns (B, T, 2R + 1) weights: the target over the ids from `label - R` to `label + R`.

    At a graded place of the head it is a Gaussian of the place's `spread`, cut at three deviations.
    What lies beyond the place's ids goes to the last of them. Any other label has all the weight.

    Args:
        labels: (B, T) ids of the model, with -100 before and after each row. Those get no weight.
    """
    labels = np.asarray(labels)
    if labels.ndim != 2 or labels.dtype.kind != "i":
        raise MotionPieceError(f"labels must be (B, T) ids, not {labels.shape} of {labels.dtype}")
    robots = for_rows(tokenizer.columns_of(robot, columns), len(labels))
    heads = {used: tokenizer.head(columns=used) for used in set(robots)}
    spreads = [place.spread for head in heads.values() for place in head]
    reach = int(_DEVIATIONS * max(spreads, default=0))
    offsets = np.arange(-reach, reach + 1)
    weights: NDArray[np.float32] = ((labels[..., None] >= 0) & (offsets == 0)).astype(np.float32)
    for number, (row, used) in enumerate(zip(labels, robots, strict=True)):
        steps = np.flatnonzero(row >= 0)[: len(heads[used]), None]
        if not steps.size or ids.token(row[steps[0, 0]]) == GATE_TOKEN:
            continue
        places = heads[used][: len(steps)]
        ends = [sorted(map(ids.model_id, (place.first, place.last))) for place in places]
        below, above = np.hsplit(ends - row[steps], 2)
        if (below > 0).any() or (above < 0).any():
            raise MotionPieceError(
                f"row {number} does not start as this robot's rows do; pass its robot=, and -100 "
                "for its prompt"
            )
        spread = np.array([[max(place.spread, 1e-3)] for place in places])
        bell = np.exp(-0.5 * (offsets / spread) ** 2) * (abs(offsets) <= _DEVIATIONS * spread)
        weights[number, steps] = 0
        where = steps, reach + np.clip(offsets, below, above)
        np.add.at(weights[number], where, bell / bell.sum(axis=1, keepdims=True))
    return weights


def softening(logits: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Returns what soft targets add to a summed cross-entropy. `logits[:, t]` is for label t + 1.

    Both losses have the same normalizer, so they differ only by the logits of a label's neighbours.
    That lets a host keep its own loss.
    """
    import torch

    if not logits.shape[:-1] == labels.shape == weights.shape[:-1]:
        raise MotionPieceError(
            "soft targets need logits, labels and weights for the same (B, T), and have "
            + ", ".join(str(tuple(one.shape)) for one in (logits, labels, weights))
        )
    labels, reach = labels[:, 1:, None].to(logits.device), weights.shape[-1] // 2
    weights = weights[:, 1:].to(logits.device) * (labels >= 0)
    offsets = torch.arange(-reach, reach + 1, device=logits.device)
    near = logits.gather(2, labels.clamp(min=0) + offsets * (weights > 0)).float()
    return (weights * (near[..., reach, None] - near).where(weights > 0, 0)).sum()
