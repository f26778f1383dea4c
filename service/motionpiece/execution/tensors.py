"""Ray's tensor types, in which it holds the lists that a stage has returned as NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa


def without_tensors(column: Any) -> Any:
    """Returns the column with plain lists, nested as deeply as its tensors were."""
    if not isinstance(column.type, pa.BaseExtensionType) or not len(column):
        return column
    rows = [row for chunk in column.chunks for row in chunk.to_numpy(zero_copy_only=False)]
    if np.ndim(rows[0]) == 0 or rows[0].dtype == object:
        return pa.chunked_array([pa.array([np.asarray(row).tolist() for row in rows])])
    lists = pa.array(np.concatenate([row.ravel() for row in rows]))
    shapes = np.array([row.shape for row in rows])
    for axis in reversed(range(shapes.shape[1])):
        lengths = shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1))
        lists = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), lists)
    return pa.chunked_array([lists])
