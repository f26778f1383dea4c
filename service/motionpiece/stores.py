"""Clients for remote stores. They retry a fault that may pass, and write a file in one step."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import parse_qsl

Result = TypeVar("Result")

_S3_ATTEMPTS, _S3_FIRST_PAUSE = 11, 0.025  # The pauses double, and add up to 26 s.
_HUB_FIRST_PAUSE, _HUB_PATIENCE = 0.25, 20.0  # seconds
_GCS_PATIENCE = 30  # seconds; pyarrow's default is 15 minutes
_AZURE_RETRIES = {"retry_total": 4, "initial_backoff": 1, "increment_base": 2}  # about 25 s
_PASSING_ERRNOS = {errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOTCONN}
# The HTTP libraries differ between releases of huggingface_hub, so their errors are known by name.
_LOST_CONNECTIONS = {"TransportError", "ConnectionError", "TimeoutError", "Timeout"}
_LOST_CONNECTIONS |= {"ServiceRequestError", "ServiceResponseError"}  # Azure's
# pyarrow raises a plain OSError, with the store's verdict in its text.
_PASSING_TEXT = re.compile(
    r"AWS Error (SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|NETWORK_CONNECTION"
    r"|REQUEST_TIMEOUT)|HTTP status (408|429|5\d\d)|Retry policy exhausted"
    r"|Azure Error: \[\w*\] (408|429|5\d\d|Fail to get a new connection|Error while)"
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


@dataclass(frozen=True)
class Store:
    """A connection to one remote store."""

    filesystem: Any  # a `pyarrow.fs` file system
    prefix: str  # what its paths begin with; on S3, the bucket
    azure: _AzureWriter | None = None

    @property
    def moves(self) -> bool:
        """Whether `filesystem.move` works. On Azure it needs a hierarchical namespace."""
        return self.azure is None

    def put(self, path: Any, data: bytes | bytearray | memoryview) -> None:
        """Creates or replaces a file on S3, GCS or Azure, so that no reader sees a part of it."""

        def upload() -> None:  # S3 and GCS show an object only once its stream is closed.
            with self.filesystem.open_output_stream(path, compression=None) as stream:
                stream.write(data)

        self.azure.put(path, bytes(data)) if self.azure else insisting(upload)


def connect(root: str, query: str) -> Store:
    """Connects to the store of a URI that has been split around its path."""
    from pyarrow import fs

    scheme, _, host = root.partition("://")
    if scheme == "hf":
        return Store(_Hub(), f"{host}/")
    if scheme in ("gs", "gcs") and "retry_limit_seconds" not in dict(parse_qsl(query)):
        query = f"{query}&retry_limit_seconds={_GCS_PATIENCE}".lstrip("&")
    # Asking for a made-up file "x" shows what pyarrow puts before a path on this kind of store.
    filesystem, path = fs.FileSystem.from_uri(f"{root}/x?{query}".removesuffix("?"))
    prefix, kind = path.removesuffix("x"), filesystem.type_name
    # A client's pickle is the only way to its settings, and leaves out some of those for TLS.
    if kind == "s3" and not re.search("(^|&)tls_", query):
        settings = filesystem.__reduce__()[1][0] | {
            # By default pyarrow retries for 6 s, without backoff.
            "retry_strategy": fs.AwsDefaultS3RetryStrategy(_s3_attempts() - 1),
            "allow_delayed_open": True,  # A small file is then one request, which can be repeated.
        }
        filesystem = fs.S3FileSystem(**settings)
    return Store(filesystem, prefix, _AzureWriter(filesystem, query) if kind == "abfs" else None)


def insisting(request: Callable[[], Result]) -> Result:
    """Retries a request on S3 where pyarrow gives up.

    It does so on a 429 or 5xx whose error code is not one of Amazon's, such as another store's
    TooManyRequests, or whose text is longer than the range that was asked for.
    """
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda e: is_passing(e) and bool(_NOT_RETRIED.search(str(e)))
        ),
        wait=tenacity.wait_exponential(_S3_FIRST_PAUSE),
        stop=tenacity.stop_after_attempt(_s3_attempts()),
        reraise=True,
    )(request)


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


def _s3_attempts() -> int:
    wanted = os.environ.get("AWS_MAX_ATTEMPTS", "")
    return max(int(wanted) if wanted.isdecimal() else _S3_ATTEMPTS, 1)


class _AzureWriter:
    """Writes blobs with Azure's own client, to the account that pyarrow reads from.

    pyarrow empties a blob when it opens it, so a write that fails would lose the earlier file.
    """

    def __init__(self, filesystem: Any, query: str) -> None:
        self._settings, self._query = filesystem.__reduce__()[1][0], query

    def put(self, path: str, data: bytes) -> None:
        container, _, blob = path.partition("/")
        self._account.get_blob_client(container, blob).upload_blob(data, overwrite=True)

    @cached_property
    def _account(self) -> Any:
        try:
            from azure import identity
            from azure.core.credentials import AzureSasCredential
            from azure.storage.blob import BlobServiceClient
        except ImportError:
            raise OSError(
                "writing to Azure needs the azure extra: pip install 'motionpiece[azure]'"
            ) from None
        name, host = self._settings["account_name"], self._settings["blob_storage_authority"]
        place = f"{name}{host}" if host.startswith(".") else f"{host}/{name}"
        options = dict(parse_qsl(self._query))
        credential: Any
        if "sig" in options:
            credential = AzureSasCredential(self._query)
        elif "client_secret" in options:
            keys = ("tenant_id", "client_id", "client_secret")
            credential = identity.ClientSecretCredential(*(options[key] for key in keys))
        elif "client_id" in options:
            credential = identity.ManagedIdentityCredential(client_id=options["client_id"])
        else:
            credential = {
                "default": identity.DefaultAzureCredential,
                "anonymous": lambda: None,
                "cli": identity.AzureCliCredential,
                "workload_identity": identity.WorkloadIdentityCredential,
                "environment": identity.EnvironmentCredential,
            }[options.get("credential_kind", "default")]()
        url = f"{self._settings['blob_storage_scheme']}://{place}"
        return BlobServiceClient(url, credential, **_AZURE_RETRIES)


class _Hub:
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
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_passing),
        wait=tenacity.wait_exponential(_HUB_FIRST_PAUSE),
        stop=tenacity.stop_before_delay(_HUB_PATIENCE),
        reraise=True,
    )(lookup)
