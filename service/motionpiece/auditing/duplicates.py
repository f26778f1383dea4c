"""Finds episodes that copy one another, without comparing every pair.

An exact copy, even of a part, shares runs of frames with its original. A copy with other rounding
or a little noise has nearly the same outline.
"""

from __future__ import annotations

import functools
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from motionpiece.auditing.measures import Scale
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.hashing import mix

_RUN_FRAMES, _KEPT_RUNS = 8, 16
_OUTLINE_POINTS, _OUTLINE_SIZE = 16, 48
_NEAR = 0.1  # of the usual distance from an episode to the one most like it
_NEAREST, _FARTHEST = 1e-5, 0.02  # bounds on that radius, as a share of the columns' spans
_TABLES, _AXES, _NEIGHBOURS = 16, 6, 4


class Signature(NamedTuple):
    digest: bytes  # of all values
    runs: tuple[int, ...]  # the smallest hashes of its runs of moving frames
    outline: Floats  # distances between two of these approximate RMS distances between episodes
    motion: float  # the RMS distance of its outline from a standstill


class Copy(NamedTuple):
    copy: int
    original: int  # always the earlier of the two
    how: str  # "exact", "part" or "near"


def signature(actions: Floats, scale: Scale) -> Signature:
    with np.errstate(over="ignore"):  # A copy may have been stored with less precision.
        bits = np.ascontiguousarray(actions + 0.0, np.float32).view(np.uint32)
    frames = mix(bits + (np.arange(bits.shape[1], dtype=np.uint64) << np.uint64(32))).sum(axis=1)
    moving = frames[np.append(True, frames[1:] != frames[:-1])]
    runs = np.zeros(max(0, len(moving) - _RUN_FRAMES + 1), np.uint64)
    for ahead in range(_RUN_FRAMES):
        runs = mix(runs + moving[ahead : ahead + len(runs)])
    # A robot with a few commands repeats runs by chance, but not runs of all different frames.
    if len(np.unique(moving)) < len(moving) / 2:
        runs = runs[:0]

    sums = np.vstack([np.zeros(actions.shape[1]), scale.apply(actions).cumsum(axis=0)])
    edges = np.linspace(0, len(actions), _OUTLINE_POINTS + 1)
    at_edges = [np.interp(edges, np.arange(len(sums)), column) for column in sums.T]
    means = np.diff(at_edges).ravel() / edges[1]
    outline = np.einsum("i,ij->j", means, _directions(len(means), _OUTLINE_SIZE))
    return Signature(
        hashlib.sha256(bits.data).digest()[:16],
        tuple(np.unique(runs)[:_KEPT_RUNS].tolist()),
        outline / np.sqrt(len(means) * _OUTLINE_SIZE),
        float(np.sqrt(means.reshape(-1, _OUTLINE_POINTS).var(axis=1).mean())),
    )


@functools.lru_cache(maxsize=8)
def _directions(size: int, count: int) -> Floats:
    return np.random.default_rng(0).normal(size=(size, count))


def find_copies(signatures: Sequence[Signature]) -> list[Copy]:
    """Returns one entry for each episode that copies an earlier one."""
    found: dict[int, Copy] = {}
    for copy in (*_exact(signatures), *_parts(signatures), *_near(signatures)):
        found.setdefault(copy.copy, copy)
    return sorted(found.values())


def _exact(signatures: Sequence[Signature]) -> Iterator[Copy]:
    first: dict[bytes, int] = {}
    for number, one in enumerate(signatures):
        if (original := first.setdefault(one.digest, number)) != number:
            yield Copy(number, original, "exact")


def _parts(signatures: Sequence[Signature]) -> Iterator[Copy]:
    # A run that many episodes have is a scripted motion, such as homing.
    owners = Counter(run for one in signatures for run in one.runs)
    first: dict[int, int] = {}
    for number, one in enumerate(signatures):
        rare = [run for run in one.runs if owners[run] <= max(3, len(signatures) / 10)]
        shared = Counter(first.setdefault(run, number) for run in rare)
        del shared[number]
        for original, count in shared.most_common(1):
            if count > len(one.runs) / 3:
                yield Copy(number, original, "part")


def _near(signatures: Sequence[Signature]) -> Iterator[Copy]:
    """Sorts the outlines into the cells of several random grids, and compares neighbours."""
    if len(signatures) < 2:
        return
    outlines = np.array([one.outline for one in signatures])
    radius, random = _radius(outlines), np.random.default_rng(0)
    # Two episodes that hardly move are alike, and yet no copies.
    radii = np.minimum(radius, _NEAR * np.array([one.motion for one in signatures]))
    originals = np.arange(len(outlines))
    for _ in range(_TABLES):
        places = outlines @ random.normal(size=(_OUTLINE_SIZE, _AXES + 1)) / (4 * radius)
        cells = np.floor(places[:, 1:] + random.random(_AXES))
        order = np.lexsort([places[:, 0], *cells.T])
        for ahead in range(1, _NEIGHBOURS + 1):
            earlier, later = np.sort([order[:-ahead], order[ahead:]], axis=0)
            close = np.linalg.norm(outlines[earlier] - outlines[later], axis=1) < radii[earlier]
            np.minimum.at(originals, later[close], earlier[close])
    for number in np.flatnonzero(originals < np.arange(len(outlines))).tolist():
        yield Copy(number, int(originals[number]), "near")


def _radius(outlines: Floats) -> float:
    """Returns the distance below which two episodes are too alike to be two recordings."""
    asked = outlines[:: -(-len(outlines) // 64)]
    distances = np.array(
        [np.partition(np.linalg.norm(outlines - one, axis=1), 1)[:2] for one in asked]
    )
    usual = np.quantile(distances[:, 1], 0.75)
    return float(np.clip(_NEAR * usual, _NEAREST, _FARTHEST))
