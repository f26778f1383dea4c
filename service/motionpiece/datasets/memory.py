"""Tables that are not stored in files, presented as files so that they are read in the same way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece.datasets.lerobot.metadata import Metadata
from motionpiece.datasets.listing import Listing
from motionpiece.datasets.names import EPISODE, FRAME
from motionpiece.errors import DatasetError
from motionpiece.quantize.arrays import Floats, float_array
from motionpiece.storage import Location

_EPISODES_PER_TABLE = 256


@dataclass(frozen=True, repr=False)
class _TableFile(Location):
    load: Callable[[], Any] = field(default=lambda: None, compare=False)

    def open_input(self) -> Any:
        table, sink = self.load(), pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        return pa.BufferReader(sink.getvalue())


@dataclass(frozen=True, eq=False)
class TableSet:
    """A dataset whose tables of frames come from calls, which any worker can make."""

    name: str
    tables: Sequence[Callable[[], Any]]
    columns: Sequence[str] | None = None  # The names of the action's values.
    fps: float | None = None

    @classmethod
    def of_arrays(cls, episodes: Sequence[Any]) -> TableSet:
        arrays = [float_array(episode, f"episode {n}") for n, episode in enumerate(episodes)]
        if any(array.ndim != 2 for array in arrays) or len({a.shape[1] for a in arrays}) != 1:
            raise DatasetError(
                "a dataset is a path, a Hub name, a Source, a LeRobotDataset, a Ray dataset or a "
                "list of (frames, columns) arrays of one width"
            )
        firsts = range(0, len(arrays), _EPISODES_PER_TABLE)
        return cls(
            "arrays", [partial(_table, arrays[n : n + _EPISODES_PER_TABLE], n) for n in firsts]
        )

    def listing(self) -> Listing:
        base = Location(f"/{self.name}", "memory")
        files = tuple(
            _TableFile(f"{base.path}/part-{number}.arrow", base.scheme, load=load)
            for number, load in enumerate(self.tables)
        )
        return Listing(base, base, base, files, False, True, False, ())

    def metadata(self) -> Metadata:
        features = {"features": {"action": {"names": list(self.columns)}}} if self.columns else {}
        return Metadata(features, self.fps, info_file=self.name)


def _table(episodes: Sequence[Floats], first: int) -> Any:
    lengths, values = [len(episode) for episode in episodes], np.concatenate(episodes)
    return pa.table(
        {
            "action": pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1]),
            EPISODE: np.repeat(np.arange(first, first + len(episodes)), lengths),
            FRAME: np.concatenate([np.arange(length) for length in lengths]),
        }
    )
