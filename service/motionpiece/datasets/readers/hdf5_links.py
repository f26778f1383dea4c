"""The groups and arrays of an HDF5 file, with links followed and absent data reported.

Left to itself, the library takes a broken link for no member at all, and gives zeros for data that
was never written or lies in a file that is gone.
"""

from __future__ import annotations

import importlib
import math
import posixpath
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from motionpiece.datasets.readers.protocol import BadFileError, library
from motionpiece.datasets.readers.stored import StoredFile, refuse_pointer
from motionpiece.errors import DatasetError
from motionpiece.storage import Location

_HARD_LINK = 0
_MOST_LINKS = 16  # In a row, as in the library.


class BrokenLinkError(BadFileError):
    """A member of a group leads to a file or an object that is not there."""


@dataclass
class Files:
    """A file and those that it links to. All are closed with the first."""

    first: StoredFile
    roots: dict[Location, Node] = field(default_factory=dict)

    def root(self, location: Location) -> Node:
        if location not in self.roots:
            file = self.first if location == self.first.location else self.first.other(location)
            refuse_pointer(location, file.head)
            # Given a path, the library would lock the file, and share it with the user's handles.
            item = _h5py().File(file.buffered(), "r")
            self.first.on_close(item.close)
            self.roots[location] = Node(self, location, item)
        return self.roots[location]


@dataclass
class Node:
    """A group or an array, and the file that it lies in."""

    files: Files
    location: Location
    item: Any

    @property
    def is_group(self) -> bool:
        return hasattr(self.item, "keys")

    @cached_property
    def is_virtual(self) -> bool:
        return not self._is_one_block and bool(self.item.is_virtual)

    def get(self, path: str, links: int = 0) -> Node | None:
        """Returns what lies at this path, or None. A link that leads nowhere is an error."""
        node: Node | None = self.files.root(self.location) if path.startswith("/") else self
        for name in filter(None, path.split("/")):
            node = node._member(name, links) if node and node.is_group else None
        return node

    def __getitem__(self, part: Any) -> Any:
        """Reads an array."""
        rows = part[0] if isinstance(part, tuple) else part
        self._require_written(rows if isinstance(rows, slice) else slice(None))
        try:
            return self._readable[part]
        except OSError:
            if not self._missing_filters():
                raise
        with suppress(ImportError):
            # It has Blosc, LZ4, Zstandard and more. Most files need none, so it is loaded late.
            importlib.import_module("hdf5plugin").register(force=False)
        if missing := self._missing_filters():
            raise DatasetError(
                f"{self.location}: {self.item.name!r} is compressed with HDF5 filter {missing[0]}, "
                "which is not installed; pip install hdf5plugin for the usual filters, or set "
                "HDF5_PLUGIN_PATH to the folder with this one"
            )
        return self._readable[part]

    def _member(self, name: str, links: int) -> Node | None:
        # A file may have a million members, and h5py's own `get` takes several times as long.
        table, key = self.item.id.links, name.encode(errors="surrogateescape")
        if not table.exists(key):
            return None
        if table.get_info(key).type == _HARD_LINK:
            return Node(self.files, self.location, self.item[name])
        link = self.item.get(name, getlink=True)
        return self._follow(name, getattr(link, "filename", "."), link.path, links)

    def _follow(self, name: str, filename: str, path: str, links: int) -> Node:
        start: Node | None = self
        if filename != ".":
            found = next(filter(Location.exists, self._places(filename)), None)
            start = self.files.root(found) if found else None
        if start and links < _MOST_LINKS and (target := start.get(path, links + 1)):
            return target
        goal = path if filename == "." else f"{path} in {filename}" if start else filename
        source = posixpath.join(self.item.name, name).rstrip("/")
        reason = f"{source!r} is a link to {goal!r}, which is not there"
        raise BrokenLinkError(self.files.first.location, reason)

    def _places(self, filename: str) -> list[Location]:
        """A link may state the path that a file had where it was written."""
        stated = posixpath.normpath(posixpath.join(self.location.parent.path, filename))
        beside = self.location.with_name(posixpath.basename(filename.replace("\\", "/")))
        return [replace(self.location, path=stated), beside]

    @cached_property
    def _readable(self) -> Any:
        """The library finds the sources of a virtual array itself, if it has the file's path."""
        if not self.is_virtual:
            return self.item
        if not self.location.is_local:
            raise DatasetError(f"{self.location} has virtual arrays; download it and their files")
        self.sources()
        root = _h5py().File(self.location.path, "r")
        self.files.first.on_close(root.close)
        return root[self.item.name]

    def sources(self) -> list[Node]:
        """Returns the arrays that a virtual array is made of."""
        stated = self.item.virtual_sources() if self.is_virtual else ()
        pairs = {(one.file_name, "/" + one.dset_name.lstrip("/")): None for one in stated}
        return [self._follow("", *pair, 0) for pair in pairs if "%b" not in "".join(pair)]

    def _missing_filters(self) -> list[int]:
        settings = self.item.id.get_create_plist()
        filters = (settings.get_filter(place)[0] for place in range(settings.get_nfilters()))
        return [number for number in filters if not _h5py().h5z.filter_avail(number)]

    def _require_written(self, rows: slice) -> None:
        """A recorder that stops early leaves the rest of an array without storage."""
        if self._is_whole:
            return
        item = self.item
        start, stop, _ = rows.indices(len(item))
        sizes = item.chunks or item.shape
        others = (range(0, n, size) for n, size in zip(item.shape[1:], sizes[1:], strict=True))
        for corner in product(range(start - start % sizes[0], stop, sizes[0]), *others):
            if not item.chunks or item.id.get_chunk_info_by_coord(corner).byte_offset is None:
                reason = f"{item.name!r} was never written from row {corner[0]:,}, and has no data"
                raise BadFileError(self.files.first.location, reason)

    @cached_property
    def _is_one_block(self) -> bool:
        """Most arrays are, and this is quick to tell."""
        return self.item.id.get_offset() is not None and self.item.id.get_storage_size() > 0

    @cached_property
    def _is_whole(self) -> bool:
        if self._is_one_block:
            return True
        item = self.item
        is_flag = (
            item.ndim < 2 and item.dtype.kind != "f"
        )  # It may be written only where it is set.
        if is_flag or not item.size or item.is_virtual or item.external:
            return True
        if not item.chunks:
            return bool(item.id.get_storage_size())
        grid = (-(-length // size) for length, size in zip(item.shape, item.chunks, strict=True))
        return bool(item.id.get_num_chunks() >= math.prod(grid))


def _h5py() -> Any:
    return library("h5py", "hdf5", "HDF5")
