"""pi0_fast, made to generate only rows that decode."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from lerobot.policies.pi0_fast.modeling_pi0_fast import PI0FastPolicy
from lerobot.utils.constants import (
    ACTION,
    ACTION_TOKEN_MASK,
    ACTION_TOKENS,
    OBS_LANGUAGE_ATTENTION_MASK,
    OBS_LANGUAGE_TOKENS,
)

from motionpiece.adapters.generation import ActionLogitsProcessor
from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.lerobot.configuration_motionpiece import (
    TYPE,
    PI0FastMotionPieceConfig,
    load_tokenizer,
)
from motionpiece.adapters.processor import MotionPieceProcessor
from motionpiece.adapters.softening import soft_targets, softening
from motionpiece.errors import MotionPieceError


class PI0FastMotionPiecePolicy(PI0FastPolicy):
    """Has pi0_fast's weights, so it starts from any of its checkpoints."""

    config_class = PI0FastMotionPieceConfig
    name = TYPE

    def __init__(self, config: PI0FastMotionPieceConfig, **options: Any) -> None:
        exported = load_tokenizer(config)
        if exported.end_token:
            raise MotionPieceError(f"{TYPE} masks its rows, so export without --end-token")
        super().__init__(config, **options)
        shape = config.chunk_size, config.output_features[ACTION].shape[0]
        if shape != (ours := (exported.time_horizon, exported.action_dim)):
            raise MotionPieceError(
                f"the policy's chunks have the shape {shape}, and the tokenizer's {ours}; "
                "check --policy.chunk_size and the dataset"
            )
        self._exported = exported
        self._columns = [column.name for column in exported.columns]
        self.action_tokenizer = MotionPieceProcessor(
            exported.action_tokenizer,
            exported.normalization,
            self._columns,
            config.n_action_steps,
            exported.limits,
            exported.max_ids,
        )
        text = self._paligemma_tokenizer
        self._opening: list[int] = text.encode("Action: ", add_special_tokens=False)
        first_id = text.vocab_size - 1 - config.fast_skip_tokens
        self._ids = IdMap(exported.max_ids, first_id, text.convert_tokens_to_ids("|"), reverse=True)
        self._targets_checked = False

    def forward(self, batch: dict[str, Any]) -> Any:
        if not self._targets_checked and ACTION_TOKENS in batch:
            self._check_targets(batch)
            self._targets_checked = True
        # The hook is there in every call, since a compiled model ignores one that is added later.
        logits: list[torch.Tensor] = []
        head = self.model.paligemma_with_expert.paligemma.lm_head
        with head.register_forward_hook(lambda head, inputs, output: logits.append(output)):
            loss, logged = super().forward(batch)
        if not (self.training and self.config.soft_targets):
            return loss, logged
        present = batch[ACTION_TOKEN_MASK].bool()
        labels = batch[ACTION_TOKENS].masked_fill(~present, -100)
        labels[:, : 1 + len(self._opening)] = -100  # <bos> comes first
        soft = soft_targets(self._exported.encoder, self._ids, labels.cpu(), columns=self._columns)
        loss = loss + softening(logits[0], labels, torch.from_numpy(soft)) / present[:, 1:].sum()
        return loss, {**logged, "loss": loss.item()}

    def predict_action_chunk(self, batch: dict[str, Any], **options: Any) -> Any:
        self.eval()
        config, model = self.config, self.model
        mask = ActionLogitsProcessor(
            self._exported.encoder,
            self._ids,
            max_tokens=config.max_decoding_steps - len(self._opening) - 1,
            columns=self._columns,
            prompt_length=len(self._opening),
        )
        chooser = _Chooser(self._opening, mask, options.get("temperature") or config.temperature)
        sample = (
            model.sample_actions_fast_kv_cache if config.use_kv_cache else model.sample_actions_fast
        )
        with model.paligemma_with_expert.paligemma.lm_head.register_forward_hook(chooser):
            generated = sample(
                *self._preprocess_images(batch),
                batch[OBS_LANGUAGE_TOKENS],
                batch[OBS_LANGUAGE_ATTENTION_MASK],
                max_decoding_steps=config.max_decoding_steps,
                temperature=0.0,  # the chooser samples; only a greedy loop stops at the end id
            )
        return self.detokenize_actions(generated, config.n_action_steps, self._exported.action_dim)

    def _check_targets(self, batch: dict[str, Any]) -> None:
        """However the preprocessor was made, it must write the ids that this policy decodes."""
        actions, start = batch[ACTION].cpu(), 1 + len(self._opening)  # <bos> comes first
        rows, cut_off = self._ids.from_model(batch[ACTION_TOKENS], start)
        for row, cut, ours, chunk in zip(
            rows, cut_off, self._exported(actions), actions, strict=True
        ):
            # FSDP rounds the batch after it was tokenized, so its actions can give other tokens.
            rounded = chunk.element_size() < 4 and (cut or self._describes(row, chunk))
            if row != ours[: len(row) if cut else None] and not rounded:
                raise MotionPieceError(
                    "the preprocessor tokenizes actions with another tokenizer than the policy "
                    "decodes with; make it with `make_pre_post_processors` and this policy's config"
                )

    def _describes(self, row: list[int], chunk: torch.Tensor) -> bool:
        """Says whether a row decodes to a chunk, within the tolerance and the chunk's rounding."""
        exported, columns = self._exported, self._columns
        try:
            decoded = exported.encoder.decode([row], columns=columns)[0]
        except MotionPieceError:
            return False
        units, given = exported.normalization.resized(len(columns)), chunk.double().numpy()
        given = given[:, : len(columns)]
        rounding = torch.finfo(chunk.dtype).eps * np.abs(given).sum(axis=0) * units.spread
        allowed = [
            column.tolerance * (1 + column.kind.grouped) + slack
            for column, slack in zip(exported.columns, rounding, strict=True)
        ]
        errors = exported.encoder.error(units.restore(given), decoded, columns=columns)
        return bool((errors <= allowed).all())


class _Chooser:
    """A hook on the model's head, for one chunk.

    LeRobot's loops take no logits processor and do not say what they chose. So this chooses each
    id, and leaves it as the only one with a finite logit.
    """

    def __init__(self, opening: list[int], mask: ActionLogitsProcessor, temperature: float) -> None:
        self._opening, self._mask, self._temperature = opening, mask, temperature
        self._chosen: list[torch.Tensor] = []

    def __call__(self, head: Any, inputs: Any, logits: torch.Tensor) -> torch.Tensor:
        if (step := len(self._chosen)) < len(self._opening):
            ids = torch.full((len(logits),), self._opening[step], device=logits.device)
        else:
            given = torch.stack(self._chosen, dim=1), logits[:, -1].float()
            if self._temperature > 0:
                ids = (self._mask(*given) / self._temperature).softmax(-1).multinomial(1)[:, 0]
            else:
                ids = self._mask.greedy(*given).argmax(dim=-1)
        self._chosen.append(ids)
        return torch.full_like(logits, -math.inf).scatter_(-1, ids[:, None, None], 0.0)
