"""One way to name, read and write a file, on this machine or behind a URI.

`pyarrow.fs` does the work, with three exceptions for local files:

- `read_bytes` and `write_bytes` need only the standard library, because robots load and save
  tokenizers without pyarrow.
- `write_bytes` writes a temporary file and renames it. pyarrow would write in place.
- `exists` and `list` ask the operating system. pyarrow leaves out dangling links, which must be
  reported as unreadable, and fails on names that are not UTF-8.
"""

from __future__ import annotations

import builtins
import functools
import os
import posixpath
import re
import stat
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from motionpiece.errors import StorageError
from motionpiece.stores import Store, connect, insisting, read_range
from motionpiece.stores import is_passing as is_passing

# pyarrow's own parser connects to the store, and cannot give a URI back without its secrets.
# A secret key may hold a raw "/", so the login reaches to the "@", unless the ":" begins a port.
_URI = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+)://(?:(?P<login>[^/:@]*:(?!\d+/)[^@]*)@)?"
    r"(?P<host>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_TEMPORARY = re.compile(r"\..*\.[0-9a-f]{32}\.tmp", re.DOTALL)
_WRITABLE = ("s3", "gs", "gcs", "abfs", "abfss")
_STORE_SETTINGS = ("AWS_", "AZURE_", "GOOGLE_", "HF_")
_SECRET_OPTIONS = ("sig", "client_secret")
_PUBLIC_OPTIONS = ("region", "scheme", "endpoint_override")


class StoreUnavailableError(StorageError):
    """The store throttled, failed or hung up, even after retries. The file may well be sound."""


def is_temporary(name: str) -> bool:
    """Whether `name` is a temporary file of `write_bytes`, as a killed process leaves behind."""
    return _TEMPORARY.fullmatch(name) is not None


