"""An encoded folder as a PyTorch dataset."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch

from motionpiece.cells.arguments import whole
from motionpiece.encoded.parts import Receipt, read_table
from motionpiece.encoded.records import read_manifest
from motionpiece.errors import MotionPieceError
from motionpiece.storage import Location
from motionpiece.tokenizer.selection import Columns
from motionpiece.tokenizer.tokenizer import Tokenizer, Where
from motionpiece.torch.order import Order, Sampler, Weights, draws_of


class TokenDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """The rows of an encoded folder, here or behind a URI, already weighted and shuffled.

    A sample is a dict of the row's columns, those of `--keep` included. Its `robot` is what
    `robot=` takes for that row: a name, or None for all columns, or else the columns' positions.
    Read it in order, as `sampler` does, and each process holds only a few parts at a time.

    Args:
        tokenizer: by default the folder's own. It may be one that extends that.
        weights: {dataset: how often each of its rows counts}, or "equal" for equal shares.
        shuffle: False keeps the stored order.
        window: how many parts of a dataset are shuffled together.
    """

    def __init__(
        self,
        folder: Where,
        tokenizer: Tokenizer | None = None,
        *,
        weights: Weights = None,
        shuffle: bool = True,
        seed: int = 0,
        window: int = 4,
    ) -> None:
        self._folder = Location.of(folder).resolved()
        manifest = read_manifest(self._folder)
        if manifest.job["command"] != "encode":
            raise MotionPieceError(f"{self._folder} holds decoded actions, and no tokens")
        if (tokenizer := tokenizer or manifest.tokenizer()) is None:
            raise MotionPieceError(f"{self._folder} does not hold its tokenizer; pass tokenizer=")
        self.tokenizer, columns = tokenizer, manifest.columns_in(tokenizer)
        parts: dict[str, list[Receipt]] = {}
        for part in filter(lambda part: part.rows, manifest.parts):
            parts.setdefault(part.dataset, []).append(part)
        if not parts:
            raise MotionPieceError(f"{self._folder} has no rows")
        self._parts = list(parts.values())
        self._robots = [_robot(tokenizer, columns[name]) for name in parts]
        sizes = [[part.rows for part in own] for own in self._parts]
        draws = draws_of(dict(zip(parts, map(sum, sizes), strict=True)), weights)
        self._window = whole("window", window, 1)
        seeded = whole("seed", seed, 0, 2**63) if shuffle else None
        self._order = Order(sizes, draws, seeded, self._window)
        self._tables: list[dict[int, Any]] = [{} for _ in parts]

    def __len__(self) -> int:
        return self._order.length

    def __getitem__(self, index: int | tuple[int, int]) -> dict[str, Any]:
        """Takes a position in the first epoch, or (epoch, position)."""
        epoch, position = index if isinstance(index, tuple) else (0, operator.index(index))
        dataset, part, row = self._order.locate(epoch, range(len(self))[position])
        tables = self._tables[dataset]  # in the order of their last use
        table = tables.pop(part, None)
        if table is None:
            table = read_table(self._folder, self._parts[dataset][part])
        tables[part] = table
        if len(tables) > 2 * self._window:
            del tables[next(iter(tables))]
        return {**table.slice(row, 1).to_pylist()[0], "robot": self._robots[dataset]}

    def sampler(
        self,
        epoch: int = 0,
        start: int = 0,
        *,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> Sampler:
        """Returns the `sampler=` of this rank's `DataLoader`. Call its `set_epoch` for each epoch.

        Ranks get equally many samples, so fewer than `world_size` are left out of an epoch.

        Args:
            start: to resume, how many samples all ranks together have trained on in this epoch.
                The numbers of ranks and of workers may have changed since.
            rank, world_size: by default those of `torch.distributed`.
        """
        group = torch.distributed.is_available() and torch.distributed.is_initialized()
        if world_size is None:
            world_size = torch.distributed.get_world_size() if group else 1
        if rank is None and (group or world_size == 1):
            rank = torch.distributed.get_rank() if world_size > 1 else 0
        ranks = whole("world_size", world_size, 1, len(self))
        place = whole("rank", rank, 0, ranks - 1)
        return Sampler(
            len(self), place, ranks, whole("epoch", epoch, 0), whole("start", start, 0, len(self))
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tables": [{} for _ in self._parts]}


def _robot(tokenizer: Tokenizer, used: Sequence[int]) -> Columns:
    """The order of a dataset's columns does not change its tokens."""
    names = {tokenizer.column_names[column] for column in used}
    for robot, own in tokenizer.robots.items():
        if names == set(own):
            return robot
    return None if len(names) == tokenizer.action_dim else tuple(used)
