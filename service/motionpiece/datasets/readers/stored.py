"""The bytes of a data file, local or remote, and who is to blame if reading them fails."""

from __future__ import annotations

import hashlib
import io
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa

from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.errors import DatasetError, MotionPieceError, StorageError
from motionpiece.storage import Location, StoreUnavailableError, is_passing, one_line
from motionpiece.stores import read_range

SMALL_FILE_BYTES = 4 << 20  # A file up to this size is fetched in one request and hashed whole.
_SAMPLES, _SAMPLE_BYTES = 8, 16 << 10
_HEAD_BYTES = 32
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_BUFFER_BYTES = 8 << 10
_POINTERS = {
    b"version https://git-lfs": "a Git LFS pointer, not data; run `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer, not data; run `git annex get`",
}


class PointerError(BadFileError):
    """Git has left a pointer where the file's content should be."""


def refuse_pointer(file: Location, content: bytes) -> bytes:
    """Returns the content, or its first bytes, unless it is a pointer."""
    for start, reason in _POINTERS.items():
        if content.startswith(start):
            raise PointerError(file, reason)
    return content


def read_whole(file: Location, limit: int | None = None) -> bytes:
    """Reads a small file that belongs to a dataset."""
    return refuse_pointer(file, file.read_bytes(limit))


class StoredFile:
    """Opens the file on first use, so a format that is stored as a folder can use `location`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.warnings: dict[str, None] = {}  # What reading has found so far, in order.
        self._faults: list[StorageError] = []
        self._closing = ExitStack()

    @cached_property
    def is_folder(self) -> bool:
        try:
            return self.size == 0 and self.location.is_dir()  # The Hub opens one as an empty file.
        except StorageError:
            if self.location.is_dir():
                return True
            raise

    @cached_property
    def size(self) -> int:
        return int(self._source.size())

    @property
    def is_small(self) -> bool:
        return not self.is_folder and self.size <= SMALL_FILE_BYTES

    @cached_property
    def stream(self) -> Any:
        """A random-access `pyarrow.NativeFile`."""
        if self.is_small:
            return pa.BufferReader(self._watched(self._source).read(self.size))
        if self.location.is_local:
            return self._source
        return pa.PythonFile(self._watched(self._source), "r")

    @cached_property
    def head(self) -> bytes:
        """The first bytes, which name most formats."""
        return b"" if self.is_folder else bytes(self.stream.read_at(min(self.size, _HEAD_BYTES), 0))

    @cached_property
    def stamp(self) -> object:
        """What the store changes with every write, if it has such a thing. A copy has another."""
        if self.is_folder:
            return None
        if not self.location.is_local:
            return self.size, self._source.metadata().get("ETag")
        status = os.stat(self.location.path)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    @cached_property
    def archive(self) -> zipfile.ZipFile | None:
        """The file as a zip archive, if it is one."""
        return zipfile.ZipFile(self.buffered()) if self.head.startswith(_ZIP_MAGIC) else None

    def buffered(self) -> io.BufferedReader[Any]:
        """A Python file with a position of its own, for libraries that make many small reads."""
        source = self.stream if self.is_small else self._source
        return io.BufferedReader(self._watched(source), _BUFFER_BYTES)

    def signature(self, *also: tuple[int, int]) -> str:
        """A hash of a small file, or of evenly spaced samples of a large one.

        The byte ranges in `also`, each an offset and a length, are hashed as well.
        """
        ranges = [(0, self.size)]
        if not self.is_small:
            last = self.size - _SAMPLE_BYTES
            ranges = [(last * i // (_SAMPLES - 1), _SAMPLE_BYTES) for i in range(_SAMPLES)]
        digest = hashlib.sha256()
        for offset, length in (*ranges, *also):
            digest.update(self.stream.read_at(length, offset))
        return f"{self.size}-{digest.hexdigest()[:32]}"

    def map_if_large(self) -> None:
        """Makes `stream` a memory map of a large local file: only touched pages take memory."""
        if self.location.is_local and not self.is_small:
            self.stream = self._closing.enter_context(pa.memory_map(self.location.path))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A damaged file raises BadFileError. A failing store must stop even a --skip-bad job."""
        try:
            yield
        except Exception as error:
            if self._faults:
                raise self._faults[0] from None
            if isinstance(error, PointerError) and error.file != self.location:
                raise PointerError(self.location, f"{error.file} is {error.reason}") from None
            if isinstance(error, MotionPieceError | MemoryError):
                raise
            if is_passing(error):
                cause = f"cannot read {self.location}: {one_line(error)}"
                raise StoreUnavailableError(cause) from None
            if isinstance(error, NotImplementedError):  # A codec, as a rule. The file may be sound.
                cause = f"{self.location} needs what the installed library lacks: {one_line(error)}"
                raise DatasetError(cause) from None
            raise BadFileError(self.location, f"damaged or truncated ({one_line(error)})") from None
        if self._faults:
            raise self._faults[0]

    def other(self, location: Location) -> StoredFile:
        """Returns a file that is read as part of this one, and is closed with it."""
        other = StoredFile(location)
        other._faults = self._faults
        self.on_close(other.close)
        return other

    def on_close(self, close: Callable[[], object]) -> None:
        self._closing.callback(close)

    def close(self) -> None:
        self._closing.close()
        vars(self).pop("stream", None)

    @cached_property
    def _source(self) -> Any:
        try:
            return self._closing.enter_context(self.location.open_input())
        except StorageError as error:
            if self.location.is_local and not self.location.exists():  # A link that leads nowhere.
                raise BadFileError(self.location, str(error).rpartition(": ")[2]) from None
            raise

    def _watched(self, source: Any) -> _Watched:
        return _Watched(source, self.size, self.location, self._faults)


class _Watched(io.RawIOBase):
    """Keeps each failure of the store, since a parser may swallow it or call the file damaged."""

    def __init__(self, source: Any, size: int, file: Location, faults: list[StorageError]) -> None:
        self._source, self._size, self._file, self._faults = source, size, file, faults
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        size = left if size < 0 else min(size, left)
        try:
            data = read_range(self._source, self._position, size)
        except MemoryError:
            raise
        except Exception as error:
            fault = StoreUnavailableError(f"cannot read {self._file}: {one_line(error)}")
            self._faults.append(error if isinstance(error, StorageError) else fault)
            raise self._faults[-1] from None
        self._position += size
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
