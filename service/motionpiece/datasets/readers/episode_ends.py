"""Where the episodes end in long arrays, by whichever other array says so."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import names
from motionpiece.datasets.readers.from_arrays import Header
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.storage import Location

_OWNERS = {
    *("episode", "episodes", "ep", "eps", "traj", "trajs", "trajectory", "trajectories"),
    *("demo", "demos", "rollout", "rollouts", "path", "seq", "sequence"),
}
_FILLERS = {"meta", "data", "id", "ids", "idx", "idxs", "index", "indices", "indexes", "points"}
_ROLES = {
    "lengths": {"length", "lengths", "len", "lens", "sizes"},
    "starts": {"start", "starts", "begins", "from"},
    "ends": {"end", "ends", "stops", "to"},
    "cuts": {"split", "splits", "offsets", "boundaries", "bounds", "ranges", "indptr", "cuts"},
}
_FIRST_FLAGS = {"episode_starts", "episode_start", "is_first"}
_LAST_FLAGS = {
    *("is_last", "is_terminal", "done", "dones", "terminal", "terminals", "timeout", "timeouts"),
    *("terminated", "terminations", "truncated", "truncations", "episode_end", "episode_ends"),
}
_COUNTERS = {"step", "steps", "timestep", "timesteps", "step_id", "step_index", "frame_idx"}


def role_of(path: str) -> str | None:
    """Returns what an array of this name may list: "lengths", "starts", "ends" or "cuts"."""
    words = set(names.words(path))
    rest = words - _OWNERS - _FILLERS
    if rest == {"start", "end"} or (not rest and "indices" in words):
        return "cuts"
    return next((role for role, known in _ROLES.items() if rest and rest <= known), None)


def is_last_flag(path: str) -> bool:
    return _name(path) in _LAST_FLAGS


def tells_of_episodes(path: str) -> bool:
    return bool(role_of(path)) or _name(path) in (*_FIRST_FLAGS, *_LAST_FLAGS, *_COUNTERS)


def find_starts(
    file: Location,
    headers: Mapping[str, Header],
    array: Callable[[str], Any],
    rows: int,
    labelled: bool,
) -> NDArray[np.int64] | None:
    """Returns each episode's first row and then the end, or None if nothing tells.

    `labelled` says that there is a column of episode ids, which only a list of ends or lengths
    overrules.
    """
    numeric = {p: h for p, h in headers.items() if h.shape and h.dtype.kind in "biuf"}
    for path in sorted(numeric, key=lambda path: (role_of(path) != "ends", not _is_owned(path))):
        role, (shape, dtype) = role_of(path), numeric[path]
        sure = _is_owned(path) and role in ("ends", "lengths")
        if not role or dtype.kind == "b" or len(shape) > 2 or (labelled and not sure):
            continue
        values = np.asarray(array(path)[...])
        if shape[0] >= rows and (not sure or values.max(initial=0) <= 1 < rows):
            continue  # It has an entry for each frame, and so is a flag or an id.
        starts = _as_starts(values, role, rows)
        if starts is not None and (sure or starts[-1] == rows):
            return starts
        if _is_owned(path):
            raise BadFileError(
                file,
                f"the ends of its episodes, as {path!r} states them, do not rise within its "
                f"{rows:,} rows",
            )
    if labelled:
        return None
    per_frame = [path for path, h in numeric.items() if h.shape in ((rows,), (rows, 1))]

    def stored(known: set[str]) -> Iterator[NDArray[Any]]:
        return (np.ravel(array(path)[...]) for path in per_frame if _name(path) in known)

    begins, last = (
        np.any([np.zeros(rows), *stored(known)], axis=0) for known in (_FIRST_FLAGS, _LAST_FLAGS)
    )
    begins[1:] |= last[:-1] & ~last[1:]  # A flag may stay up for an episode's last few frames.
    for counter in stored(_COUNTERS):
        begins[1:] |= (counter[1:] < counter[:-1]) & (counter[1:] == counter.min(initial=1))
    cuts = np.flatnonzero(begins[1:]) + 1
    return np.concatenate([[0], cuts, [rows]]) if len(cuts) else None


def _name(path: str) -> str:
    return names.plain(path).removeprefix("data_").removeprefix("meta_")


def _is_owned(path: str) -> bool:
    """Returns whether the name says that the array is about episodes."""
    return not _OWNERS.isdisjoint(names.words(path))


def _as_starts(values: NDArray[Any], role: str, rows: int) -> NDArray[np.int64] | None:
    if not np.isfinite(values).all() or (values % 1).any():
        return None
    values = values.astype(np.int64)
    if values.shape[1:] == (2,):  # The first row of each episode, and its last or the one after.
        first, last = values[np.argsort(values[:, 0])].T
        starts = np.append(first, rows)
        if set((starts[1:] - last).tolist()) not in ({0}, {1}):
            return None
    elif role == "lengths":
        starts = np.append(0, np.cumsum(values))
    elif role == "ends":
        # Ends that stop one short of the rows name each episode's last row.
        starts = np.append(0, values + (values.max(initial=-2) == rows - 1))
    elif role == "starts":
        starts = np.append(values, rows)
    elif (np.diff(values.ravel()) <= 1).any():  # A list of frames, and not of cuts.
        return None
    else:
        starts = np.union1d(values, [0, rows])
    sound = not starts[0] and (np.diff(starts) >= 0).all() and min(rows, 1) <= starts[-1] <= rows
    return starts if sound else None
