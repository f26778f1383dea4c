"""The mask as a custom logit processor of SGLang. Importing this needs SGLang."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sglang.srt.sampling.custom_logit_processor import (
    CustomLogitProcessor,
    output_ids_with_uncommitted,
)

from motionpiece.adapters.serving import served_masks
from motionpiece.errors import MotionPieceError

if TYPE_CHECKING:
    import torch


class ActionMask(CustomLogitProcessor):  # type: ignore[misc]
    """Send `custom_logit_processor=ActionMask.to_str()`, and a dict as `custom_params`."""

    supports_uncommitted_output_ids = True

    def __call__(
        self, logits: torch.Tensor, custom_param_list: list[dict[str, Any]] | None = None
    ) -> torch.Tensor:
        if not custom_param_list or not all(custom_param_list):
            raise MotionPieceError(
                "SGLang tells a processor the ids so far only if custom_params is a dict; "
                'send {"motionpiece": true}'
            )
        rows = [tuple(output_ids_with_uncommitted(p["__req__"], p)) for p in custom_param_list]
        masks = served_masks()
        return masks.masked(masks.follow(rows), logits)
