"""Samples to the inputs and labels of a causal language model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch

from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.softening import soft_targets
from motionpiece.adapters.targets import writable_rows
from motionpiece.cells.arguments import wholes
from motionpiece.errors import MotionPieceError
from motionpiece.shell import some
from motionpiece.tokenizer.padding import pad_rows
from motionpiece.tokenizer.tokenizer import Tokenizer

IGNORED = -100  # the label that PyTorch's losses skip
Sample = Mapping[str, Any]


@dataclass(frozen=True)
class Collator:
    """A `collate_fn` that gives `input_ids`, `attention_mask` and `labels`, padded on the right.

    A sample has stored `tokens` or an (H, D) `action`, and in a mixture its `robot`. Labels are the
    row's ids in their own places, as Hugging Face models take them, and -100 elsewhere. A chunk
    outside the envelope gets the nearest row that the mask allows.

    Args:
        prompt: returns the ids that come before a sample's row. By default they are the sample's
            `input_ids`, if it has any.
        keep: more keys to pass on: as tensors where the values stack, and otherwise as lists.
        max_tokens: a longer row raises an error. None is ever cut.
        soft: also gives `soft_targets`. A model's own loss uses them after `add_action_tokens`, and
            `action_loss` does for any other.
    """

    tokenizer: Tokenizer
    ids: IdMap
    prompt: Callable[[Sample], Sequence[int]] | None = None
    _: KW_ONLY
    keep: str | Sequence[str] = ()
    max_tokens: int | None = None
    pad_id: int = 0
    soft: bool = True

    def __post_init__(self) -> None:
        self.ids.require_room(self.tokenizer.vocab_size)

    def __call__(self, samples: Sequence[Sample]) -> dict[str, Any]:
        rows = self.rows(samples)
        pad_rows(rows, self.max_tokens)
        pairs = list(zip(map(self._prompt, samples), self.ids.to_model(rows), strict=True))
        inputs, mask = pad_rows([prompt + row for prompt, row in pairs], pad_id=self.pad_id)
        labels = pad_rows([[IGNORED] * len(prompt) + row for prompt, row in pairs], pad_id=IGNORED)
        batch = {
            "input_ids": torch.from_numpy(inputs),
            "attention_mask": torch.from_numpy(mask).long(),
            "labels": torch.from_numpy(labels.ids),
        }
        if self.soft:
            robots = [sample.get("robot") for sample in samples]
            weights = soft_targets(self.tokenizer, self.ids, labels.ids, robot=robots)
            batch["soft_targets"] = torch.from_numpy(weights)
        return {**batch, **self._kept(samples)}

    def prompts(self, samples: Sequence[Sample]) -> dict[str, Any]:
        """Returns the prompts alone, padded on the left as `generate` needs them."""
        inputs, mask = pad_rows([self._prompt(one)[::-1] for one in samples], pad_id=self.pad_id)
        return {
            "input_ids": torch.from_numpy(inputs).flip(1),
            "attention_mask": torch.from_numpy(mask).flip(1).long(),
        }

    def rows(self, samples: Sequence[Sample]) -> list[list[int]]:
        """Returns the tokens that each sample is trained on."""
        robots = [sample.get("robot") for sample in samples]
        rows = [
            wholes("tokens", sample["tokens"])
            if "tokens" in sample
            else self.tokenizer.encode([_field(sample, "action")], robot=[robot])[0]
            for sample, robot in zip(samples, robots, strict=True)
        ]
        return writable_rows(self.tokenizer, rows, robot=robots)

    def _prompt(self, sample: Sample) -> list[int]:
        given = self.prompt(sample) if self.prompt else sample.get("input_ids", ())
        return wholes("a prompt's ids", given)

    def _kept(self, samples: Sequence[Sample]) -> dict[str, Any]:
        names = [self.keep] if isinstance(self.keep, str) else self.keep
        kept = {name: [_field(sample, name) for sample in samples] for name in names}
        return {name: own if name == "robot" else _stacked(own) for name, own in kept.items()}


def _field(sample: Sample, name: str) -> Any:
    if name not in sample:
        raise MotionPieceError(f"a sample has no {name!r}; it has {some(sample, 20)}")
    return sample[name]


def _stacked(values: list[Any]) -> Any:
    try:
        return torch.stack([torch.as_tensor(value) for value in values])
    except (TypeError, ValueError, RuntimeError):  # text, nulls, or the states of several robots
        return values
