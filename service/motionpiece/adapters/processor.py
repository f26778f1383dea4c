"""A tokenizer with FAST's calling conventions, and the folder that `AutoProcessor` loads."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from motionpiece import documents
from motionpiece.adapters.coefficients import MIN_TOKEN, CoefficientText
from motionpiece.adapters.normalization import Normalization
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.quantize.arrays import float_array
from motionpiece.storage import Location
from motionpiece.tokenizer.repair import RowStatus
from motionpiece.tokenizer.tokenizer import Actions, Tokenizer, Where

FORMAT, VERSION = "motionpiece_processor", 1
CONFIG_FILE = "processor_config.json"
# Not tokenizer.json, which would overwrite a text tokenizer saved in the same folder.
TOKENIZER_FILE = "motionpiece_tokenizer.json"
MAX_WIDTH = 4096

_MODULE = "processing_motionpiece"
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


class MotionPieceProcessor:
    """Takes and returns actions as a host has them: normalized, and perhaps padded.

    Args:
        normalization: the host's, with one entry for each of its columns. Those after the
            tokenizer's are padding.
        columns: the tokenizer's columns in the host's order; by default all.
        action_steps: the frames that `bpe_tokenizer` describes; by default the horizon.
    """

    min_token = MIN_TOKEN

    def __init__(
        self,
        tokenizer: Tokenizer,
        normalization: Normalization | None = None,
        columns: Sequence[str] | None = None,
        action_steps: int | None = None,
    ) -> None:
        # Not named `tokenizer`: on a processor, transformers takes that for the text tokenizer.
        self.action_tokenizer = tokenizer
        self._used = tokenizer.match_columns(columns or tokenizer.column_names)
        self.columns = tuple(tokenizer.columns[index] for index in self._used)
        if len(set(self._used)) != len(self._used):
            raise MotionPieceError("a column is named twice")
        self.normalization = normalization or Normalization.identity(len(self._used))
        self.vocab_size, self.time_horizon = tokenizer.vocab_size, tokenizer.horizon
        self.action_dim = whole(
            "the host's number of columns", self.normalization.width, len(self._used), MAX_WIDTH
        )
        steps = self.time_horizon if action_steps is None else action_steps
        self.action_steps = whole("action_steps", steps, 1, self.time_horizon)

        self._unpadded = self.normalization.resized(len(self._used))
        self._padding = self.normalization.normalize(np.zeros(self.action_dim))[len(self._used) :]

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
        actions = self._unpadded.restore(chunks[..., :width])
        return self.action_tokenizer.encode(actions, columns=self._used)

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
        rows = tokens.tolist() if hasattr(tokens, "tolist") else tokens
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
        if rows and isinstance(rows[0], Integral):
            rows = [rows]
        # Hosts pass no state. A relative column needs none: zero is the robot's present pose.
        resting = [0.0 if column.relative else column.median for column in self.columns]
        actions, statuses = self.action_tokenizer.decode(
            rows,
            repair,
            columns=self._used,
            cut_off=cut_off,
            fallback=resting if repair else None,
            return_status=True,
        )
        for row, status in enumerate(statuses):
            if not status.ok:
                _warn_of_repair(row, status)
        padded = np.pad(actions, ((0, 0), (0, 0), (0, self.action_dim - len(self._used))))
        return self.normalization.normalize(padded)[..., :width]

    @functools.cached_property
    def bpe_tokenizer(self) -> CoefficientText:
        """With `scale` and `min_token`, what LeRobot's pi0_fast reads instead of `decode`."""
        edges = [c.kind.decoded_range(c.reach, c.tolerance) for c in self.columns]
        largest = np.abs(self._unpadded.normalize(np.transpose(edges))).max(axis=0)
        largest = np.append(largest, np.abs(self._padding) + 1)
        return CoefficientText(self.decode, self.action_steps, largest)

    @property
    def scale(self) -> Actions:
        """FAST's `scale`, but with one value for each column: shape (D,)."""
        return self.bpe_tokenizer.scale

    def save_pretrained(self, save_directory: Where) -> None:
        """Writes the folder. The config goes last and names the tokenizer that it belongs to."""
        folder, name = Location.of(save_directory), MotionPieceProcessor.__name__
        self.action_tokenizer.save(folder / TOKENIZER_FILE)
        (folder / f"{_MODULE}.py").write_bytes(_MODULE_SOURCE)
        config = {
            "format": FORMAT,
            "format_version": VERSION,
            "processor_class": name,
            "auto_map": {"AutoProcessor": f"{_MODULE}.{name}"},
            "tokenizer_fingerprint": self.action_tokenizer.fingerprint,
            "columns": [column.name for column in self.columns],
            "centre": self.normalization.centre,
            "spread": self.normalization.spread,
            "action_steps": self.action_steps,
        }
        (folder / CONFIG_FILE).write_bytes(documents.to_bytes(config))

    @classmethod
    def from_pretrained(cls, name_or_path: Any, **options: Any) -> MotionPieceProcessor:
        """From a folder or a Hub repository. Needs transformers."""
        from transformers.utils import cached_file

        hub = {name: options[name] for name in _HUB_OPTIONS if name in options}
        config_file, tokenizer_file = (
            Location.of(cached_file(name_or_path, name, **hub))
            for name in (CONFIG_FILE, TOKENIZER_FILE)
        )
        with documents.reading(config_file, FORMAT, [VERSION]) as config:
            tokenizer = Tokenizer.load(tokenizer_file)
            if config["tokenizer_fingerprint"] != tokenizer.fingerprint:
                raise ValueError(f"it was exported with another {TOKENIZER_FILE}; export again")
            normalization = Normalization(config["centre"], config["spread"])
            return cls(tokenizer, normalization, config["columns"], config["action_steps"])

    @classmethod
    def register_for_auto_class(cls, auto_class: str = "AutoProcessor") -> None:
        """`AutoProcessor` calls this on loading. `save_pretrained` always writes `auto_map`."""

    def __reduce__(self) -> tuple[Any, ...]:
        names = [column.name for column in self.columns]
        return type(self), (self.action_tokenizer, self.normalization, names, self.action_steps)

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


def _warn_of_repair(row: int, status: RowStatus) -> None:
    held = "takes the training data's median pose (no motion, in relative and delta columns)"
    if status.frames:
        coarser = status.held == "coarser"
        held = "lacks detail" if coarser else f"holds still after {status.frames} frames"
    message = f"row {row}, position {status.kept}: {status.reason}; its chunk {held}"
    # Unlike `warn`, this shows a repeated message again: each one is a chunk sent to a robot.
    warnings.warn_explicit(message, MotionPieceWarning, __file__, 0, __name__)
