"""The pretrained vocabulary in FAST+'s place: one processor for chunks of any shape."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from motionpiece import documents
from motionpiece.adapters import folders
from motionpiece.adapters.coefficients import MIN_TOKEN, CoefficientText
from motionpiece.adapters.openpi import TEXT_SAFE_IDS
from motionpiece.adapters.processor import MotionPieceProcessor
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import float_array
from motionpiece.storage import Location
from motionpiece.tokenizer import envelope as envelopes
from motionpiece.tokenizer import vocabularies
from motionpiece.tokenizer.tokenizer import Actions, Tokenizer, Where

FORMAT, VERSIONS = "motionpiece_pretrained_processor", (1,)
_SAMPLE_SHAPE = 16, 7  # The fingerprint at this shape tells which vocabulary a folder means.


class PretrainedProcessor:
    """Is called as FAST+ is, on actions that are normalized to about -1 to 1.

    A row does not say its shape. `decode` takes it from its arguments, or else from the attributes
    `time_horizon` and `action_dim`, or else from the last call that had one.

    Args:
        tolerance, envelope, vocabulary: as for `Tokenizer.pretrained`, the same for all columns.
        max_ids: rows are written with only so many of the first ids. The default is safe in openpi.
        time_horizon, action_dim: for a host that never says its shape, such as stock pi0_fast.
        action_steps: LeRobot's `n_action_steps`, where that is below the horizon.
    """

    min_token = MIN_TOKEN

    def __init__(
        self,
        tolerance: float = 0.04,
        envelope: Sequence[float] = envelopes.NORMALIZED,
        max_ids: int = TEXT_SAFE_IDS,
        *,
        time_horizon: int | None = None,
        action_dim: int | None = None,
        action_steps: int | None = None,
        vocabulary: str = "universal",
    ) -> None:
        if np.ndim(tolerance) or np.shape(envelope) != (2,):
            raise MotionPieceError("any shape needs one tolerance, and one envelope of (low, high)")
        self._settings = vocabulary, tolerance, tuple(map(float, envelope)), max_ids
        sample = _shaped(*self._settings, *_SAMPLE_SHAPE, None)
        self.vocab_size, self.max_ids = sample.vocab_size, sample.max_ids
        self.time_horizon, self.action_dim = time_horizon, action_dim
        self.action_steps = action_steps
        self.called_time_horizon: int | None = None
        self.called_action_dim: int | None = None
        if time_horizon is not None or action_dim is not None or action_steps is not None:
            self.shaped()

    def shaped(
        self, time_horizon: int | None = None, action_dim: int | None = None
    ) -> MotionPieceProcessor:
        """Returns the processor for one shape. Build a mask from its `encoder`."""
        horizon = _first(time_horizon, self.time_horizon, self.called_time_horizon)
        width = _first(action_dim, self.action_dim, self.called_action_dim)
        if horizon is None or width is None:
            raise MotionPieceError(
                "the chunks' shape is unknown; pass or set time_horizon and action_dim, or export "
                "with --horizon and --action-dim"
            )
        shape = whole("time_horizon", horizon, 1), whole("action_dim", width, 1)
        steps = None if self.action_steps is None else min(self.action_steps, shape[0])
        return _shaped(*self._settings, *shape, steps)

    def __call__(self, action_chunk: Any) -> list[list[int]]:
        """(B, H, D) or (H, D), NumPy or torch, to a list of rows of ids, even for one chunk."""
        chunks = float_array(action_chunk, "action_chunk")
        if chunks.ndim not in (2, 3):
            raise MotionPieceError(f"actions must be (B, H, D) or (H, D), not {chunks.shape}")
        return self._called(*chunks.shape[-2:])(chunks)

    def decode(
        self,
        tokens: Any,
        *,
        time_horizon: int | None = None,
        action_dim: int | None = None,
        **options: Any,
    ) -> Actions:
        """Rows of ids to float64 (B, H, D), with the options of `MotionPieceProcessor.decode`."""
        return self._called(time_horizon, action_dim).decode(tokens, **options)

    @property
    def bpe_tokenizer(self) -> CoefficientText:
        return self.shaped().bpe_tokenizer

    @property
    def scale(self) -> Actions:
        return self.shaped().scale

    def save_pretrained(self, save_directory: Where, *, overwrite: bool = False) -> None:
        """Writes the folder. It replaces one whose rows mean otherwise only with `overwrite`."""
        folder, (_, tolerance, envelope, max_ids) = Location.of(save_directory), self._settings
        if not overwrite and any((folder / name).exists() for name in folders.FILES):
            try:
                same = self._read(folder / folders.CONFIG_FILE)._fingerprint == self._fingerprint
            except MotionPieceError:
                same = False
            if not same:
                raise MotionPieceError(
                    f"{folder} holds another tokenizer or processor; pass --overwrite "
                    "(overwrite=True) to replace it"
                )
        config = {
            "format": FORMAT,
            "format_version": VERSIONS[-1],
            "tokenizer_fingerprint": self._fingerprint,
            "tolerance": tolerance,
            "envelope": envelope,
            "max_ids": max_ids,
            "time_horizon": self.time_horizon and int(self.time_horizon),
            "action_dim": self.action_dim and int(self.action_dim),
            "action_steps": self.action_steps,
        }
        folders.write(folder, PretrainedProcessor.__name__, config)
        if (folder / folders.TOKENIZER_FILE).exists():
            (folder / folders.TOKENIZER_FILE).delete()

    @classmethod
    def from_pretrained(cls, name_or_path: Any, **options: Any) -> PretrainedProcessor:
        """From a folder or a Hub repository. Needs transformers."""
        return cls._read(folders.find(name_or_path, folders.CONFIG_FILE, options))

    @classmethod
    def register_for_auto_class(cls, auto_class: str = "AutoProcessor") -> None:
        """`AutoProcessor` calls this on loading. `save_pretrained` always writes `auto_map`."""

    @classmethod
    def _read(cls, file: Location) -> PretrainedProcessor:
        """The name "universal" moves on to newer vocabularies, so the fingerprint decides."""
        with documents.reading(file, FORMAT, VERSIONS) as config:
            given = config["tolerance"], config["envelope"], config["max_ids"]
            shape = {name: config[name] for name in ("time_horizon", "action_dim", "action_steps")}
            for name in vocabularies.FILES:
                processor = cls(*given, **shape, vocabulary=name)
                if processor._fingerprint == config["tokenizer_fingerprint"]:
                    return processor
            raise ValueError("this release has no vocabulary with its fingerprint")

    @property
    def _fingerprint(self) -> str:
        return _shaped(*self._settings, *_SAMPLE_SHAPE, None).action_tokenizer.fingerprint

    def _called(self, horizon: int | None, width: int | None) -> MotionPieceProcessor:
        shaped = self.shaped(horizon, width)
        self.called_time_horizon, self.called_action_dim = shaped.time_horizon, shaped.action_dim
        return shaped


def _first(*values: int | None) -> int | None:
    return next((value for value in values if value is not None), None)


@functools.lru_cache(maxsize=64)
def _shaped(
    vocabulary: str,
    tolerance: float,
    envelope: tuple[float, ...],
    max_ids: int,
    horizon: int,
    width: int,
    action_steps: int | None,
) -> MotionPieceProcessor:
    tokenizer = Tokenizer.pretrained(
        horizon, width, tolerance, vocabulary=vocabulary, envelope=envelope
    )
    return MotionPieceProcessor(tokenizer, action_steps=action_steps, max_ids=max_ids)
