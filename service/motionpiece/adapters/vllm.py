"""The mask as a logits processor of vLLM's model runner. Importing this needs vLLM."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from motionpiece.adapters.serving import served
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Used

if TYPE_CHECKING:
    import torch


class ActionMask(LogitsProcessor):  # type: ignore[misc]
    """Masks every request, unless its extra argument "motionpiece" is 0. A text names its robot."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._served, self._requests = served(), req_states
        self._robots: dict[int, Used] = {}  # by the slot of each request that is masked
        self._greedy: dict[int, bool] = {}

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """vLLM calls this as it admits a request, so an error fails that request alone."""
        masked = served().robot_of(sampling_params.extra_args) is not None
        if masked and sampling_params.max_tokens == 1:
            raise MotionPieceError(
                "a request for one token cannot be masked, and vLLM's beam search is made of "
                "those; sample several rows and take `most_agreed`"
            )

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._robots.pop(req_idx, None)
        # Only the engine's own warm-up gets here unvalidated, and it names no robot.
        with suppress(MotionPieceError):
            if (robot := self._served.robot_of(sampling_params.extra_args)) is not None:
                self._robots[req_idx] = robot
                self._greedy[req_idx] = not sampling_params.temperature
        return req_idx in self._robots

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        slots = ctx.expanded_idx_mapping.tolist()
        rows = [row for row, slot in enumerate(slots) if slot in self._robots]
        if not rows:
            return logits
        starts, ends = self._requests.prompt_len.np, self._requests.total_len.gpu.tolist()
        fed, drafts = ctx.input_ids.tolist(), ctx.expanded_local_pos.tolist()
        generated = []
        for row in rows:
            slot = slots[row]
            committed = self._requests.all_token_ids.gpu[slot, int(starts[slot]) : ends[slot]]
            # With speculative decoding, a request has one more row for each draft token.
            generated.append((*committed.tolist(), *fed[row + 1 - drafts[row] : row + 1]))
        masks, robots = self._served.masks, [self._robots[slots[row]] for row in rows]
        greedy = [self._greedy[slots[row]] for row in rows]
        logits[rows] = masks.masked(masks.follow(generated, robots), logits[rows], greedy)
        return logits
