"""The bytes of a data file, local or remote, before its format is known."""

from __future__ import annotations

import hashlib
from typing import Any

import pyarrow as pa

from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.storage import Location

SMALL_FILE_BYTES = 4 << 20  # A file up to this size is fetched in one request and hashed whole.
_SAMPLES, _SAMPLE_BYTES = 8, 16 << 10
_HEAD_BYTES = 32


class StoredFile:
    """Opens the file on first use, so a format that is stored as a folder can use `location`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._stream: Any = None
        self._size, self._head = 0, b""

    @property
    def stream(self) -> Any:
        """A random-access `pyarrow.NativeFile`."""
        self._open()
        return self._stream

    @property
    def size(self) -> int:
        self._open()
        return self._size

    @property
    def head(self) -> bytes:
        """The first bytes, which name most formats."""
        self._open()
        return self._head

    def signature(self, *also: tuple[int, int]) -> str:
        """A hash of a small file, or of evenly spaced samples of a large one.

        The byte ranges in `also`, each an offset and a length, are hashed as well.
        """
        ranges = [(0, self.size)]
        if self.size > SMALL_FILE_BYTES:
            last = self.size - _SAMPLE_BYTES
            ranges = [(last * i // (_SAMPLES - 1), _SAMPLE_BYTES) for i in range(_SAMPLES)]
        digest = hashlib.sha256()
        for offset, length in (*ranges, *also):
            digest.update(self.stream.read_at(length, offset))
        return f"{self.size}-{digest.hexdigest()[:32]}"

    def map_if_large(self) -> None:
        """Makes `stream` a memory map of a large local file: only touched pages take memory."""
        if self.location.is_local and self.size > SMALL_FILE_BYTES:
            self._stream.close()
            self._stream = pa.memory_map(self.location.path)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()

    def _open(self) -> None:
        if self._stream is not None:
            return
        self._stream = self.location.open_input()
        self._size = self._stream.size()
        if self._size == 0:
            raise BadFileError(self.location, "the file is empty")
        if self._size <= SMALL_FILE_BYTES:
            with self._stream as whole:
                self._stream = pa.BufferReader(whole.read_buffer(self._size))
        self._head = self._stream.read_at(min(self._size, _HEAD_BYTES), 0)
        if self._head.startswith(b"version https://git-lfs"):
            raise BadFileError(self.location, "a Git LFS pointer, not data; run `git lfs pull`")
