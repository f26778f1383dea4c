"""A tokenizer with FAST's calling conventions, and the folder that `AutoProcessor` loads."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from motionpiece import _native, documents
from motionpiece.adapters import bounds, folders
from motionpiece.adapters.coefficients import MIN_TOKEN, CoefficientText
from motionpiece.adapters.folders import CONFIG_FILE, TOKENIZER_FILE
from motionpiece.adapters.normalization import Normalization
from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError, MotionPieceWarning, RepairError
from motionpiece.quantize.arrays import float_array
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.facts import Actions
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.repair import RowStatus
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

FORMAT, VERSIONS = "motionpiece_processor", (1, 2)
MAX_WIDTH = 4096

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
        end_token: for formats 1 and 2, whose rows have no end token: add one, within `max_ids`.
            Decoding then takes only the ids below that one.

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
        # Naming no columns saves checking them on each call.
        whole_robot = self._used == tuple(range(tokenizer.action_dim))
        self._columns = None if whole_robot and tokenizer._model.names.one_layout else self._used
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

        self.end_token = bool(end_token) and tokenizer.end_token is None
        self.vocab_size += self.end_token
        self.encoder = tokenizer
        if max_ids is not None:
            fewest = max(tokenizer.codec.atom_ids) + 1 + self.end_token
            self.encoder = _with_first_ids(
                tokenizer, whole("max_ids", max_ids, fewest) - self.end_token
            )
        self.max_ids = self.encoder.vocab_size + self.end_token
        self._reader = self.encoder if self.end_token else tokenizer
        self.limits = self._float32_limits = None
        if limits is not None:
            self.limits = bounds.resolved(limits, [column.name for column in self.columns])
            nothing = np.empty((0, self.time_horizon, len(self._used)))
            self.limits.apply(self.columns, nothing, in_use(tokenizer.rotations, self._used))
            self._float32_limits = bounds.narrowed(self.limits, self._unpadded)

    def __setattr__(self, name: str, value: Any) -> None:
        """Hosts such as starVLA state their shape by setting FAST's attributes."""
        if name in ("time_horizon", "action_dim") and value != vars(self).get(name, value):
            if value is None:
                return
            flag = "fit with --horizon" if name == "time_horizon" else "export with --pad-to"
            raise MotionPieceError(
                f"the host sets {name} to {value}, and this export's is {vars(self)[name]}; {flag} "
                f"{value}, or use `motionpiece export pretrained`, which takes any shape"
            )
        super().__setattr__(name, value)

    def __call__(self, action_chunk: Any) -> list[list[int]]:
        """(B, H, D) or (H, D), NumPy or torch, to a list of rows of ids, even for one chunk."""
        given = float_array(action_chunk, "action_chunk")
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
        rows = self.encoder.encode(actions, columns=self._columns, end=self.end_token)
        if self.encoder.end_token and any(_native.GATE_TOKEN in row for row in rows):
            message = (
                "some actions lie outside the tokenizer's envelope, so a policy cannot write them; "
                "check the host's statistics, or export `tokenizer.with_envelope(low, high)`"
            )
            warnings.warn(message, MotionPieceWarning, stacklevel=2)
        return rows

    def decode(
        self,
        tokens: Any,
        *,
        time_horizon: int | None = None,
        action_dim: int | None = None,
        repair: bool = True,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
    ) -> Actions:
        """Rows of ids to normalized float64 (B, H, D).

        A damaged or cut-off row is repaired as in `Tokenizer.decode`, with a warning each time.
        One that says too little holds `fallback`, the robot's normalized pose, or else raises a
        RepairError. Without `repair`, any damaged row raises a ValueError.
        """
        width = self.action_dim if action_dim is None else action_dim
        self._check_shape(self.time_horizon if time_horizon is None else time_horizon, width)
        if fallback is not None:
            pose = float_array(fallback, "fallback")
            self._check_shape(self.time_horizon, pose.shape[-1] if pose.ndim else 0)
            fallback = self._unpadded.restore(pose[..., : len(self._used)])
        chunks = self._decode(tokens, self.limits, repair, cut_off, fallback)
        return chunks if width == self.action_dim else chunks[..., :width]

    def _decode(
        self,
        tokens: Any,
        limits: Limits | None,
        repair: bool = True,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
    ) -> Actions:
        tokens = tokens if isinstance(tokens, Sized) else list(tokens)
        decode = functools.partial(
            self._reader.decode, tokens, columns=self._columns, limits=limits, end=self.end_token
        )
        actions, statuses = None, list[RowStatus]()
        if self._reader._model.envelope is None and cut_off is False and len(tokens):
            with suppress(MotionPieceError):  # An export of release 0.1.0 clamps no whole row.
                actions = decode()
        if actions is None:
            actions, statuses = decode(
                repair, cut_off=cut_off, fallback=fallback, return_status=True
            )
        for row, status in enumerate(statuses):
            if status.clamped or not status.ok:
                _report(row, status)
        chunks = self._unpadded.normalize(actions if actions.ndim > 2 else actions[None])
        if not len(self._padding):
            return chunks
        padded = np.empty((*chunks.shape[:2], self.action_dim))
        padded[..., : len(self._used)], padded[..., len(self._used) :] = chunks, self._padding
        return padded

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
        return CoefficientText(self._decode_for_lerobot, self.action_steps, largest, self.max_ids)

    @property
    def scale(self) -> Actions:
        """FAST's `scale`, but with one value for each column: shape (D,)."""
        return self.bpe_tokenizer.scale

    def save_pretrained(self, save_directory: Where, *, overwrite: bool = False) -> None:
        """Writes the folder. It replaces a different tokenizer only with `overwrite`."""
        config, tokenizer = self._config(), self.action_tokenizer
        folders.write(save_directory, MotionPieceProcessor, tokenizer, config, overwrite)

    def _config(self) -> documents.Document:
        return {
            "format": FORMAT,
            "format_version": VERSIONS[-1],
            "tokenizer_fingerprint": self.action_tokenizer.fingerprint,
            "columns": [column.name for column in self.columns],
            "centre": self.normalization.centre,
            "spread": self.normalization.spread,
            "action_steps": self.action_steps,
            "flipped": self.normalization.flipped,
            "inverse_spread": self.normalization.inverse_spread,
            "limits": self.limits and bounds.to_json(self.limits),
            "max_ids": self.max_ids if self.max_ids < self.vocab_size else None,
            "end_token": self.end_token,
        }

    @classmethod
    def from_pretrained(cls, name_or_path: Any, **options: Any) -> MotionPieceProcessor:
        """From a folder or a Hub repository. Needs transformers."""
        config_file, tokenizer_file = (
            folders.find(name_or_path, name, options) for name in (CONFIG_FILE, TOKENIZER_FILE)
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


def _report(row: int, status: RowStatus) -> None:
    """Hosts read no statuses, so a row whose start is uncertain is refused."""
    cause = f"position {status.kept}: {status.reason}"
    if status.held == "rough":
        raise RepairError([row], cause)
    message = f"row {row}, {cause}; its chunk " + {
        "coarser": "lacks detail",
        "last frame": f"holds still after {status.frames} frames",
    }.get(status.held, "holds still")
    if status.ok:
        message = f"row {row} asks for values outside the envelope, and was held inside it"
    # Unlike `warn`, this shows a repeated message again: each one is a chunk sent to a robot.
    warnings.warn_explicit(message, MotionPieceWarning, __file__, 0, __name__)
