"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from motionpiece.datasets import names
from motionpiece.datasets.readers.from_arrays import (
    RATE_KEYS,
    ArraysByEpisode,
    Header,
    LongArrays,
    count_rows,
    stated_rate,
)
from motionpiece.datasets.readers.protocol import BadFileError, Reader
from motionpiece.datasets.readers.stored import StoredFile

_PICKLED = (
    "holds pickled Python objects, which are never loaded, since that can run code; save arrays of "
    "numbers, as with np.savez(file, *episodes)"
)
# "arr_0" or "demo_3/actions": an episode's name and then, perhaps, a path within the episode.
_IN_AN_EPISODE = re.compile(
    r"((?:data/)?(?:arr|ep|episode|demo|traj|trajectory|rollout|actions?)?[_-]?[0-9]+)(?:[/._](.+))?"
)


def is_npy(file: StoredFile) -> bool:
    return file.head.startswith(npy.MAGIC_PREFIX)


def is_npz(file: StoredFile) -> bool:
    return file.archive is not None and all(n.endswith(".npy") for n in file.archive.namelist())


def open_npy(file: StoredFile) -> Reader:
    header = _header(file.buffered())
    if header.dtype.hasobject:
        raise BadFileError(file.location, f"it {_PICKLED}")
    if file.location.is_local and not file.is_small:
        array = np.load(file.location.path, mmap_mode="r", allow_pickle=False)
    else:
        array = npy.read_array(file.buffered(), allow_pickle=False)
    found = {name: array[name] for name in header.dtype.names or ()} or {"action": array}
    headers = {name: Header(values.shape, values.dtype) for name, values in found.items()}
    return LongArrays(file, file.signature(), headers, found.__getitem__)


def open_npz(file: StoredFile) -> Reader:
    archive, headers = file.archive, {}
    assert archive is not None
    for member in archive.namelist():
        with archive.open(member) as stream:
            headers[member.removesuffix(".npy")] = _header(stream)
    pickled = [key for key, header in headers.items() if header.dtype.hasobject]
    headers = {key: header for key, header in headers.items() if key not in pickled}
    if pickled and not any(map(names.looks_like_action, headers)):
        lost = names.likeliest_action(pickled)
        if lost or not any(len(header.shape) > 1 for header in headers.values()):
            raise BadFileError(file.location, f"{lost or pickled[0]!r} {_PICKLED}")

    def load(key: str) -> NDArray[Any]:
        with archive.open(f"{key}.npy") as stream:
            return npy.read_array(stream, allow_pickle=False)

    fps = stated_rate({key: load(key) for key in RATE_KEYS if key in headers})
    if len(headers) == 1 and not names.likeliest_action(headers):
        ((key, header),) = headers.items()
        return LongArrays(file, file.signature(), {"action": header}, lambda _: load(key))
    if not (episodes := _episodes(headers)):
        return LongArrays(file, file.signature(), headers, load, fps)
    keys = list(episodes.values())
    lengths = {
        episode: count_rows({path: headers[key] for path, key in own.items()})
        for episode, own in episodes.items()
    }
    widest: dict[str, Header] = {}
    for path, key in (item for own in keys for item in own.items()):
        known = widest.setdefault(path, headers[key])
        widest[path] = known._replace(dtype=np.promote_types(known.dtype, headers[key].dtype))

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        return {path: load(keys[episode][path]) for path in paths if path in keys[episode]}

    return ArraysByEpisode(file, widest, lengths, fetch, fps)


def _episodes(headers: Mapping[str, Header]) -> dict[str, dict[str, str]]:
    """For each episode that has arrays of its own, their keys by their path within it."""
    episodes: dict[str, dict[str, str]] = {}
    if not headers.keys() & set(names.ACTION_COLUMNS):
        for key in sorted(headers, key=names.natural_order):
            match = _IN_AN_EPISODE.fullmatch(key)
            # action_0, action_1, ... of one axis each are the columns of one episode.
            if match and (match[2] or len(headers[key].shape) > 1):
                episodes.setdefault(match[1], {})[match[2] or "action"] = key
    return episodes


def _header(stream: IO[bytes]) -> Header:
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    return Header(shape, dtype)
