"""The mask as a custom logit processor of SGLang's in-process engine. This needs SGLang.

It is not for SGLang's server, where allowing any processor lets every client run code.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from sglang.srt.sampling.custom_logit_processor import (
    CustomLogitProcessor,
    output_ids_with_uncommitted,
)

from motionpiece.adapters.serving import served
from motionpiece.errors import MotionPieceError

if TYPE_CHECKING:
    import torch

_NO_PARAMS = 'SGLang tells a processor the ids so far only with custom_params={"motionpiece": True}'


class ActionMask(CustomLogitProcessor):  # type: ignore[misc]
    """Pass `custom_logit_processor=ActionMask.to_str()`, and a dict as `custom_params`.

    An error here would end the scheduler. So a request that cannot be masked is logged and given
    the end id at once, which makes a row that decoding refuses.
    """

    supports_uncommitted_output_ids = True

    def __call__(
        self, logits: torch.Tensor, custom_param_list: list[dict[str, Any] | None] | None = None
    ) -> torch.Tensor:
        settings, ended = served(), []
        rows: dict[int, tuple[Any, ...]] = {}
        for place, params in enumerate(custom_param_list or [None] * len(logits)):
            try:
                if not params or "__req__" not in params:
                    raise MotionPieceError(_NO_PARAMS)
                if (robot := settings.robot_of(params)) is not None:
                    generated = output_ids_with_uncommitted(params["__req__"], params)
                    rows[place] = tuple(generated), robot, _is_greedy(params["__req__"])
            except MotionPieceError as error:
                logging.getLogger(__name__).error("a request is ended with no row: %s", error)
                ended.append(place)
        so_far, robots, greedy = ([one[n] for one in rows.values()] for n in range(3))
        streams = [*settings.masks.follow(so_far, robots), *[None] * len(ended)]
        places = [*rows, *ended]
        logits[places] = settings.masks.masked(streams, logits[places], greedy)
        return logits


def _is_greedy(request: Any) -> bool:
    """SGLang turns a temperature of 0 into a top-k of 1."""
    return hasattr(request, "sampling_params") and request.sampling_params.top_k == 1
