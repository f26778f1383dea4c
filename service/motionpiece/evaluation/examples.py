"""Reads single chunks again, to draw them beside what they decode to."""

from __future__ import annotations

import numpy as np

from motionpiece.evaluation.counting import CountingTask
from motionpiece.evaluation.results import Example
from motionpiece.evaluation.tally import ChunkAddress
from motionpiece.quantize.chunks import Recording
from motionpiece.tokenizer.signals import curves_of
from motionpiece.tokenizer.tokenizer import Tokenizer


def read_example(
    tokenizer: Tokenizer, wanted: tuple[CountingTask, int]
) -> tuple[ChunkAddress, Example]:
    """Runs on a worker. `wanted` is a task, and the row of the chunk's first frame in it."""
    task, row = wanted
    episodes, used = task.segment.read(), task.used
    episode = int(np.searchsorted(episodes.starts, row, side="right")) - 1
    valid = min(int(episodes.starts[episode + 1]) - row, tokenizer.horizon)
    recording = Recording(episodes.actions, episodes.starts, used, episodes.state)
    chunk = tokenizer.windowing().cut(recording, np.array([row]), np.array([valid]))[0]
    tokens = tokenizer.encode(chunk, columns=used)
    decoded = tokenizer.decode([tokens], columns=used)[0]
    error = tokenizer.error(chunk, decoded, columns=used) / tokenizer.tolerance[list(used)]
    return ChunkAddress(task.number, row), Example(
        dataset=task.segment.dataset,
        episode=int(episodes.episode_index[episode]),
        frame=int(episodes.frame_index[row]),
        valid_frames=valid,
        tokens=tokens,
        rms_error=float(np.sqrt(np.square(error).mean())),
        curves=curves_of(tokenizer, used, chunk, decoded),
    )
