"""The mask as a logits processor of vLLM's model runner. Importing this needs vLLM."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from motionpiece.adapters.serving import served_masks

if TYPE_CHECKING:
    import torch


class ActionMask(LogitsProcessor):  # type: ignore[misc]
    """Masks every request, unless it has `extra_args={"motionpiece": False}`."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._masks, self._requests = served_masks(), req_states
        self._masked_slots = [False] * req_states.max_num_reqs

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._masked_slots[req_idx] = bool(
            (sampling_params.extra_args or {}).get("motionpiece", True)
        )
        return self._masked_slots[req_idx]

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        slots = ctx.expanded_idx_mapping.tolist()
        rows = [row for row, slot in enumerate(slots) if slot >= 0 and self._masked_slots[slot]]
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
        logits[rows] = self._masks.masked(self._masks.follow(generated), logits[rows])
        return logits
