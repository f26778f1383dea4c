"""Reads single chunks again, to draw them beside what they decode to."""

from __future__ import annotations

import numpy as np

from motionpiece.evaluation.counting import CountingTask
from motionpiece.evaluation.results import Curve, Example
from motionpiece.evaluation.signals import separate_kinds, separated
from motionpiece.quantize.arrays import Floats, Used
from motionpiece.quantize.chunks import Recording
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.tokenizer import Tokenizer


def read_example(tokenizer: Tokenizer, task: CountingTask, row: int) -> Example:
    episodes, used = task.segment.read(), task.used
    episode = int(np.searchsorted(episodes.starts, row, side="right")) - 1
    valid = min(int(episodes.starts[episode + 1]) - row, tokenizer.horizon)
    recording = Recording(episodes.actions, episodes.starts, used, episodes.state)
    chunk = tokenizer.windowing().cut(recording, np.array([row]), np.array([valid]))[0]
    tokens = tokenizer.encode(chunk, columns=used)
    decoded = tokenizer.decode([tokens], columns=used)[0]
    error = tokenizer.error(chunk, decoded, columns=used) / tokenizer.tolerance[list(used)]
    return Example(
        dataset=task.segment.dataset,
        episode=int(episodes.episode_index[episode]),
        frame=int(episodes.frame_index[row]),
        valid_frames=valid,
        tokens=tokens,
        rms_error=float(np.sqrt(np.square(error).mean())),
        curves=_curves(tokenizer, used, chunk, decoded),
    )


def _curves(tokenizer: Tokenizer, used: Used, chunk: Floats, decoded: Floats) -> list[Curve]:
    """In the form in which the gap between the two lines is the error that is bounded."""
    labels = {index: tokenizer.column_names[index] for index in used}
    for group, _ in in_use(tokenizer.rotations, used):
        first, *_, last = (labels.pop(index) for index in group.columns)
        axes = zip(group.columns, "xyz", strict=False)
        labels.update({index: f"{first} to {last}: degrees about {axis}" for index, axis in axes})
    original, back = separated(tokenizer, used, np.stack([chunk, decoded]))
    kinds, curves = separate_kinds(tokenizer), []
    for place, index in enumerate(used):
        if index in labels:
            kind, tolerance = kinds[index], tokenizer.columns[index].tolerance
            path = kind.path(original[:, place])
            beside = path + kind.error(back[:, place] - original[:, place])
            curves.append(
                Curve(labels[index], tolerance, kind.from_zero, path.tolist(), beside.tolist())
            )
    return curves
