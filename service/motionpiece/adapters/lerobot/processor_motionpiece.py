"""pi0_fast's pipelines, with the policy's own tokenizer and checked against its export."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from lerobot.configs import FeatureType
from lerobot.policies.pi0_fast import processor_pi0_fast as stock
from lerobot.processor import NormalizerProcessorStep, RelativeActionsProcessorStep
from lerobot.utils.constants import ACTION

from motionpiece.adapters.lerobot.configuration_motionpiece import (
    PI0FastMotionPieceConfig,
    load_tokenizer,
)
from motionpiece.adapters.normalization import Normalization, lerobot_normalization
from motionpiece.adapters.processor import MotionPieceProcessor
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import float_array

_SAME = 1e-3  # as a share of the spread


def make_pi0_fast_motionpiece_pre_post_processors(
    config: PI0FastMotionPieceConfig, dataset_stats: Any = None
) -> Any:
    exported = load_tokenizer(config)
    before, after = stock.make_pi0_fast_pre_post_processors(config, dataset_stats)
    _check(before, exported, config)
    return before, after


def make_pi0_fast_motionpiece_pre_post_processors_from_pretrained(
    config: PI0FastMotionPieceConfig, pretrained_path: str, **options: Any
) -> Any:
    """Stock pi0_fast would keep the checkpoint's tokenizer here, and train on FAST's ids."""
    exported = load_tokenizer(config)
    overrides = copy.deepcopy(options.pop("preprocessor_overrides", None) or {})
    overrides.setdefault("action_tokenizer_processor", {}).update(
        action_tokenizer_name=config.action_tokenizer_name,
        max_action_tokens=config.max_action_tokens,
        fast_skip_tokens=config.fast_skip_tokens,
    )
    before, after = stock.make_pi0_fast_pre_post_processors_from_pretrained(
        config, pretrained_path, preprocessor_overrides=overrides, **options
    )
    _check(before, exported, config)
    return before, after


def _check(pipeline: Any, exported: MotionPieceProcessor, config: PI0FastMotionPieceConfig) -> None:
    ours = [column.name for column in exported.columns]
    for place, (theirs, name) in enumerate(
        zip(config.action_feature_names or (), ours, strict=False)
    ):
        if theirs != name and theirs in exported.action_tokenizer.column_names:
            raise MotionPieceError(
                f"the dataset's column {place} is {theirs}, and the export's is {name}; "
                "export again with this dataset's statistics"
            )
    # An export without statistics takes chunks as they come, such as normalized ones.
    if exported.normalization == Normalization.identity(exported.action_dim):
        for step in pipeline.steps:
            if isinstance(step, NormalizerProcessorStep):
                _check_envelope(step, exported)
        return
    relative = [False] * len(ours)
    for step in pipeline.steps:
        if isinstance(step, RelativeActionsProcessorStep) and step.enabled:
            relative = step._build_mask(len(ours))
        if isinstance(step, NormalizerProcessorStep):
            _check_normalization(step, exported.normalization)
    if differing := [
        c.name for c, r in zip(exported.columns, relative, strict=True) if c.relative != r
    ]:
        raise MotionPieceError(
            f"the policy and the tokenizer disagree on whether {', '.join(differing)} are relative "
            "to the state; check --policy.use_relative_actions and --policy.relative_exclude_joints"
        )


def _normalization(step: Any) -> tuple[str, Normalization | None]:
    kind = step.norm_map.get(FeatureType.ACTION)
    mode = kind.value.lower().replace("_", "-") if kind else "identity"
    if mode == "identity" or ACTION not in step.stats:
        return mode, None
    return mode, lerobot_normalization(mode, _statistics(step))


def _statistics(step: Any) -> dict[str, Any]:
    return {name: float_array(values, name) for name, values in step.stats[ACTION].items()}


def _rounding(normalization: Normalization, step: Any) -> Any:
    """Bounds how far storage has moved a centre or a spread, by column.

    Statistics take the type of the batch, so a run in bfloat16 saves them with 8 bits of precision.
    """
    stored = [np.array(v, np.float32) for name, v in _statistics(step).items() if name != "count"]
    precision = 2.0**-23
    if all((values.astype(np.float16) == values).all() for values in stored):
        precision = 2.0**-11
    if not any((values.view(np.uint32) & 0xFFFF).any() for values in stored):
        precision = 2.0**-8
    return precision * (np.abs(normalization.centre) + normalization.spread)


def _check_normalization(step: Any, ours: Normalization) -> None:
    mode, theirs = _normalization(step)
    if theirs is None:
        raise MotionPieceError(
            "the policy does not normalize actions; export with --normalization none"
        )
    gaps = np.subtract([theirs.centre, theirs.spread], [ours.centre, ours.spread])
    if (np.abs(gaps) > _SAME * np.array(ours.spread) + _rounding(ours, step)).any():
        raise MotionPieceError(
            "the policy normalizes actions otherwise than the export expects; export again with "
            f"--normalization {mode} and the --stats of the dataset that it trains on"
        )


def _check_envelope(step: Any, exported: MotionPieceProcessor) -> None:
    """A masked policy could never write the part of its data that lies outside the envelope."""
    tokenizer, theirs = exported.action_tokenizer, _normalization(step)[1]
    if tokenizer.end_token is None or not {"min", "max"} <= step.stats.get(ACTION, {}).keys():
        return
    extremes = np.array([_statistics(step)[name] for name in ("min", "max")], float)
    slack = np.array([column.tolerance for column in exported.columns])
    if theirs is not None:
        extremes = theirs.normalize(extremes)
        slack = slack + _rounding(theirs, step) / theirs.spread * (1 + np.abs(extremes).max(0))
    used = tokenizer.match_columns([column.name for column in exported.columns])
    low, high = tokenizer.envelope[:, list(used)]
    if (outside := (extremes[0] < low - slack) | (extremes[1] > high + slack)).any():
        at, wide = outside.argmax(), f"{np.floor(extremes.min()):g} {np.ceil(extremes.max()):g}"
        raise MotionPieceError(
            f"the policy's column {at} runs from {extremes[0, at]:.3g} to {extremes[1, at]:.3g}, "
            f"outside the export's envelope of {low[at]:.3g} to {high[at]:.3g}; use `motionpiece "
            f"export pretrained DIR --envelope {wide}`, or fit a tokenizer and export with --stats"
        )
