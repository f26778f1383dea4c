"""A vocabulary over integer cells."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native, documents
from motionpiece.cells.arguments import (
    cell_array,
    flatten_rows,
    id_array,
    thread_count,
    whole,
    wholes,
)
from motionpiece.errors import MotionPieceError
from motionpiece.storage import Location

HELD = -1
"""A slot's `zero` when it makes an atom on frame 0 and whenever it changes."""
DENSE = -2
"""A slot's `zero` when it makes an atom on every frame."""
INACTIVE = -1
"""The cell of a slot that a chunk does not use."""

_SPARSE_BPE_FORMAT = "actioncodec2_sparse_bpe"
_SPARSE_BPE_FILE = "sparse_bpe.json"


def slot_kinds(zero: Iterable[int | None]) -> list[int]:
    """`zero` as numbers; None is another way to write HELD."""
    if isinstance(zero, Iterable):
        zero = [HELD if value is None else value for value in zero]
    return wholes("zero", zero)


def _merges(name: str, merges: Iterable[Sequence[int]], size: int) -> list[tuple[int, ...]]:
    if not isinstance(merges, Iterable):
        raise MotionPieceError(f"{name} must be a list, not {merges!r:.60}")
    checked = [tuple(wholes(name, merge)) for merge in merges]
    if any(len(merge) != size for merge in checked):
        raise MotionPieceError(f"each of {name} must have {size} numbers")
    return checked


class CellCodec:
    """Encodes (chunks, horizon, slots) integer cells without loss. Immutable and thread-safe.

    Slot `d` holds values in `[0, bins[d])`. `zero[d]` is the value that makes no atom, or HELD, or
    DENSE. A spatial merge is `(a, b)` and a temporal merge `(left, right, offset)`.
    Atoms have the first ids, unless `atom_ids` gives each its own. The merges take the others.
    """

    def __init__(
        self,
        bins: Iterable[int],
        zero: Iterable[int | None],
        spatial_merges: Iterable[Sequence[int]] = (),
        lookahead: int = 8,
        temporal_merges: Iterable[Sequence[int]] = (),
        atom_ids: Iterable[int] = (),
    ) -> None:
        self._bins, self._zero = wholes("bins", bins), slot_kinds(zero)
        self._spatial = _merges("spatial_merges", spatial_merges, 2)
        self._lookahead = whole("lookahead", lookahead)
        self._temporal = _merges("temporal_merges", temporal_merges, 3)
        layout = _native.Layout(self._bins, self._zero)
        self._atom_ids = wholes("atom_ids", atom_ids) or list(range(layout.atom_count))
        self.native = _native.CellCodec(
            layout, self._spatial, self._lookahead, self._temporal, self._atom_ids
        )

    @property
    def bins(self) -> list[int]:
        return list(self._bins)

    @property
    def zero(self) -> list[int]:
        return list(self._zero)

    @property
    def lookahead(self) -> int:
        return self._lookahead

    @property
    def spatial_merges(self) -> list[tuple[int, ...]]:
        return list(self._spatial)

    @property
    def temporal_merges(self) -> list[tuple[int, ...]]:
        return list(self._temporal)

    @property
    def atom_ids(self) -> list[int]:
        """Of the slots' atoms in order, and then of E."""
        return list(self._atom_ids)

    @property
    def atoms_come_first(self) -> bool:
        return self._atom_ids == list(range(len(self._atom_ids)))

    @property
    def vocab_size(self) -> int:
        return self.native.size

    def encode(self, cells: ArrayLike, threads: int = 1) -> list[list[int]]:
        """(B, T, D) cells to one list of ids per chunk."""
        return self.native.encode(cell_array(cells), thread_count(threads))

    def encode_flat(
        self, cells: ArrayLike, threads: int = 1
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """(B, T, D) cells to `(tokens, offsets)`, the two buffers of an Arrow list array."""
        return self.native.encode_flat(cell_array(cells), thread_count(threads))

    def decode(
        self,
        rows: Iterable[Iterable[int]],
        horizon: int,
        active: ArrayLike | None = None,
        threads: int = 1,
    ) -> NDArray[np.int32]:
        """Rows of ids to (B, horizon, D) cells. `active` is (D,) or (B, D) flags; all by default.

        A rejected row raises a ValueError that names the row, the position and the reason.
        """
        return self.decode_flat(*flatten_rows(rows), horizon, active, threads)

    def decode_flat(
        self,
        tokens: ArrayLike,
        offsets: ArrayLike,
        horizon: int,
        active: ArrayLike | None = None,
        threads: int = 1,
    ) -> NDArray[np.int32]:
        """As `decode`, from what `encode_flat` returns."""
        flags = np.atleast_2d(np.asarray([True] * len(self._bins) if active is None else active))
        if flags.ndim != 2 or flags.shape[1] != len(self._bins):
            raise MotionPieceError(f"active needs {len(self._bins)} flags a row, not {flags.shape}")
        return self.native.decode(
            id_array("tokens", tokens),
            id_array("offsets", offsets),
            whole("horizon", horizon),
            flags.astype(bool).tolist(),
            thread_count(threads),
        )

    def spell(self, token: int) -> list[tuple[int, ...]]:
        """A token's atoms as (frame offset, slot, cell). E is on slot D."""
        return [tuple(atom) for atom in self.native.spell(whole("token", token))]

    def parts(self, token: int) -> tuple[int, ...]:
        """The two lower ids that a merge joins, or none for an atom."""
        return self._parts.get(whole("token", token, 0, self.vocab_size - 1), ())

    @cached_property
    def _parts(self) -> dict[int, tuple[int, ...]]:
        merged = sorted({*range(self.vocab_size)} - {*self._atom_ids})
        return {
            n: merge[:2] for n, merge in zip(merged, self._spatial + self._temporal, strict=True)
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes ActionCodec2Sparse's `sparse_bpe.json`, to that file or into that folder."""
        if not self.atoms_come_first:
            raise MotionPieceError(f"{_SPARSE_BPE_FILE} cannot hold atoms that follow merges")
        document = {
            "format": _SPARSE_BPE_FORMAT,
            "format_version": 1,
            "layout": {"bins": self._bins, "zero": [None if z == HELD else z for z in self._zero]},
            "lookahead": self._lookahead,
            "spatial_merges": self._spatial,
            "temporal_merges": self._temporal,
        }
        _sparse_bpe_file(path).write_bytes(json.dumps(document).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> CellCodec:
        """Reads what `save` or ActionCodec2Sparse wrote."""
        with documents.reading(_sparse_bpe_file(path), _SPARSE_BPE_FORMAT, [1]) as document:
            return cls(
                document["layout"]["bins"],
                document["layout"]["zero"],
                document["spatial_merges"],
                document["lookahead"],
                document["temporal_merges"],
            )

    def __reduce__(self) -> tuple[Any, ...]:
        merges = self._spatial, self._lookahead, self._temporal
        return CellCodec, (self._bins, self._zero, *merges, self._atom_ids)

    def __repr__(self) -> str:
        return f"CellCodec(slots={len(self._bins)}, vocab_size={self.vocab_size})"


def _sparse_bpe_file(path: str | os.PathLike[str]) -> Location:
    return Location.of(Path(path) / _SPARSE_BPE_FILE if os.path.isdir(path) else path)
