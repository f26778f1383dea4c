"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

from __future__ import annotations

import posixpath
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from motionpiece.datasets import names
from motionpiece.datasets.readers.from_arrays import (
    RATE_KEYS,
    Header,
    stated_rate,
)
from motionpiece.datasets.readers.named_arrays import open_arrays
from motionpiece.datasets.readers.protocol import BadFileError, Reader
from motionpiece.datasets.readers.stored import StoredFile
from motionpiece.storage import Location

_PICKLED = (
    "holds pickled Python objects, which are never loaded, since that can run code; save arrays of "
    "numbers, as with np.savez(file, *episodes)"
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
        # Older NumPy takes any BufferedReader for a file on disk.
        array = npy.read_array(pa.PythonFile(file.buffered(), "r"), allow_pickle=False)
    found = {name: array[name] for name in header.dtype.names or ()} or {"action": array}
    headers = {name: Header(values.shape, values.dtype) for name, values in found.items()}
    return open_arrays(file, file.signature(), headers, found.__getitem__)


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
        return open_arrays(file, file.signature(), {"action": header}, lambda _: load(key))
    return open_arrays(file, file.signature(), headers, load, fps)


def pick_actions(files: list[Location]) -> tuple[list[Location], list[str]]:
    """Where each array of an episode is a file, such as states.npy, the names tell the actions."""
    stems = {file: posixpath.splitext(file.name)[0] for file in files}
    exact = [file for file, stem in stems.items() if stem in names.ACTION_COLUMNS]
    return exact or [f for f, stem in stems.items() if names.looks_like_action(stem)] or files, []


def _header(stream: IO[bytes]) -> Header:
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    return Header(shape, dtype)
