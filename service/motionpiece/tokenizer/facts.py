"""What a `Tokenizer` says about itself and its columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Used, float_array
from motionpiece.quantize.chunks import Windowing
from motionpiece.quantize.column import Column
from motionpiece.quantize.rotations import RotationGroup
from motionpiece.tokenizer import envelope as envelopes
from motionpiece.tokenizer.display import as_html
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.relative import with_states
from motionpiece.tokenizer.robots import Robot
from motionpiece.tokenizer.seen import episode_hash
from motionpiece.tokenizer.selection import Columns, Robots, Selector

Actions = NDArray[np.float64]


class Facts:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._select = Selector(model)
        self._all, self._used = self._select.used(None), self._select.used

    @property
    def horizon(self) -> int:
        """The number of frames in a chunk, H."""
        return self._model.horizon

    @property
    def basis(self) -> str:
        """Either "cosine" or "time"."""
        return self._model.version.basis.name

    @property
    def action_dim(self) -> int:
        """The number of columns, D, of all its robots together."""
        return len(self._all)

    @property
    def vocab_size(self) -> int:
        """The number of ids. A small corpus can leave it below what `fit` was allowed."""
        return self._model.codec.vocab_size

    @property
    def tolerance(self) -> Actions:
        """The (D,) largest errors that decoding may leave, in the data's units."""
        return np.array([column.tolerance for column in self._model.columns])

    @property
    def envelope(self) -> Actions:
        """The (2, D) lowest and highest numbers that a policy's rows can decode to.

        They are the extremes of the training data and 1% more. For a rotation, and for an angle
        that crosses its seam, the envelope is tighter than bounds on each number can say.
        """
        return envelopes.in_own_units(self.columns, self._model.spans)

    @property
    def end_token(self) -> int | None:
        """The id that ends every row, or None in formats 1 and 2."""
        return self._model.end_token

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names that the data gave its columns, or else action.0, action.1 and so on."""
        return self._model.names.names

    @property
    def robots(self) -> dict[str, tuple[str, ...]]:
        """The names of each robot's columns, which are those called ROBOT/column."""
        names = self.column_names
        return {robot: tuple(names[n] for n in own) for robot, own in self._select.robots.items()}

    @property
    def columns(self) -> tuple[Column, ...]:
        """Each column's name, scheme, tolerance, reach, median and kind."""
        return self._model.columns

    @property
    def rotations(self) -> tuple[RotationGroup, ...]:
        """Each rotation's kind, columns, frame and unit."""
        return self._model.rotations

    @property
    def fps(self) -> float | None:
        """The rate in Hz that the commands resample datasets to, or None if they do not."""
        return self._model.fps

    @property
    def state_columns(self) -> tuple[str, ...]:
        """Where the training datasets kept the state that relative columns refer to."""
        return self._model.state_columns

    @property
    def codec(self) -> CellCodec:
        """The lossless layer. After the markers' slot, each column has `slot_count` of its own."""
        return self._model.codec

    @property
    def tiers(self) -> int:
        """A horizon at which `codec.decode` takes what lies between a head and an end token."""
        return self._model.quantizer.far_frames(self._all)

    @property
    def fingerprint(self) -> str:
        """A hash of all that affects tokens and what they decode to, the envelope included."""
        return self._model.fingerprint

    def parts(self, token: int) -> tuple[int, ...]:
        """Returns the two lower ids that a token joins, or none if it is not a merge.

        After a vocabulary has grown, a model can start each new embedding from those of its parts.
        """
        return self.codec.parts(token)

    def has_seen(
        self, episode: ArrayLike, *, columns: Columns = None, robot: str | None = None
    ) -> bool | None:
        """Says whether the fit saw this (T, D) episode, or returns None if the file cannot tell.

        The file has a hash of each episode's values. Of a large corpus it keeps 16,384.
        """
        actions, used = float_array(episode, "episode"), tuple(self._used(columns, robot))
        if actions.shape[1:] != (len(used),):
            raise MotionPieceError(f"episode must have shape (T, {len(used)}), not {actions.shape}")
        seen = self._model.seen
        return None if seen is None else seen.holds(episode_hash(actions, used))

    def to_relative(
        self,
        chunks: ArrayLike,
        states: ArrayLike,
        *,
        columns: Columns = None,
        robot: str | None = None,
    ) -> Actions:
        """Makes (..., H, D) actions relative to the (..., D) states at their start, for `encode`.

        Relative rotations are composed, and other relative columns subtracted.
        """
        return with_states(
            self.windowing().relative_to, chunks, states, tuple(self._used(columns, robot))
        )

    def to_absolute(
        self,
        chunks: ArrayLike,
        states: ArrayLike,
        *,
        columns: Columns = None,
        robot: str | None = None,
    ) -> Actions:
        """Turns what `decode` returns into actions again. It is the inverse of `to_relative`."""
        return with_states(
            self.windowing().absolute, chunks, states, tuple(self._used(columns, robot))
        )

    def match_columns(self, names: Sequence[str], named: bool = True) -> tuple[int, ...]:
        """The position here of each of a dataset's columns. Raises unless all can be matched."""
        return self._model.names.match(Robot(tuple(names), named))

    def columns_of(self, robot: Robots, columns: Columns = None) -> list[Used]:
        """Returns the positions of the columns of each entry of `robot`, or of the one robot."""
        return self._select.of_each(robot, columns)

    def windowing(self, stride: int = 1) -> Windowing:
        """What cuts episodes into this tokenizer's chunks."""
        kinds, relative = zip(*((c.kind, c.relative) for c in self.columns), strict=True)
        return Windowing(self.horizon, whole("stride", stride, 1), kinds, relative, self.rotations)

    def __repr__(self) -> str:
        return (
            f"Tokenizer(horizon={self.horizon}, action_dim={self.action_dim}, "
            f"vocab_size={self.vocab_size})"
        )

    def _repr_html_(self) -> str:
        return as_html(self._model)
