"""The pretrained vocabulary in FAST+'s place: one processor for chunks of any shape."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from motionpiece.adapters import folders
from motionpiece.adapters.openpi import TEXT_SAFE_IDS
from motionpiece.adapters.processor import MotionPieceProcessor
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import float_array
from motionpiece.tokenizer import envelope as envelopes
from motionpiece.tokenizer import vocabularies
from motionpiece.tokenizer.facts import Actions
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_SHAPE = "time_horizon", "action_dim"
_SAMPLE_SHAPE = 16, 7  # of the tokenizer in a folder that states no shape


class PretrainedProcessor:
    """Is called as FAST+ is, on actions that are normalized to about -1 to 1.

    A row does not say its shape. `decode` takes it from its arguments, or else from the attributes
    `time_horizon` and `action_dim` if the host has set them, or else from the last call. Other
    attributes are those of the `MotionPieceProcessor` for that shape.

    Args:
        tolerance, envelope, vocabulary: as for `Tokenizer.pretrained`, the same for all columns.
        max_ids: rows are written with only so many of the first ids. The default is safe in openpi.
        shape: the horizon and the width to assume until the host gives its own.
    """

    def __init__(
        self,
        tolerance: float = 0.04,
        envelope: Sequence[float] = envelopes.NORMALIZED,
        max_ids: int = TEXT_SAFE_IDS,
        *,
        shape: tuple[int, int] | None = None,
        vocabulary: str = "universal",
    ) -> None:
        if np.ndim(tolerance) or np.shape(envelope) != (2,):
            raise MotionPieceError("any shape needs one tolerance, and one envelope of (low, high)")
        self._settings = vocabulary, tolerance, tuple(map(float, envelope)), max_ids
        self._sample, self._stated = _shaped(*self._settings, *shape or _SAMPLE_SHAPE), bool(shape)
        self._called = dict(zip(_SHAPE, shape or (None, None), strict=True))
        self.vocab_size, self.max_ids = self._sample.vocab_size, self._sample.max_ids

    @classmethod
    def _like(cls, fixed: MotionPieceProcessor, stated: bool = True) -> PretrainedProcessor | None:
        """Returns a processor that equals `fixed` at its shape, if there is one."""
        tokenizer, shape = fixed.action_tokenizer, (fixed.time_horizon, fixed.action_dim)
        given = float(tokenizer.tolerance[0]), tokenizer.envelope[:, 0].tolist(), fixed.max_ids
        merges = tokenizer.codec.temporal_merges
        for name in vocabularies.FILES:
            if vocabularies.load_vocabulary(name).codec.temporal_merges == merges:
                found = cls(*given, shape=shape if stated else None, vocabulary=name)
                if found._sample._config() == fixed._config():
                    return found
        return None

    def __getattr__(self, name: str) -> Any:
        if name in _SHAPE:
            return self._called[name]
        if name.startswith("_") or not hasattr(self._sample, name):
            raise AttributeError(name)
        return getattr(self.shaped(), name)

    def shaped(
        self, time_horizon: int | None = None, action_dim: int | None = None
    ) -> MotionPieceProcessor:
        """Returns the processor for one shape. Build a mask from its `encoder`."""
        shape = []
        for name, given in zip(_SHAPE, (time_horizon, action_dim), strict=True):
            known = [n for n in (given, getattr(self, name), self._called[name]) if n is not None]
            if not known:
                raise MotionPieceError(
                    "the chunks' shape is unknown; pass or set time_horizon and action_dim, or "
                    "export with --horizon and --action-dim"
                )
            shape.append(whole(name, known[0], 1))
        return _shaped(*self._settings, *shape)

    def __call__(self, action_chunk: Any) -> list[list[int]]:
        """(B, H, D) or (H, D), NumPy or torch, to a list of rows of ids, even for one chunk."""
        chunks = float_array(action_chunk, "action_chunk")
        if chunks.ndim not in (2, 3):
            raise MotionPieceError(f"actions must be (B, H, D) or (H, D), not {chunks.shape}")
        return self._calling(*chunks.shape[-2:])(chunks)

    def decode(
        self,
        tokens: Any,
        *,
        time_horizon: int | None = None,
        action_dim: int | None = None,
        **options: Any,
    ) -> Actions:
        """Rows of ids to float64 (B, H, D), with the options of `MotionPieceProcessor.decode`."""
        return self._calling(time_horizon, action_dim).decode(tokens, **options)

    def save_pretrained(self, save_directory: Where, *, overwrite: bool = False) -> None:
        """Writes the folder. It replaces a different tokenizer only with `overwrite`."""
        config = {**self._sample._config(), "states_shape": self._stated}
        folders.write(save_directory, type(self), self._sample.action_tokenizer, config, overwrite)

    @classmethod
    def from_pretrained(cls, name_or_path: Any, **options: Any) -> PretrainedProcessor:
        """From a folder or a Hub repository. Needs transformers."""
        fixed = MotionPieceProcessor.from_pretrained(name_or_path, **options)
        found = cls._like(fixed, folders.config(name_or_path, options).get("states_shape", True))
        if found is None:
            raise MotionPieceError(f"{name_or_path} has no pretrained vocabulary of this release")
        return found

    @classmethod
    def register_for_auto_class(cls, auto_class: str = "AutoProcessor") -> None:
        """`AutoProcessor` calls this on loading. `save_pretrained` always writes `auto_map`."""

    def _calling(self, horizon: int | None, width: int | None) -> MotionPieceProcessor:
        shaped = self.shaped(horizon, width)
        self._called = {name: getattr(shaped, name) for name in _SHAPE}
        return shaped


@functools.lru_cache(maxsize=64)
def _shaped(
    vocabulary: str,
    tolerance: float,
    envelope: tuple[float, ...],
    max_ids: int,
    horizon: int,
    width: int,
) -> MotionPieceProcessor:
    tokenizer = Tokenizer.pretrained(
        horizon, width, tolerance, vocabulary=vocabulary, envelope=envelope
    )
    return MotionPieceProcessor(tokenizer, max_ids=max_ids)
