"""Stages for your own Ray Data pipelines."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from motionpiece.datasets import scan
from motionpiece.encoded.episodes import EpisodeRows, kept_schema, names_to_keep, row_schema
from motionpiece.encoded.inputs import open_for
from motionpiece.encoded.planning import MOST_FRAMES, part_frames
from motionpiece.encoded.stage import Encoder
from motionpiece.execution.on_ray import OnRay
from motionpiece.execution.ray_data import Tables
from motionpiece.sources.source import texts
from motionpiece.tokenizer.tokenizer import Tokenizer

__all__ = ["Encoder", "read_episodes"]


def read_episodes(
    source: Any, *, keep: str | Iterable[str] = (), tokenizer: Tokenizer | None = None
) -> Any:
    """Returns a Ray dataset with one row for each episode, which the workers find and read.

    A row has `dataset`, `episode_index`, and the lists `frame_index` and `action`, with an entry
    for each frame. Like Ray's own readers, it starts Ray unless you have called `ray.init`.

    Args:
        source: a `Source`, or any place that one takes, or a list of them.
        keep: further stored columns, each of which becomes such a list too.
        tokenizer: reads the episodes at its rate, and with the state that it is relative to. Other
            tokenizers need not be named.
    """
    executor, keep = OnRay(), names_to_keep(texts(keep))
    if tokenizer:
        datasets = open_for(tokenizer, source, None, executor, keep=keep)
    else:
        datasets = scan(source, executor, keep=keep, profile=False)
    fps = tokenizer.fps if tokenizer else None
    schema = row_schema(
        kept_schema(datasets),
        robot=any(dataset.robot for dataset in datasets),
        at_rate=fps is not None,
        source=not all(dataset.ids_are_stored for dataset in datasets),
    )
    frames = part_frames(sum(dataset.frame_count for dataset in datasets), MOST_FRAMES)
    reads = [
        partial(map, rows.read, [segment])
        for dataset in datasets
        for rows in [EpisodeRows.of(dataset, schema, fps)]
        for segment in dataset.segments(frames)
    ]
    return Tables(reads).dataset()
