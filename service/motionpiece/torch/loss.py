"""The cross-entropy with a collator's soft targets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from motionpiece.adapters.softening import softening
from motionpiece.errors import MotionPieceError


def action_loss(
    logits: torch.Tensor, labels: torch.Tensor, soft_targets: torch.Tensor
) -> torch.Tensor:
    """Returns the mean cross-entropy of a collator's batch, for a model that has no loss for it.

    Args:
        logits: (B, T, V) for its `input_ids`, so `logits[:, t]` predicts `labels[:, t + 1]`.
        labels: (B, T). Those below 0 are left out.
    """
    added, following = softening(logits, labels, soft_targets), labels[:, 1:].to(logits.device)
    summed = torch.nn.functional.cross_entropy(
        logits[:, :-1].flatten(0, 1).float(),
        following.flatten().clamp(min=-1),
        ignore_index=-1,
        reduction="sum",
    )
    return (summed + added) / (following >= 0).sum()


@dataclass(frozen=True)
class SoftLoss:
    """A Hugging Face model's `loss_function`, made to take `soft_targets` too."""

    plain: Callable[..., torch.Tensor]

    def __call__(
        self, logits: Any, labels: Any, *arguments: Any, soft_targets: Any = None, **options: Any
    ) -> torch.Tensor:
        loss = self.plain(logits, labels, *arguments, **options)
        if soft_targets is None:
            return loss
        if options.get("shift_labels") is not None:
            raise MotionPieceError("soft targets cannot follow shift_labels; pass soft=False")
        # Trainer counts the labels of all the batches whose gradients it adds up.
        count = options.get("num_items_in_batch")
        count = (labels[:, 1:] >= 0).sum() if count is None else torch.as_tensor(count)
        return loss + softening(logits, labels, soft_targets) / count.to(logits.device)
