"""A user's Ray dataset as sources whose files are its blocks, which stay on the cluster."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionpiece.datasets.arrays import is_list
from motionpiece.datasets.memory import TableSet
from motionpiece.datasets.names import (
    EPISODE,
    EPISODE_COLUMNS,
    FRAME,
    INDEX,
    TIMESTAMP,
    looks_like_action,
)
from motionpiece.errors import DatasetError
from motionpiece.execution import open_executor
from motionpiece.execution.tensors import without_tensors
from motionpiece.quantize.arrays import Indices
from motionpiece.shell import some
from motionpiece.sources.source import Source

LAYOUT, STATE = "action_layout", "action_state"
_ORDERS = (FRAME, INDEX, TIMESTAMP)
Block = Callable[[], Any]


def ray_sources(source: Source, wanted: Sequence[str], episode_column: str | None) -> list[Source]:
    """Returns a source for each dataset in it. `wanted` are the columns that options name."""
    names = source.place.columns()
    if not names:
        raise DatasetError("the Ray dataset has no rows")
    asked = [text if text in names else text.partition("[")[0].strip() for text in wanted]
    read = [name for name in names if looks_like_action(name) or name in asked]
    if LAYOUT in names:
        sources = _of_episodes(source, ["action", *(name for name in asked if name in names)])
    elif (missing := [name for name in asked if name not in names]) or not read:
        raise DatasetError(
            f"the Ray dataset has no column {some(missing) or 'action'}; choose from: "
            f"{some(names, 30)}"
        )
    else:
        sources = _of_frames(source, names, read, episode_column)
    if not sources:
        raise DatasetError("the Ray dataset has no rows")
    return sources


def _of_frames(
    source: Source, names: Sequence[str], read: Sequence[str], episode_column: str | None
) -> list[Source]:
    """Ray Data splits and reorders rows freely, so they are sorted first."""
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
    kept = [name for name in names if name in {episode, *_ORDERS, *read}]
    blocks = _blocks(source.place.select_columns(kept).sort([episode, order]))
    tables = [partial(_plain_table, block) for block in blocks]
    return [replace(source, place=TableSet("ray-dataset", tables))] if tables else []


def _of_episodes(source: Source, columns: Sequence[str]) -> list[Source]:
    """Takes the rows of `read_episodes`, which say what their datasets had stated."""
    blocks = _blocks(source.place)
    with open_executor("auto") as executor:
        owners = dict(executor.map(_owners, list(enumerate(blocks)), lambda _: "the Ray dataset"))
    found: dict[str, list[Block]] = {}
    for number, block in enumerate(blocks):
        for owner in owners[number]:
            found.setdefault(owner, []).append(partial(_frames, block, owner, columns))
    sources = []
    for owner, tables in found.items():
        name, robot, layout = json.loads(owner)
        names = layout["columns"] if layout["named"] else None
        place = TableSet(name or "ray-dataset", tables, names, layout["fps"])
        state = source.relative_to or tuple(_state_column(layout))
        sources.append(replace(source, place=place, robot=source.robot or robot, relative_to=state))
    return sources


def has_an_entry_for_each(column: Any, frames: Indices) -> bool:
    """Whether a column of episodes holds lists that are as long as they are."""
    return is_list(column.type) and np.array_equal(pc.list_value_length(column), frames)


def _blocks(dataset: Any) -> list[Block]:
    from motionpiece.execution.ray_data import blocks_of  # Only this kind of source needs Ray.

    return blocks_of(dataset)


def _owners(numbered: tuple[int, Block]) -> tuple[int, list[str]]:
    return numbered[0], list(dict.fromkeys(_owner_of_rows(numbered[1]())))


def _owner_of_rows(table: Any) -> list[str]:
    labels = table.select([n for n in ("dataset", "robot", LAYOUT) if n in table.schema.names])
    return [json.dumps([r.get("dataset"), r.get("robot"), r[LAYOUT]]) for r in labels.to_pylist()]


def _state_column(layout: dict[str, Any]) -> list[str]:
    """The state keeps the name that it was stored under."""
    names = list(layout["relative_to"] or ())
    if len(names) > 1 or any("[" in name for name in names):
        raise DatasetError(
            f"episodes that are relative to {some(names)} cannot be read again; name those columns "
            "in read_episodes(keep=...), and in relative_to= here"
        )
    return names


def _frames(block: Block, owner: str, columns: Sequence[str]) -> Any:
    """Returns one dataset's episodes in a block, with a row for each frame or stored chunk."""
    table, layout = block(), json.loads(owner)[2]
    table = table.filter(np.array(_owner_of_rows(table)) == owner)
    stored = {name: name for name in (FRAME, *columns) if name in table.schema.names}
    stored |= dict.fromkeys(_state_column(layout), STATE)
    lists = {name: without_tensors(table[column]) for name, column in stored.items()}
    lengths = pc.list_value_length(lists["action"]).to_numpy()
    ids = table[EPISODE].to_numpy() if EPISODE in table.schema.names else np.arange(len(table))
    if layout["chunk_frames"]:
        return pa.table({EPISODE: ids} | {n: own for n, own in lists.items() if n != FRAME})
    episode = np.arange(len(table)).repeat(lengths)
    frames = {
        name: pc.list_flatten(own) if has_an_entry_for_each(own, lengths) else own.take(episode)
        for name, own in lists.items()
    }
    if (
        "frame_offset" in table.schema.names or FRAME not in frames
    ):  # Resampled frames share numbers.
        frames[FRAME] = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return pa.table({EPISODE: ids[episode], **frames})


def _plain_table(block: Block) -> Any:
    table = block()
    return pa.table({name: without_tensors(table[name]) for name in table.schema.names})
