"""Batches in which each row has a robot of its own. Each robot's rows are handled together."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.errors import MotionPieceError, OutOfReachError, RepairError
from motionpiece.quantize.arrays import Floats, Used, float_array
from motionpiece.tokenizer.repair import RowStatus, cut_flags
from motionpiece.tokenizer.rows import Rows


def encode_mixed(encode: Callable[..., list[Any]], chunks: Any, robots: list[Used]) -> list[Any]:
    """`chunks` are as wide as their robots, or are padded with zeros to a common width."""
    _require_one_each(robots, chunks, "chunks")
    rows = []
    for number, (chunk, used) in enumerate(zip(chunks, robots, strict=True)):
        array = float_array(chunk, "a chunk")
        if array.ndim != 2 or array.shape[1] < len(used) or array[:, len(used) :].any():
            raise MotionPieceError(
                f"chunk {number} has shape {array.shape}, and its robot has {len(used)} columns; "
                "any more must hold zeros"
            )
        try:
            rows.append(encode(array[:, : len(used)], columns=used))
        except OutOfReachError as error:
            raise OutOfReachError(error.problem, number, error.frame) from None
    return rows


def decode_mixed(
    decode: Callable[..., tuple[Floats, list[RowStatus]]],
    horizon: int,
    rows: Rows,
    robots: list[Used],
    cut_off: ArrayLike,
    fallback: Any,
) -> tuple[NDArray[np.float64], NDArray[np.bool_], list[RowStatus]]:
    """Returns (B, horizon, widest) actions, the (B, widest) mask of columns, and any statuses."""
    lists = [row.tolist() for row in np.split(rows.tokens, rows.offsets[1:])[:-1]]
    _require_one_each(robots, lists, "rows")
    if fallback is not None:
        _require_one_each(robots, fallback, "fallback poses")
    cut = cut_flags(cut_off, len(lists)) | (False if rows.unended is None else rows.unended)
    widths = np.array(list(map(len, robots)), int)
    actions = np.zeros((len(lists), horizon, widths.max(initial=0)))
    statuses: dict[int, RowStatus] = {}
    refused: dict[int, str] = {}
    for used, own in _grouped(robots):
        poses = None if fallback is None else [_pose(fallback[n], len(used)) for n in own]
        try:
            actions[own, :, : len(used)], found = decode(
                [lists[n] for n in own], columns=used, cut_off=cut[own], fallback=poses
            )
        except RepairError as error:
            refused.update((own[n], error.cause) for n in error.rows)
        except MotionPieceError as error:
            raise _renumbered(error, own) from None
        else:
            statuses.update(zip(own, found, strict=False))
    if refused:
        raise RepairError(sorted(refused), refused[min(refused)])
    in_use = np.arange(actions.shape[2]) < widths[:, None]
    return actions, in_use, [statuses[n] for n in sorted(statuses)]


def _grouped(robots: Sequence[Used]) -> Iterator[tuple[Used, list[int]]]:
    for used in dict.fromkeys(robots):
        yield used, [number for number, own in enumerate(robots) if own == used]


def _pose(pose: ArrayLike, width: int) -> Floats:
    return np.atleast_1d(float_array(pose, "fallback"))[:width]


def _renumbered(error: MotionPieceError, rows: Sequence[int]) -> MotionPieceError:
    """The decoder counted only one robot's rows."""
    return MotionPieceError(re.sub(r"^row (\d+)", lambda n: f"row {rows[int(n[1])]}", str(error)))


def _require_one_each(robots: Sequence[Used], given: Any, what: str) -> None:
    count = len(given) if np.iterable(given) and isinstance(given, Sized) else 0
    if count != len(robots):
        raise MotionPieceError(f"robot= has {len(robots)} entries, and there are {count} {what}")
