"""zarr 2 and 3 stores, as a folder or a zip: the replay buffers of Diffusion Policy and UMI.

The arrays are found from their own metadata, and the library opens only those that are read. So
the codecs of the images need not be installed, and their chunks are never even listed.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import replace
from typing import Any

import numpy as np

from motionpiece.datasets import names
from motionpiece.datasets.readers.axes import is_mask
from motionpiece.datasets.readers.episode_ends import role_of, tells_of_episodes
from motionpiece.datasets.readers.from_arrays import Header, stated_rate
from motionpiece.datasets.readers.named_arrays import open_arrays
from motionpiece.datasets.readers.protocol import BadFileError, Notes, Reader, library
from motionpiece.datasets.readers.stored import StoredFile, read_whole, refuse_pointer
from motionpiece.errors import DatasetError, StorageError
from motionpiece.storage import Location, StoreUnavailableError, one_line

MARKERS = (".zgroup", ".zarray", "zarr.json")
_DEEPEST = 5
_CHUNK = re.compile(r"c|(?:c[./])?[0-9]+(?:[./][0-9]+)*")

_Fetch = Callable[[str], bytes | None]  # The content of a key, or None if the store lacks it.


def recognizes(file: StoredFile) -> bool:
    return file.is_folder or bool(_marked(file))


def open_zarr(file: StoredFile) -> Reader:
    zarr = library("zarr", "zarr", "zarr")
    fetch, documents = _in_folder(file.location) if file.is_folder else _in_zip(file)
    described = {path: one for path, one in documents.items() if "shape" in one}
    if "" in described:  # A bare array, as `zarr.save` writes it.
        described = {"action": described[""]}
    headers = {
        path: _header(described[path]) for path in sorted(described, key=names.natural_order)
    }

    def array(path: str) -> Any:
        version = described[path]["zarr_format"]
        if version > int(zarr.__version__.partition(".")[0]):
            raise DatasetError(f"{file.location} is a zarr 3 store: pip install 'zarr>=3'")
        # The library would use whatever codec the file names.
        if "pickle" in json.dumps({**described[path], "attributes": None}):
            reason = f"{path!r} is pickled, and is never loaded, since that can run code"
            raise BadFileError(file.location, reason)
        prefix = f"{path}/" if path in documents else ""
        return _Array(file, path, described[path], lambda key: fetch(prefix + key))

    attributes = documents.get("", {}).get("attributes") or json.loads(fetch(".zattrs") or "{}")
    signature = hashlib.sha256(json.dumps(documents, sort_keys=True).encode()).hexdigest()[:32]
    reader = open_arrays(file, signature, headers, array, Notes(fps=stated_rate(attributes)))
    if any(path.startswith("data/") for path in headers):
        # A replay buffer without meta/episode_ends was more likely copied in part.
        reader.notes = replace(reader.notes, one_episode=False)
    return reader


def _header(document: dict[str, Any]) -> Header:
    try:
        dtype = np.dtype(document.get("dtype") or document["data_type"])
    except (TypeError, ValueError):
        dtype = np.dtype(object)
    return Header(tuple(document["shape"]), dtype)


def _marked(file: StoredFile) -> list[str]:
    members = file.archive.namelist() if file.archive else []
    return [member for member in members if posixpath.basename(member) in MARKERS]


def _in_zip(file: StoredFile) -> tuple[_Fetch, dict[str, Any]]:
    """A way to fetch keys, and the metadata of each group and array by its path."""
    archive, marked = file.archive, _marked(file)
    assert archive is not None
    root = min(map(posixpath.dirname, marked), key=len)  # A zipped folder has its name in front.
    prefix, members = f"{root}/" if root else "", set(archive.namelist())
    if not all(member.startswith(prefix) for member in marked):
        raise BadFileError(file.location, "it holds several zarr stores; unpack it")

    def fetch(key: str) -> bytes | None:
        if prefix + key not in members:
            return None
        return refuse_pointer(file.location / key, archive.read(prefix + key))

    paths = {posixpath.dirname(member.removeprefix(prefix)): member for member in marked}
    return fetch, {path: json.loads(archive.read(member)) for path, member in paths.items()}


def _in_folder(root: Location) -> tuple[_Fetch, dict[str, Any]]:
    """Like `_in_zip`."""

    def fetch(key: str) -> bytes | None:
        try:
            return read_whole(root / key)
        except StorageError as error:
            # zarr takes an absent chunk for zeros, so only the store's own word will do.
            if isinstance(error, StoreUnavailableError) or (root / key).exists():
                raise
            return None

    documents, waiting = {}, [""]
    while waiting:
        path = waiting.pop()
        content = next(filter(None, (fetch(f"{path}/{name}") for name in MARKERS)), None)
        documents[path] = json.loads(content or "{}")
        if "shape" not in documents[path] and path.count("/") < _DEEPEST:
            entries = (root / path if path else root).list()
            needed = names.looks_like_action(path) or tells_of_episodes(path)
            if needed and not content and any(_CHUNK.fullmatch(one.name) for one in entries):
                raise BadFileError(root, f"{path!r} has chunks, but its metadata file is missing")
            waiting += [posixpath.join(path, entry.name) for entry in entries if entry.is_dir]
    return fetch, {path: document for path, document in documents.items() if document}


class _Array:
    """An array whose missing chunks are not taken for zeros.

    A writer may leave out a chunk that holds only the fill value, and nothing records that it did.
    So a missing chunk is an error, except in flags and ids, which are mostly zero, and in columns
    that lack every one of several chunks while other columns are there.
    """

    def __init__(
        self, file: StoredFile, path: str, document: dict[str, Any], fetch: _Fetch
    ) -> None:
        self._file, self._path, self._fetch = file, path, fetch
        self._missed: list[str] = []
        self._filled: set[str] = set()
        grid = document.get("chunks") or document["chunk_grid"]["configuration"]["chunk_shape"]
        self._chunk: list[int] = grid
        zarr, version = library("zarr", "zarr", "zarr"), document["zarr_format"]
        try:
            self._array = _open_array(zarr, self._noting, version, file.location.is_local)
        except (ValueError, KeyError) as error:
            if not re.search("codec.*not available|unknown codec", f"{error!r}", re.IGNORECASE):
                raise
            raise DatasetError(
                f"{file.location}: {path!r} needs a codec that is not installed ({one_line(error)})"
            ) from None

    def __getitem__(self, part: Any) -> Any:
        self._missed.clear()
        values = self._array[part]
        for key in sorted(set(self._missed), key=names.natural_order):
            if key not in self._filled and not self._was_left_out(key):
                raise BadFileError(
                    self._file.location,
                    f"the chunk {self._path}/{key} is missing; copy the store again or, if the "
                    "writer left it out for being all zeros, store it with zarr 3: "
                    "zarr.config.set({'array.write_empty_chunks': True}); "
                    "a = zarr.open_array(PATH); a[:] = a[:]",
                )
        return values

    def _noting(self, key: str) -> bytes | None:
        content = self._fetch(key)
        if content is None and _CHUNK.fullmatch(key):
            self._missed.append(key)
        return content

    def _was_left_out(self, key: str) -> bool:
        array, (rows, *widths) = self._array, self._chunk
        first, count = int(re.findall("[0-9]+", key)[0]), -(-array.shape[0] // rows)
        run, beside = [key], []
        for numbers in (range(first - 1, -1, -1), range(first + 1, count)):
            for number in numbers:
                other = re.sub("[0-9]+", str(number), key, count=1)
                if self._fetch(other) is not None:
                    beside.append(slice(number * rows, (number + 1) * rows))
                    break
                run.append(other)
        if widths and is_mask(self._path):
            edges = (array[s.start if s.start > first * rows else s.stop - 1] for s in beside)
            sound = all(np.all(edge == array.fill_value) for edge in edges)
        elif widths or (array.dtype.kind == "f" and not role_of(self._path)):
            sound = not beside and count > 1 and tuple(widths) < array.shape[1:]
        else:
            # The ids of the first episode are all zero, however long it is.
            is_id = array.dtype.kind in "iu" and not role_of(self._path)
            first_ids = is_id and re.sub("[0-9]+", "0", key) in run
            sound = first_ids or not beside or any(array.fill_value in array[s] for s in beside)
        self._filled.update(run if sound else ())
        return sound


def _open_array(zarr: Any, fetch: _Fetch, version: int, local: bool) -> Any:
    if zarr.__version__.startswith("2."):
        return zarr.open_array(_Keys(fetch, bytes), mode="r")
    buffer = zarr.core.buffer.default_buffer_prototype().buffer
    store = zarr.storage.MemoryStore(_Keys(fetch, buffer.from_bytes), read_only=True)
    if not local:  # On threads of their own, the chunks are fetched side by side.
        get = store.get
        store.get = lambda *given, **named: asyncio.to_thread(asyncio.run, get(*given, **named))
    return zarr.open_array(store, mode="r", zarr_format=version)


class _Keys(MutableMapping[str, Any]):
    """A store as the library takes it: a mapping. It is only looked up in."""

    def __init__(self, fetch: _Fetch, wrap: Callable[[bytes], Any]) -> None:
        self._fetch, self._wrap = fetch, wrap

    def __getitem__(self, key: str) -> Any:
        if (content := self._fetch(key)) is None:
            raise KeyError(key)
        return self._wrap(content)

    def _refuse(self, *arguments: Any) -> Any:
        raise TypeError("the store can only be looked up in")

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0

    __setitem__ = __delitem__ = _refuse
