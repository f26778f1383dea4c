"""An upper bound on the memory of a fit, from what the scan found.

`jobs/benchmarks/bench_growth.py` prints it beside the measured peak.
"""

from __future__ import annotations

import math
import resource
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from motionpiece import _native
from motionpiece.cells.trainer import PAIRS_PER_PAGE
from motionpiece.errors import MotionPieceError
from motionpiece.fit.cost import Load, loads_of
from motionpiece.fit.driver import sample_size
from motionpiece.fit.planning import Planned
from motionpiece.fit.sharding import MOST_SEGMENT_FRAMES
from motionpiece.sources.scanned import Scanned

_UNRETURNED = 1.1  # allows for freed memory that the allocator keeps, between large arrays

# In bytes.
_PER_PROCESS = 170e6  # Python with NumPy and Arrow, and what reading leaves behind
_PER_RAY_PROCESS = 60e6  # more
_PER_FILE, _PER_EPISODE = 8000, 500  # in the index and the segments
_PER_ADDRESS = 20  # a frame's file, row and number, which an error names
_PER_DRAWN = 16  # a drawn chunk's place and length
_PER_SAMPLE_VALUE = 44  # while a basis is tried on the sample
_PER_ATOM, _PER_CHUNK = 5, 28  # in the trainer, with the lists of where each token is
_PER_TOKEN, _PER_PAIR, _PER_REPORTED_PAIR = 450, 110, 3  # in the tables of counts


class Processes(NamedTuple):
    shards: int
    on_ray: bool  # Otherwise the shards are in the driver's process.


def fit_bytes(planned: Planned[Scanned], loads: Sequence[Load], processes: Processes) -> float:
    """Of the driver and the shards together."""
    plan, shards = planned.plan, processes.shards
    index = frames = sorted_copy = reading = 0.0
    chunks_by_robot = dict.fromkeys(planned.used, 0)
    for (dataset, used, _), load in zip(planned.inputs, loads, strict=True):
        count, row = int(dataset.lengths.sum()), len(used) * dataset.profile.sample.itemsize
        stored = row * (1 + bool(dataset.source.relative_to))
        index += len(dataset.data_files) * _PER_FILE + len(dataset.lengths) * _PER_EPISODE
        if load.share == 1:
            frames += count * (stored + _PER_ADDRESS + 8 * bool(plan.request.fps))
            sorted_copy += count * row
        else:
            frames += min(count, load.chunks * plan.horizon) * stored + load.chunks * _PER_DRAWN
            sorted_copy += 2 * load.chunks * row
        at_once = max(min(count / shards, MOST_SEGMENT_FRAMES), dataset.lengths.max())
        reading = max(reading, 3 * at_once * stored)
        chunks_by_robot[used] += load.chunks
    sample = sum(
        min(count, sample_size(plan.horizon * len(used))) * plan.horizon * len(used)
        for used, count in chunks_by_robot.items()
    )

    measuring = (frames + sorted_copy) * _UNRETURNED + reading * shards + sample * _PER_SAMPLE_VALUE
    merging = 0.0 if plan.pretrained else _trainer_bytes(loads, plan.request.vocab_size, processes)
    # Frames are dropped as they become atoms, unless they are needed again. What the sample's
    # trials freed is too scattered for the trainer to use it all.
    kept = plan.request.max_tokens or plan.request.vocabulary or len({x.seen for x in loads}) > 1
    merging += frames * (1 if kept else 0.3) + sample * _PER_SAMPLE_VALUE / 2
    running = _PER_PROCESS + processes.on_ray * (
        shards * _PER_PROCESS + (shards + 1) * _PER_RAY_PROCESS
    )
    return running + index + max(measuring, merging)


def _trainer_bytes(loads: Sequence[Load], vocab_size: int, processes: Processes) -> float:
    chunks = [load.chunks * load.seen for load in loads]
    atoms = sum(count * load.atoms for count, load in zip(chunks, loads, strict=True))
    # Most of these matches belong to a few common pairs, or to pairs that are met only once.
    matches = sum(count * load.atoms**2 / 2 for count, load in zip(chunks, loads, strict=True))
    # A token has a few pairs that matter for each atom of a chunk, and several times as many rare.
    common = 2.5 * vocab_size * max(load.atoms for load in loads)
    pairs = min(matches / 24, common, _native.PairCounts.most_pairs(vocab_size))
    reported = min(matches, processes.shards * min(6 * common, PAIRS_PER_PAGE))
    return (
        atoms * _PER_ATOM
        + sum(chunks) * _PER_CHUNK
        + pairs * _PER_PAIR
        + reported * _PER_REPORTED_PAIR * (1 + processes.on_ray)
        + min(vocab_size, atoms) * _PER_TOKEN * (2 + processes.shards)
    )


def available_memory(total: float, processes: Processes) -> float:
    """Lowers the machine's memory to what this process may have, if the shards are in it."""
    limits = [total]
    if not processes.on_ray:
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):  # as `ulimit -v` and `-d` set
            limits.append(resource.getrlimit(kind)[0])
        with suppress(OSError):  # A batch scheduler puts each job in a group of its own.
            for line in Path("/proc/self/cgroup").read_text().splitlines():
                limits += _limits_of_group(*line.split(":", 2)[1:])
    return min(limit for limit in limits if limit > 0)


def _limits_of_group(controllers: str, group: str) -> list[int]:
    root, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
    folders = (Path(group), *Path(group).parents) if controllers in ("", "memory") else ()
    files = [Path(f"/sys/fs/cgroup/{root}{folder}", name) for folder in folders]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdecimal()]


def require_memory(
    planned: Planned[Scanned],
    atoms: Callable[[], Sequence[float]],
    processes: Processes,
    memory: float,
    workers: int,
) -> None:
    """`atoms` measures each dataset's chunks. Only a fit that may come near the limit needs it."""

    def needed_for(max_chunks: int) -> float:
        fewer = replace(planned, plan=planned.plan.drawing(max_chunks))
        return fit_bytes(fewer, loads_of(fewer, atoms()), processes)

    if fit_bytes(planned, loads := loads_of(planned), processes) <= memory:
        return
    if (needed := needed_for(planned.plan.request.max_chunks)) <= memory:
        return
    fewer = (2**power for power in range(sum(x.chunks for x in loads).bit_length() - 1, 10, -1))
    fitting = next((count for count in fewer if needed_for(count) <= memory), None)
    remedies = [f"--max-chunks {fitting}"] if fitting else []
    if (spare := memory / workers - _PER_PROCESS - _PER_RAY_PROCESS) > 0:
        remedies.append(
            f"{max(workers + 1, math.ceil(needed / spare))} workers like these {workers}"
        )
    raise MotionPieceError(
        f"this fit needs about {math.ceil(needed / 1e7) / 100:.2f} GB of memory and "
        f"{memory / 1e9:.2f} GB is there; use {' or '.join(remedies) or 'more memory'} "
        "(--memory-gb overrides what is there)"
    )
