"""A user's Ray dataset as a file of whole episodes. Ray Data splits and reorders rows freely."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece.datasets.arrays import plain_type
from motionpiece.datasets.names import EPISODE_COLUMNS, FRAME, INDEX, TIMESTAMP, looks_like_action
from motionpiece.errors import DatasetError
from motionpiece.shell import some

_ORDERS = (FRAME, INDEX, TIMESTAMP)
_BATCH_ROWS = 65_536


def write_episodes(
    dataset: Any, file: Path, wanted: Sequence[str], episode_column: str | None
) -> None:
    """Sorts it on the cluster, and streams the actions and the `wanted` columns to Parquet."""
    names = dataset.columns()
    if not names:
        raise DatasetError("the Ray dataset has no rows")
    ids = (episode_column,) if episode_column else EPISODE_COLUMNS
    episode, order = (next((n for n in group if n in names), None) for group in (ids, _ORDERS))
    if episode is None:
        raise DatasetError(
            f"the Ray dataset has no episode column {ids[0]!r}; choose with episode_column= from: "
            f"{some(names, 30)}"
        )
    if order is None:
        raise DatasetError(
            f"Ray may reorder rows, so the dataset needs one of the columns {some(_ORDERS)} to "
            "put the frames of an episode in order"
        )
    asked = [text if text in names else text.partition("[")[0].strip() for text in wanted]
    read = [name for name in names if looks_like_action(name) or name in asked]
    if (missing := [name for name in asked if name not in names]) or not read:
        raise DatasetError(
            f"the Ray dataset has no column {some(missing) or 'action'}; choose from: "
            f"{some(names, 30)}"
        )
    kept = [name for name in names if name in {episode, *_ORDERS, *read}]
    rows = dataset.select_columns(kept).sort([episode, order])
    with ExitStack() as stack:
        writer = None
        for batch in rows.iter_batches(batch_size=_BATCH_ROWS, batch_format="pyarrow"):
            table = pa.table({name: _plain(batch[name]) for name in kept})
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table.cast(writer.schema))
    if writer is None:
        raise DatasetError("the Ray dataset has no rows")


def _plain(column: Any) -> Any:
    """Without Ray's tensor type, which only Ray could read back."""
    if not isinstance(column.type, pa.BaseExtensionType):
        return column
    return pa.chunked_array([chunk.storage for chunk in column.chunks], plain_type(column.type))
