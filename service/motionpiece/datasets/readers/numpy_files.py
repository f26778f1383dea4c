"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

from __future__ import annotations

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from motionpiece.datasets import names
from motionpiece.datasets.readers.axes import is_mask
from motionpiece.datasets.readers.episode_ends import tells_of_episodes
from motionpiece.datasets.readers.from_arrays import (
    RATE_KEYS,
    Header,
    stated_rate,
)
from motionpiece.datasets.readers.named_arrays import open_arrays
from motionpiece.datasets.readers.protocol import BadFileError, Notes, Reader
from motionpiece.datasets.readers.stored import StoredFile, refuse_pointer
from motionpiece.storage import Location

_MEMBER = re.compile(r"(?!__MACOSX/).*\.npy", re.DOTALL)
_NAMED_ACTIONS = re.compile(r"((?:.*[_.-])?)act(?:ions?|s)((?:[_.-].*)?)\.npy")
_PICKLED = (
    "holds pickled Python objects, which are never loaded, since that can run code; save arrays of "
    "numbers, as with np.savez(file, *episodes)"
)


def is_npy(file: StoredFile) -> bool:
    return file.head.startswith(npy.MAGIC_PREFIX)


def is_npz(file: StoredFile) -> bool:
    """One that is named so may also have other members, such as a note in JSON."""
    enough = any if file.location.name.lower().endswith(".npz") else all
    members = file.archive.namelist() if file.archive else None
    return members is not None and (not members or enough(n.endswith(".npy") for n in members))


def npy_array(file: StoredFile) -> NDArray[Any]:
    refuse_pointer(file.location, file.head)
    if _header(file.buffered()).dtype.hasobject:
        raise BadFileError(file.location, f"it {_PICKLED}")
    if file.location.is_local and not file.is_small:
        return np.asarray(np.load(file.location.path, mmap_mode="r", allow_pickle=False))
    # Older NumPy takes any BufferedReader for a file on disk.
    return npy.read_array(pa.PythonFile(file.buffered(), "r"), allow_pickle=False)


def npz_headers(file: StoredFile) -> dict[str, Header]:
    archive, headers = _archive(file), {}
    for member in filter(_MEMBER.fullmatch, archive.namelist()):
        with archive.open(member) as stream:
            headers[member.removesuffix(".npy")] = _header(stream)
    return headers


def npz_array(file: StoredFile, key: str) -> NDArray[Any]:
    with _archive(file).open(f"{key}.npy") as stream:
        return npy.read_array(stream, allow_pickle=False)


def open_npy(file: StoredFile) -> Reader:
    array, signature = npy_array(file), file.signature()
    found = {name: array[name] for name in array.dtype.names or ()} or {"action": array}
    beside = _companions(file.location, lambda: (one.name for one in file.location.parent.list()))
    for key, location in beside.items():
        other = file.other(location)
        refuse_pointer(location, other.head)
        # A mask.npy may as well be a picture's.
        if len(shape := _header(other.buffered()).shape) < 3 or shape[2:] == (1,):
            found[key], signature = npy_array(other), f"{signature}+{other.signature()}"
    headers = {name: Header(values.shape, values.dtype) for name, values in found.items()}
    return open_arrays(file, signature, headers, found.__getitem__, Notes())


def open_npz(file: StoredFile) -> Reader:
    headers, load = npz_headers(file), partial(npz_array, file)
    pickled = [key for key, header in headers.items() if header.dtype.hasobject]
    headers = {key: header for key, header in headers.items() if key not in pickled}
    if pickled and not any(map(names.looks_like_action, headers)):
        lost = names.likeliest_action(pickled)
        if lost or not any(len(header.shape) > 1 for header in headers.values()):
            raise BadFileError(file.location, f"{lost or pickled[0]!r} {_PICKLED}")

    notes = Notes(fps=stated_rate({key: load(key) for key in RATE_KEYS if key in headers}))
    if len(headers) == 1 and not names.likeliest_action(headers):
        ((key, header),) = headers.items()
        return open_arrays(file, file.signature(), {"action": header}, lambda _: load(key), notes)
    return open_arrays(file, file.signature(), headers, load, notes)


def companions(picked: list[Location], others: set[Location]) -> set[Location]:
    beside = defaultdict(list)
    for other in others:
        beside[other.parent].append(other.name)
    found = (_companions(file, beside[file.parent].copy) for file in picked)
    return {companion for own in found for companion in own.values()}


def pick_actions(files: list[Location]) -> tuple[list[Location], list[str]]:
    """Where each array of an episode is a file, such as states.npy, the names tell the actions."""
    stems = {file: posixpath.splitext(file.name)[0] for file in files}
    exact = [file for file, stem in stems.items() if stem in names.ACTION_COLUMNS]
    return exact or [f for f, stem in stems.items() if names.looks_like_action(stem)] or files, []


def _companions(file: Location, beside: Callable[[], Iterable[str]]) -> dict[str, Location]:
    """Returns the files that tell this one's episodes, as train_dones.npy for train_actions.npy.

    A numbered file may be one of thousands, so the names beside it are not even asked for.
    """
    named = _NAMED_ACTIONS.fullmatch(file.name)
    if not named or re.search("[0-9]", file.name):
        return {}
    keys = {
        name.removeprefix(named[1]).removesuffix(".npy").removesuffix(named[2]): name
        for name in beside()
        if name.startswith(named[1]) and name.endswith(".npy")
    }
    return {key: file.with_name(name) for key, name in keys.items() if _tells(key)}


def _tells(key: str) -> bool:
    labels = key in names.EPISODE_COLUMNS or "episode" in names.stand_ins([key])
    return labels or tells_of_episodes(key) or is_mask(key)


def _archive(file: StoredFile) -> zipfile.ZipFile:
    refuse_pointer(file.location, file.head)
    if file.archive is None:
        raise BadFileError(file.location, "it is not an npz file")
    return file.archive


def _header(stream: IO[bytes]) -> Header:
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    return Header(shape, dtype)
