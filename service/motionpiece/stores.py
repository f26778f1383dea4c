"""Clients for remote stores, which retry what may pass, and telling such faults from the rest."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_S3_ATTEMPTS, _S3_FIRST_PAUSE = 11, 0.025  # The pauses double, and add up to 26 s.
_HUB_FIRST_PAUSE, _HUB_PATIENCE = 0.25, 20.0  # seconds
_PASSING_ERRNOS = {errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOTCONN}
# The HTTP libraries differ between releases of huggingface_hub, so their errors are known by name.
_LOST_CONNECTIONS = {"TransportError", "ConnectionError", "TimeoutError", "Timeout"}
# pyarrow raises a plain OSError, with the store's verdict in its text.
_PASSING_TEXT = re.compile(
    r"AWS Error (SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|NETWORK_CONNECTION"
    r"|REQUEST_TIMEOUT)|HTTP status (408|429|5\d\d)|Retry policy exhausted"
)
_NOT_RETRIED = re.compile("Unable to parse ExceptionName|Failed to flush response stream")


def is_passing(error: BaseException) -> bool:
    """Whether an error tells of the state of the store or the network, and not of the file."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is not None:
        return bool(status in (408, 429) or status >= 500)
    return (
        any(kind.__name__ in _LOST_CONNECTIONS for kind in type(error).__mro__)
        or getattr(error, "errno", None) in _PASSING_ERRNOS
        or _PASSING_TEXT.search(str(error)) is not None
    )


def filesystem_for(uri: str) -> tuple[Any, str]:
    """As `pyarrow.fs.FileSystem.from_uri`, which retries on S3 for 6 s and without backoff."""
    from pyarrow import fs

    filesystem, path = fs.FileSystem.from_uri(uri)
    # A client's pickle is the only way to its settings, and leaves out some of those for TLS.
    if filesystem.type_name == "s3" and not re.search("[?&]tls_", uri):
        settings = filesystem.__reduce__()[1][0] | {
            "retry_strategy": fs.AwsDefaultS3RetryStrategy(_s3_retries()),
            "allow_delayed_open": True,  # A small file is then one request, which can be repeated.
        }
        filesystem = fs.S3FileSystem(**settings)
    return filesystem, path


def insisting(request: Callable[[], Result]) -> Result:
    """Retries where pyarrow's strategy does not: it gives up on a 429 or 5xx whose error code is
    not one of Amazon's, such as another store's TooManyRequests, or whose text is longer than the
    range that was asked for.
    """
    for retry in range(_s3_retries()):
        try:
            return request()
        except OSError as error:
            if not (is_passing(error) and _NOT_RETRIED.search(str(error))):
                raise
        time.sleep(_S3_FIRST_PAUSE * 2**retry)
    return request()


def read_range(remote: Any, position: int, size: int) -> bytes:
    """All of these bytes of a `pyarrow.NativeFile`. It moves the file's position."""

    def read() -> bytes:
        # Zeroed first: pyarrow's S3 client parses an error in this same buffer, and can crash on
        # what follows one that is not XML.
        data = bytearray(size)
        remote.seek(position)
        if (count := remote.readinto(data)) < size:
            raise ConnectionError(f"got {count:,} of {size:,} bytes")
        return bytes(data)

    return insisting(read) if size else b""


def _s3_retries() -> int:
    wanted = os.environ.get("AWS_MAX_ATTEMPTS", "")
    return max(int(wanted) if wanted.isdecimal() else _S3_ATTEMPTS, 1) - 1


class Hub:
    """The calls of a `pyarrow.fs` file system that reading needs, for the Hugging Face Hub.

    pyarrow's own adapter asks `isdir`, which answers False when the Hub fails. A throttled folder
    would then be listed as empty.
    """

    def __init__(self) -> None:
        try:
            from huggingface_hub import HfFileSystem
        except ImportError:
            raise OSError("hf:// needs the hub extra: pip install 'motionpiece[hub]'") from None
        self._hub: Any = HfFileSystem(endpoint=os.environ.get("HF_ENDPOINT"))

    def get_file_info(self, wanted: Any) -> Any:
        """Of a path, or of all that a `FileSelector`'s folder holds."""
        from pyarrow.fs import FileInfo, FileType

        def described(facts: dict[str, Any]) -> Any:
            kind = FileType.File if facts["type"] == "file" else FileType.Directory
            return FileInfo(facts["name"], kind, size=facts.get("size"))

        try:
            if isinstance(wanted, str):
                return described(_patiently(lambda: self._hub.info(wanted)))
            return list(map(described, _patiently(lambda: self._hub.ls(wanted.base_dir))))
        except FileNotFoundError:
            return FileInfo(wanted, FileType.NotFound) if isinstance(wanted, str) else []

    def open_input_file(self, path: str) -> Any:
        import pyarrow as pa

        # Reading ahead would fetch the images that lie between the wanted columns.
        return pa.PythonFile(_patiently(lambda: self._hub.open(path, cache_type="none")), "r")


def _patiently(lookup: Callable[[], Result]) -> Result:
    """huggingface_hub retries its reads, but not all of its lookups.

    One that it has retried has used up the time, and is not tried again here.
    """
    deadline, pause = time.monotonic() + _HUB_PATIENCE, _HUB_FIRST_PAUSE
    while True:
        try:
            return lookup()
        except Exception as error:
            if not is_passing(error) or time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause *= 2
