"""What the reader of a file format must provide."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from motionpiece.errors import DatasetError
from motionpiece.storage import Location

# A batch may have a text column of this name. Where it is not null, it says why a row could not be
# read, so that only its episode is lost and not the whole file.
FAULT = "\0fault"


class Reader(Protocol):
    """An open file, presented as a table with one row per frame.

    A format that stores episodes in another way, such as one array for each, makes up the
    `episode_index` and `frame_index` columns. A reader may also have an attribute `notes`.

    The rows come in groups: consecutive rows that can be decoded without those before them, like
    Parquet's row groups. A file that can only be read from its start is one group.
    """

    schema: Any  # A `pyarrow.Schema`.
    size: int  # In bytes.
    signature: str  # Quick to make. It stays the same when the file is moved or copied.
    group_count: int
    group_rows: Sequence[int] | None  # The rows in each group; None if only reading can tell.

    def batches(
        self, columns: Sequence[str], groups: range, max_rows: int, max_values: int | None = None
    ) -> Iterator[Any]:
        """The rows of these groups in order, as `pyarrow.RecordBatch`es with at least `columns`.

        A batch has at most `max_rows` rows. `max_values` is for tables whose rows are very long:
        it bounds, roughly, the numbers in one column of a batch.
        """

    def close(self) -> None: ...


@dataclass(frozen=True)
class Notes:
    """What a file states, or its format implies, besides its table."""

    one_episode: bool = False  # Without an episode column, the whole file is one episode.
    counted: bool = False  # The episode ids only count this file's episodes, from 0.
    episode_names: Mapping[int, str] = field(default_factory=dict)  # By id.
    usual_action: tuple[str, ...] = ()  # What to read if no column is called an action.
    fps: float | None = None
    warnings: tuple[str, ...] = ()
    # How many stored frames are no part of the table, by the reason.
    left_out: Mapping[str, int] = field(default_factory=dict)
    # The ids of the episodes in each named part of the file, such as "train".
    splits: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # The nested columns that may not be taken for chunks unless the user says so, with the reason.
    unclear: Mapping[str, str] = field(default_factory=dict)
    may_be_a_frame: bool = False  # The action has one axis, as short as that of a single frame.
    linked: tuple[str, ...] = ()  # The other files that hold actions of this one.


class BadFileError(DatasetError):
    """The file itself is at fault, so trying again will not help. --skip-bad may leave it out."""

    def __init__(self, file: Location, reason: str) -> None:
        super().__init__(file, reason)
        self.file, self.reason = file, reason

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


def library(module: str, extra: str, format_name: str) -> Any:
    """Imports a format's library. That it is missing is no fault of the file."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise DatasetError(
            f"reading {format_name} needs the {extra} extra: pip install 'motionpiece[{extra}]'"
        ) from None


def rows_per_batch(rows: int, values: int, max_rows: int, max_values: int | None) -> int:
    """The batch size that keeps both limits, for a group of `rows` with `values` numbers in all."""
    fitting = rows if max_values is None else max_values * rows // max(values, 1)
    return max(1, min(rows, max_rows, fitting))