def one_line(error: BaseException) -> str:
    """The cause that an error from a library gives, without its line breaks."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())


@dataclass(frozen=True)
class Entry:
    """A file or folder inside a folder."""

    name: str
    size: int
    is_dir: bool


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute local path, a `pyarrow.fs` URI or `hf://datasets/owner/name`. Build with `of`."""

    path: str
    scheme: str = ""
    host: str = ""
    login: str = ""
    query: str = ""

    @classmethod
    def of(cls, where: str | os.PathLike[str] | Location) -> Location:
        if isinstance(where, Location):
            return where
        text = os.fspath(where)
        if not text:
            raise StorageError("a path is empty")
        uri = _URI.fullmatch(text)
        if uri is None:
            return cls(os.path.abspath(os.path.expanduser(text)))
        scheme, path = uri["scheme"].lower(), unquote(uri["path"])
        if scheme == "file":
            if uri["host"] not in ("", "localhost"):
                raise StorageError(f"a file URI starts with three slashes: file:///{uri['host']}")
            return cls(os.path.abspath(path or "/"))
        return cls(path.rstrip("/"), scheme, uri["host"], uri["login"] or "", uri["query"] or "")

    def __truediv__(self, name: str) -> Location:
        return self._at(f"{self.path.rstrip('/')}/{name.strip('/')}")

    def _at(self, path: str) -> Location:
        return Location(path, self.scheme, self.host, self.login, self.query)

    def __str__(self) -> str:
        # No login, and no query options either: some stores take their token there.
        return self.path if self.is_local else f"{self.scheme}://{self.host}{self.path}"

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def shareable(self) -> str:
        """Like `str`, plus the region and endpoint that find the store. Safe to print."""
        options = [
            option
            for option in self.query.split("&")
            if option.partition("=")[0] in _PUBLIC_OPTIONS and "@" not in unquote(option)
        ]
        return f"{self}?{'&'.join(options)}" if options else str(self)

    @property
    def has_secret(self) -> bool:
        """Whether the URI holds a password, a key or a signature."""
        return bool(self.login) or any(key in _SECRET_OPTIONS for key, _ in parse_qsl(self.query))

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def name(self) -> str:
        return posixpath.basename(self.path) or self.host

    @property
    def parent(self) -> Location:
        path = posixpath.dirname(self.path)
        return self._at(path if self.is_local else path.rstrip("/"))

    def with_name(self, name: str) -> Location:
        return self.parent / name

    def resolved(self) -> Location:
        """The same file with symbolic links followed, to tell whether two locations are one."""
        return Location(os.path.realpath(self.path)) if self.is_local else self

    def exists(self) -> bool:
        return self._entry() is not None

    def is_dir(self) -> bool:
        entry = self._entry()
        return entry is not None and entry.is_dir

    def list(self) -> builtins.list[Entry]:
        """What this folder holds, sorted by name. A folder that does not exist holds nothing."""
        with self._failing_to("list"):
            if self.is_local:
                names = os.listdir(self.path) if self.exists() else []
                # A dangling link is listed, so that it fails to read and is not overlooked.
                entries = [(self / name)._entry() or Entry(name, 0, False) for name in names]
            else:
                from pyarrow.fs import FileSelector

                filesystem, path = self._filesystem()
                selector = FileSelector(path, allow_not_found=True)
                found = insisting(lambda: filesystem.get_file_info(selector))
                entries = [_remote_entry(info) for info in found if info.path != path]
        return sorted(entries, key=lambda entry: entry.name)

    def delete(self) -> None:
        """Remove this file, if it exists."""
        with self._changing("delete") as (filesystem, path), suppress(FileNotFoundError):
            insisting(lambda: filesystem.delete_file(path))

    def delete_if_empty(self) -> None:
        """Remove this folder, unless it holds something."""
        if self.is_dir() and not self.list():
            with self._changing("delete") as (filesystem, path):
                # `delete_dir` would also delete a file that has arrived since the check.
                os.rmdir(path) if self.is_local else insisting(lambda: filesystem.delete_dir(path))

    def move_to(self, target: Location) -> None:
        """Moves this file within one store.

        On an object store this is a copy and a delete, so a crash can leave both files.
        """
        with self._changing("move") as (filesystem, path):
            if self.is_local or self._store().moves:
                insisting(lambda: filesystem.move(path, target._filesystem()[1]))
            else:
                target.write_bytes(self.read_bytes())
                self.delete()

    def make_dirs(self) -> None:
        with self._changing("create") as (filesystem, path):
            insisting(lambda: filesystem.create_dir(path))

    def read_bytes(self, limit: int | None = None) -> bytes:
        """The whole file. One of more than `limit` bytes is refused before it is read."""
        with self._failing_to("read"):
            if not self.is_local:
                with self.open_input() as remote:
                    self._check_size(remote.size(), limit)
                    return read_range(remote, 0, remote.size())
            with open(self.path, "rb") as file:
                self._check_size(os.fstat(file.fileno()).st_size, limit)
                # Pipes and devices state no size, so the limit is also checked on the way.
                data = bytearray()
                while block := file.read(1 << 20):
                    data += block
                    self._check_size(len(data), limit)
            return bytes(data)

    def write_bytes(self, data: bytes | bytearray | memoryview) -> None:
        """Write the file whole or not at all, making the folders above it."""
        with self._failing_to("write"):
            if self.is_local:
                self._write_and_rename(data)
                return
            # pyarrow commits whatever a stream holds when it is dropped. Ctrl-C reaches only the
            # main thread, so an upload on another thread cannot be cut short and then committed.
            with ThreadPoolExecutor(1) as uploader:
                uploader.submit(self._upload, data).result()

    def open_input(self) -> Any:
        """The file as a random-access `pyarrow.NativeFile`."""
        with self._failing_to("read"):
            filesystem, path = self._filesystem()
            opening = functools.partial(filesystem.open_input_file, path)
            return opening() if self.is_local else insisting(opening)

    def _check_size(self, size: int, limit: int | None) -> None:
        if limit is not None and size > limit:
            raise StorageError(f"{self} has {size:,} bytes, over the limit of {limit:,}")

    def _write_and_rename(self, data: bytes | bytearray | memoryview) -> None:
        target = self.resolved()
        if os.path.exists(target.path) and not os.path.isfile(target.path):
            raise OSError("it is a folder or a device, not a file")
        with suppress(FileExistsError):  # Opening then gives the clearer "Not a directory".
            os.makedirs(target.parent.path, exist_ok=True)
        temporary = target.with_name(f".{target.name[:48]}.{uuid.uuid4().hex}.tmp").path
        try:
            with open(temporary, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target.path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
        # Syncing the folder makes the rename outlive a power cut, where the file system allows it.
        with suppress(OSError):
            folder = os.open(target.parent.path, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _upload(self, data: bytes | bytearray | memoryview) -> None:
        with self._changing("write") as (_, path):
            self._store().put(path, data)

    def _entry(self) -> Entry | None:
        with self._failing_to("read"):
            if self.is_local:
                try:
                    status = os.stat(self.path)
                except (FileNotFoundError, NotADirectoryError):
                    return None
                is_dir = stat.S_ISDIR(status.st_mode)
                return Entry(self.name, 0 if is_dir else status.st_size, is_dir)
            from pyarrow.fs import FileType

            filesystem, path = self._filesystem()
            info = insisting(lambda: filesystem.get_file_info(path))
            return None if info.type == FileType.NotFound else _remote_entry(info)

    def _filesystem(self) -> tuple[Any, str | bytes]:
        """The `pyarrow.fs` file system, and this location's path within it."""
        if self.is_local:
            from pyarrow.fs import LocalFileSystem

            return LocalFileSystem(), os.fsencode(self.path)  # As bytes, it need not be UTF-8.
        store = self._store()
        return store.filesystem, (store.prefix + self.path.lstrip("/")).rstrip("/")

    def _store(self) -> Store:
        # A client keeps the settings that it was made with, and does not survive a fork. So both
        # are in the key that it is cached under.
        settings = [item for item in os.environ.items() if item[0].startswith(_STORE_SETTINGS)]
        return _connect(replace(self, path=""), (os.getpid(), *sorted(settings)))

    @contextmanager
    def _changing(self, verb: str) -> Iterator[tuple[Any, str | bytes]]:
        """`_filesystem`, for a call that changes the store."""
        with self._failing_to(verb):
            if self.scheme and self.scheme not in _WRITABLE:
                raise OSError(
                    f"{self.scheme}:// locations are read-only, since a write that fails there "
                    "could leave a part of a file; write to a folder, S3, GCS or Azure"
                )
            try:
                yield self._filesystem()
            except OSError as error:
                if self.is_local and error.errno:  # pyarrow's own text repeats the verb and path.
                    raise OSError(error.errno, os.strerror(error.errno)) from None
                raise

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        """Turns any failure into a one-line StorageError that shows no credentials."""
        try:
            yield
        except (StorageError, MemoryError):
            raise
        except Exception as error:  # Each store's client has error types of its own.
            cause = one_line(error)
            signatures = [value for key, value in parse_qsl(self.query) if key in _SECRET_OPTIONS]
            secrets = (self.query, self.login, _quoted_login(self.login), *signatures)
            for secret in filter(None, (*secrets, *(quote(one, safe="") for one in signatures))):
                cause = cause.replace(secret, "...")
            kind = StoreUnavailableError if is_passing(error) else StorageError
            raise kind(f"cannot {verb} {self}: {cause}") from None


def _remote_entry(info: Any) -> Entry:
    return Entry(info.base_name, (info.size or 0) if info.is_file else 0, not info.is_file)


def _quoted_login(login: str) -> str:
    return quote(login, safe=":%")


@functools.lru_cache(maxsize=16)
def _connect(store: Location, settings: tuple[object, ...]) -> Store:
    login = f"{_quoted_login(store.login)}@" if store.login else ""
    return connect(f"{store.scheme}://{login}{store.host}", store.query)
