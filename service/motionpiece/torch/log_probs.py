"""The probabilities of given rows under the mask, for reinforcement and for supervised learning."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from motionpiece._native import END_TOKEN
from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.row_masks import RowMasks
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.tokenizer.selection import Columns, Robots, for_rows
from motionpiece.tokenizer.stream import Stream
from motionpiece.tokenizer.tokenizer import Tokenizer
from motionpiece.torch.collator import IGNORED


def masked_log_probs(
    logits: torch.Tensor,
    targets: torch.Tensor,
    tokenizer: Tokenizer,
    ids: IdMap,
    *,
    robot: Robots = None,
    columns: Columns = None,
    max_tokens: int | None = None,
    temperature: float = 1.0,
    return_entropy: bool = False,
) -> Any:
    """Returns the (B, T) log-probability of each target among the ids that the mask allows there.

    It is differentiable in `logits`, at least float32, and 0 before a row and past its end. A
    sealed row is scored as if it ended where its seal begins. Any other illegal id raises an error.

    Args:
        logits: (B, T, V), where `logits[:, t]` predicts `targets[:, t]`.
        targets: (B, T) ids of the model. A row starts after any leading -100, and runs to its end
            id or the next -100.
        robot, columns, max_tokens, temperature: those with which the rows were sampled.
        return_entropy: also return the (B, T) entropy of each masked distribution, in nats.
    """
    targets = torch.as_tensor(targets)
    if logits.ndim != 3 or logits.shape[:2] != targets.shape or targets.is_floating_point():
        raise MotionPieceError(
            f"logits must be (B, T, V) and targets (B, T) integers, not {tuple(logits.shape)} and "
            f"{tuple(targets.shape)} of {targets.dtype}"
        )
    if not 0 < temperature < math.inf:
        raise MotionPieceError(f"temperature must be above 0, not {temperature}")
    ids.require_within(logits.shape[-1])
    masks, span = RowMasks(tokenizer, ids, max_tokens), ids.span
    robots = for_rows(tokenizer.columns_of(robot, columns), len(targets))
    steps = [
        (number, *step)
        for number, (row, used) in enumerate(zip(targets.tolist(), robots, strict=True))
        for step in _steps(masks.start(used), row, ids, number)
    ]

    # Only the action ids and the end id are read, however large the model's vocabulary is.
    numbers = [(b, t, span.index(i) if i in span else len(span)) for b, t, i, _ in steps]
    row, place, chosen = torch.tensor(numbers, dtype=torch.long).view(-1, 3).to(logits.device).T
    candidates = torch.tensor([*span, ids.end_id], device=logits.device)
    scores = logits[row[:, None], place[:, None], candidates]
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32)) / temperature
    allowed = torch.from_numpy(masks.choices([step[-1] for step in steps])).to(logits.device)
    log_probs = scores.masked_fill(~allowed, -math.inf).log_softmax(-1)

    def in_place(values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(targets.shape).index_put((row, place), values)

    picked = in_place(log_probs.gather(1, chosen[:, None])[:, 0])
    if not return_entropy:
        return picked
    finite = log_probs.masked_fill(log_probs.isneginf(), 0)
    return picked, in_place(-(log_probs.exp() * finite).sum(-1))


def _steps(
    stream: Stream, row: Sequence[int], ids: IdMap, number: int
) -> Iterator[tuple[int, int, Stream]]:
    """Yields each scored position of a row, the id to score there, and the stream before it."""
    rules = stream.rules()
    start = next((place for place, model_id in enumerate(row) if model_id != IGNORED), len(row))
    gates = [p for p in range(start, len(row)) if 0 <= rules.gate == ids.token(row[p])]
    ends = [place for place in range(start, len(row)) if row[place] in (ids.end_id, IGNORED)]
    gate = gates[0] if gates and gates[0] < min(ends, default=len(row)) else None
    if gate is not None and (gate == start or not rules.ends):
        message = (
            "a row holds values so far outside the envelope that the mask allows no part of it, so "
            "it counts as 0; `writable_rows` and `Collator` give the nearest row that it allows"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=2)
        return
    for place in range(start, len(row)):
        model_id = row[place]
        if model_id == IGNORED:
            return
        if place == gate:
            model_id = ids.model_id(END_TOKEN)
        yield place, model_id, stream.copy()
        if model_id == ids.end_id and stream.complete:
            return
        try:
            stream.push(ids.token(model_id))
        except ValueError as error:
            raise MotionPieceError(
                f"row {number} has id {model_id} at step {place}, which the mask forbids: {error}. "
                "Pass the robot= and max_tokens= that it was made with, and -100 for its prompt"
            ) from None
        if rules.ends and stream.complete:  # Any end id of the model's own is then certain.
            return
