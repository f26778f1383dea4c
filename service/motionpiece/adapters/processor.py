"""A tokenizer with FAST's calling conventions, and the folder that `AutoProcessor` loads."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from motionpiece import _native, documents
from motionpiece.adapters import bounds
from motionpiece.adapters.coefficients import MIN_TOKEN, CoefficientText
from motionpiece.adapters.normalization import Normalization
from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.quantize.arrays import float_array
from motionpiece.storage import Location
from motionpiece.tokenizer import hub
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.padding import Padded, unpad_rows
from motionpiece.tokenizer.repair import RowStatus
from motionpiece.tokenizer.tokenizer import Actions, Tokenizer, Where

FORMAT, VERSIONS = "motionpiece_processor", (1, 2)
CONFIG_FILE = "processor_config.json"
TOKENIZER_FILE = hub.FILE
MAX_WIDTH = 4096

_MODULE = "processing_motionpiece"
FILES = (CONFIG_FILE, TOKENIZER_FILE, f"{_MODULE}.py")
# The class stays in the package. One defined here would live in transformers' module cache, where
# a spawned worker cannot import it to unpickle.
_MODULE_SOURCE = b'''"""Lets AutoProcessor find its class in the motionpiece package."""

from motionpiece.adapters import MotionPieceProcessor

__all__ = ["MotionPieceProcessor"]
'''
_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)
_PADDING_SLACK = 1e-4  # in normalized units; far above float32 rounding
_NEGLIGIBLE = 2**-12  # of a tolerance; the encoder keeps a margin of four times as much


class MotionPieceProcessor:
    """Takes and returns actions as a host has them: normalized, and perhaps padded.

    Args:
        normalization: the host's, with one entry for each of its columns. Those after the
            tokenizer's are padding.
        columns: the tokenizer's columns in the host's order; by default all.
        action_steps: the frames that `bpe_tokenizer` describes; by default the horizon.
        limits: applied to every decoded chunk, in the tokenizer's units.
        max_ids: rows are written with only so many of the first ids, which makes them longer.
            Decoding takes all ids.
        end_token: rows end in one more id, within `max_ids`, so that a host without a mask notices
            a row that was cut off. Decoding then takes only the ids below that one.

    Attributes:
        encoder: the tokenizer with only `max_ids` ids. Build a mask from this one.
    """

    min_token = MIN_TOKEN

    def __init__(
        self,
        tokenizer: Tokenizer,
        normalization: Normalization | None = None,
        columns: Sequence[str] | None = None,
        action_steps: int | None = None,
        limits: Limits | None = None,
        max_ids: int | None = None,
        end_token: bool = False,
    ) -> None:
        # Not named `tokenizer`: on a processor, transformers takes that for the text tokenizer.
        self.action_tokenizer = tokenizer
        self._used = tokenizer.match_columns(columns or tokenizer.column_names)
        self.columns = tuple(tokenizer.columns[index] for index in self._used)
        if len(set(self._used)) != len(self._used):
            raise MotionPieceError("a column is named twice")
        given = normalization or Normalization.identity(len(self._used))
        self.vocab_size, self.time_horizon = tokenizer.vocab_size, tokenizer.horizon
        self.action_dim = whole(
            "the host's number of columns", given.width, len(self._used), MAX_WIDTH
        )
        inverse = given.inverse_spread if self._needs_inverse_spread(given) else ()
        self.normalization = dataclasses.replace(given, inverse_spread=inverse, statistics=None)
        steps = self.time_horizon if action_steps is None else action_steps
        self.action_steps = whole("action_steps", steps, 1, self.time_horizon)

        self._unpadded = self.normalization.resized(len(self._used))
        self._padding = self.normalization.normalize(np.zeros(self.action_dim))[len(self._used) :]

        self.end_token = bool(end_token)
        self.vocab_size += self.end_token
        self.encoder = tokenizer
        if max_ids is not None:
            fewest = max(tokenizer.codec.atom_ids) + 1 + self.end_token
            self.encoder = _with_first_ids(
                tokenizer, whole("max_ids", max_ids, fewest) - self.end_token
            )
        self.max_ids = self.encoder.vocab_size + self.end_token
        self._reader = self.encoder if self.end_token else tokenizer
        self._quick = _native.QuickCodec(
            writing=self.encoder._model.native,
            reading=self._reader._model.native,
            columns=self._used,
            centre=self._unpadded.centre,
            spread=self._unpadded._signed_spread().tolist(),
            padding=self._padding.tolist(),
            slack=_PADDING_SLACK,
            end_token=self.encoder.vocab_size if self.end_token else None,
        )
        self.limits = self._float32_limits = None
        if limits is not None:
            self.limits = bounds.resolved(limits, [column.name for column in self.columns])
            tokenizer.decode([], columns=self._used, limits=self.limits)  # refuses bad ones now
            self._float32_limits = bounds.narrowed(self.limits, self._unpadded)

    def __call__(self, action_chunk: Any) -> list[list[int]]:
        """(B, H, D) or (H, D), NumPy or torch, to a list of rows of ids, even for one chunk."""
        if rows := self._quick.encode(action_chunk):
            return rows
        given = float_array(action_chunk, "action_chunk")
        if given is not action_chunk and (rows := self._quick.encode(given)):
            return rows
        chunks, width = given[None] if given.ndim == 2 else given, len(self._used)
        if chunks.ndim != 3:
            raise MotionPieceError(f"actions must be (B, H, D) or (H, D), not {given.shape}")
        self._check_shape(*chunks.shape[1:])
        if chunks.shape[2] > width:
            still = np.abs(chunks[..., width:] - self._padding) <= _PADDING_SLACK
            if not still.all():
                column = width + still.all(axis=(0, 1)).argmin()
                raise MotionPieceError(
                    f"column {column} holds values, but the tokenizer has {width} columns and "
                    "takes the rest for padding"
                )
            chunks = chunks[..., :width]
        actions = self._unpadded.restore(chunks)
        return self.encoder.encode(actions, columns=self._used, end=self.end_token)

    def decode(
        self,
        tokens: Any,
        *,
        time_horizon: int | None = None,
        action_dim: int | None = None,
        repair: bool = True,
        cut_off: ArrayLike = False,
    ) -> Actions:
        """Rows of ids to normalized float64 (B, H, D).

        A damaged or cut-off row is repaired as in `Tokenizer.decode`, with a warning each time.
        Without `repair` a damaged row raises a ValueError.
        """
        width = self.action_dim if action_dim is None else action_dim
        self._check_shape(self.time_horizon if time_horizon is None else time_horizon, width)
        chunks = self._decode(tokens, self.limits, repair, cut_off)
        return chunks if width == self.action_dim else chunks[..., :width]

    def _decode(
        self, tokens: Any, limits: Limits | None, repair: bool = True, cut_off: ArrayLike = False
    ) -> Actions:
        chunks = self._quick.decode(tokens) if limits is None and cut_off is False else None
        if chunks is not None:
            return chunks
        chunks = self._unpadded.normalize(self._decode_any(tokens, limits, repair, cut_off))
        if not len(self._padding):
            return chunks
        padded = np.empty((*chunks.shape[:2], self.action_dim))
        padded[..., : len(self._used)], padded[..., len(self._used) :] = chunks, self._padding
        return padded

    def _decode_any(
        self, tokens: Any, limits: Limits | None, repair: bool, cut_off: ArrayLike
    ) -> Actions:
        tokens = unpad_rows(*tokens) if isinstance(tokens, Padded) else tokens
        rows = tokens.tolist() if hasattr(tokens, "tolist") else tokens
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
        if rows and isinstance(rows[0], Integral):
            rows = [rows]
        # Hosts pass no state. A relative column needs none: zero is the robot's present pose.
        resting = [0.0 if column.relative else column.median for column in self.columns]
        actions, statuses = self._reader.decode(
            rows,
            repair,
            columns=self._used,
            cut_off=cut_off,
            fallback=resting if repair else None,
            limits=limits,
            end=self.end_token,
            return_status=True,
        )
        for row, status in enumerate(statuses):
            if not status.ok:
                _warn_of_repair(row, status)
        return actions

    def _decode_for_lerobot(self, tokens: Any) -> Actions:
        chunks = self._decode(tokens, self._float32_limits)
        if self.normalization.inverse_spread:
            chunks *= np.divide(self.normalization.spread, self.normalization.inverse_spread)
        return chunks

    @functools.cached_property
    def bpe_tokenizer(self) -> CoefficientText:
        """With `scale` and `min_token`, what LeRobot's pi0_fast reads instead of `decode`."""
        edges = [c.kind.decoded_range(c.reach, c.tolerance) for c in self.columns]
        largest = np.abs(self._unpadded.normalize(np.transpose(edges))).max(axis=0)
        largest = np.append(largest, np.abs(self._padding) + 1)
        return CoefficientText(self._decode_for_lerobot, self.action_steps, largest)

    @property
    def scale(self) -> Actions:
        """FAST's `scale`, but with one value for each column: shape (D,)."""
        return self.bpe_tokenizer.scale

    def save_pretrained(self, save_directory: Where) -> None:
        """Writes the folder. The config goes last and names the tokenizer that it belongs to."""
        folder, name = Location.of(save_directory), MotionPieceProcessor.__name__
        self.action_tokenizer.save(folder / TOKENIZER_FILE)
        (folder / f"{_MODULE}.py").write_bytes(_MODULE_SOURCE)
        # An older release would ignore these, so it must be made to refuse them.
        later = {
            "flipped": self.normalization.flipped,
            "inverse_spread": self.normalization.inverse_spread,
            "limits": self.limits and bounds.to_json(self.limits),
            "max_ids": self.max_ids if self.max_ids < self.vocab_size else None,
            "end_token": self.end_token,
        }
        later = later if any(later.values()) else {}
        config = {
            "format": FORMAT,
            "format_version": 2 if later else 1,
            "processor_class": name,
            "auto_map": {"AutoProcessor": f"{_MODULE}.{name}"},
            "tokenizer_fingerprint": self.action_tokenizer.fingerprint,
            "columns": [column.name for column in self.columns],
            "centre": self.normalization.centre,
            "spread": self.normalization.spread,
            "action_steps": self.action_steps,
            **later,
        }
        (folder / CONFIG_FILE).write_bytes(documents.to_bytes(config))

    @classmethod
    def from_pretrained(cls, name_or_path: Any, **options: Any) -> MotionPieceProcessor:
        """From a folder or a Hub repository. Needs transformers."""
        from transformers.utils import cached_file

        where = {name: options[name] for name in _HUB_OPTIONS if name in options}
        config_file, tokenizer_file = (
            Location.of(cached_file(name_or_path, name, **where))
            for name in (CONFIG_FILE, TOKENIZER_FILE)
        )
        with documents.reading(config_file, FORMAT, VERSIONS) as config:
            tokenizer = Tokenizer.load(tokenizer_file)
            if config["tokenizer_fingerprint"] != tokenizer.fingerprint:
                raise ValueError(f"it was exported with another {TOKENIZER_FILE}; export again")
            if config["format_version"] == 1:
                config.update(
                    flipped=(), inverse_spread=(), limits=None, max_ids=None, end_token=False
                )
            return cls(
                tokenizer,
                Normalization(
                    config["centre"], config["spread"], config["flipped"], config["inverse_spread"]
                ),
                config["columns"],
                config["action_steps"],
                None if config["limits"] is None else bounds.from_json(config["limits"]),
                config["max_ids"],
                config["end_token"],
            )

    @classmethod
    def register_for_auto_class(cls, auto_class: str = "AutoProcessor") -> None:
        """`AutoProcessor` calls this on loading. `save_pretrained` always writes `auto_map`."""

    def __reduce__(self) -> tuple[Any, ...]:
        names = [column.name for column in self.columns]
        given = self.action_tokenizer, self.normalization, names, self.action_steps
        return type(self), (*given, self.limits, self.max_ids, self.end_token)

    def _needs_inverse_spread(self, normalization: Normalization) -> bool:
        """Could the host's restoring by another spread move a value by enough to matter?"""
        spreads = normalization.spread, normalization.inverse_spread
        for column, spread, inverse in zip(self.columns, *spreads, strict=False):
            low, high = column.kind.decoded_range(column.reach, column.tolerance)
            moved = abs(1 - inverse / spread) * (high - low) / 2 * self.time_horizon**column.delta
            if moved > _NEGLIGIBLE * column.tolerance:
                return True
        return False

    def _check_shape(self, horizon: int, width: int) -> None:
        if horizon != self.time_horizon:
            raise MotionPieceError(
                f"the host's chunks have {horizon} frames and the tokenizer's have "
                f"{self.time_horizon}; fit with --horizon {horizon}"
            )
        if width not in (len(self._used), self.action_dim):
            advice = f"; export with --pad-to {width}" if width > len(self._used) else ""
            raise MotionPieceError(
                f"the host's chunks have {width} columns, not {self.action_dim}{advice}"
            )


def _with_first_ids(tokenizer: Tokenizer, count: int) -> Tokenizer:
    """Without the merges from id `count` on. Its rows mean the same to the whole tokenizer."""
    codec, atoms = tokenizer.codec, tokenizer.codec.atom_ids
    if count >= tokenizer.vocab_size:
        return tokenizer
    merges = codec.temporal_merges[: count - len(atoms)]
    fewer = CellCodec(codec.bins, codec.zero, (), codec.lookahead, merges, atoms)
    return Tokenizer(dataclasses.replace(tokenizer._model, codec=fewer))


def _warn_of_repair(row: int, status: RowStatus) -> None:
    held = "takes the training data's median pose (no motion, in relative and delta columns)"
    if status.frames:
        coarser = status.held == "coarser"
        held = "lacks detail" if coarser else f"holds still after {status.frames} frames"
    message = f"row {row}, position {status.kept}: {status.reason}; its chunk {held}"
    # Unlike `warn`, this shows a repeated message again: each one is a chunk sent to a robot.
    warnings.warn_explicit(message, MotionPieceWarning, __file__, 0, __name__)
