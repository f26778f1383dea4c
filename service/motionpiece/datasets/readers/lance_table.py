"""Lance tables, such as the frames.lance that LeRobot keeps in place of its data folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote

import pyarrow as pa

from motionpiece.datasets.readers.protocol import library, rows_per_batch
from motionpiece.datasets.readers.stored import StoredFile, read_whole, refuse_pointer
from motionpiece.storage import Location, StoreUnavailableError, one_line

MARKER = "_versions"
_GROUP_ROWS, _MAX_BYTES = 65_536, 256 << 20


def recognizes(file: StoredFile) -> bool:
    return file.is_folder and (file.location / MARKER).exists()


class LanceReader:
    """A `Reader` of the table's newest version. Lance can start at any row."""

    size = 0

    def __init__(self, file: StoredFile) -> None:
        self._file, lance = file, library("lance", "lance", "Lance")
        uri, options = _address(file.location)
        with self._reading():
            self._table = lance.dataset(uri, storage_options=options)
            self._rows = rows = self._table.count_rows()
            parts = [
                ([one.path for one in fragment.data_files()], fragment.count_rows())
                for fragment in self._table.get_fragments()
            ]
        self.signature = hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
        ours = _feature_names(file.location)
        self._stored = {ours.get(name, name): name for name in self._table.schema.names}
        self.schema = pa.schema(zip(self._stored, self._table.schema.types, strict=True))
        sizes = [min(_GROUP_ROWS, rows - row) for row in range(0, rows, _GROUP_ROWS)]
        self.group_rows: Sequence[int] | None = sizes
        self.group_count = len(sizes)

    def batches(
        self, columns: Sequence[str], groups: range, max_rows: int, max_values: int | None = None
    ) -> Iterator[Any]:
        widest = max(getattr(self.schema.field(name).type, "list_size", 1) for name in columns)
        size = rows_per_batch(max_rows, max_rows * widest, max_rows, max_values)
        stored = [self._stored[name] for name in columns]
        for group in groups:
            with self._reading():
                table = self._table.to_table(stored, offset=group * _GROUP_ROWS, limit=_GROUP_ROWS)
            yield from table.rename_columns(list(columns)).to_batches(size)

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            location = self._file.location
            if not location.is_local:  # Lance's errors do not tell a failing store from damage.
                raise StoreUnavailableError(f"cannot read {location}: {one_line(error)}") from None
            for folder in (location / MARKER, location / "data"):
                for entry in folder.list():
                    with closing(StoredFile(folder / entry.name)) as file:
                        refuse_pointer(file.location, file.head)
            raise


def _feature_names(table: Location) -> dict[str, str]:
    """Lance allows no dot in a name, so LeRobot stores action.arm as action_arm."""
    info = table.with_name("meta/info.json")
    content = read_whole(info, _MAX_BYTES) if info.exists() else b""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {name.replace(".", "_"): name for name in json.loads(content)["features"]}
    return {}


def _address(table: Location) -> tuple[str, dict[str, str]]:
    """Returns the URI and the options with which Lance's own client finds the table."""
    given, options, uri = dict(parse_qsl(table.query)), {}, str(table)
    if table.scheme == "hf" and "@" in uri:
        repository, _, rest = uri.partition("@")
        revision, _, path = rest.partition("/")
        uri, options["revision"] = f"{repository}/{path}", revision
    if table.scheme == "hf" and (token := library("huggingface_hub", "hub", "hf://").get_token()):
        options["token"] = token
    if "region" in given:
        options["region"] = given["region"]
    settings = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") if table.scheme == "s3" else ()
    endpoints = (given.get("endpoint_override"), *map(os.environ.get, settings))
    if endpoint := next(filter(None, endpoints), None):
        endpoint = endpoint if "://" in endpoint else f"{given.get('scheme', 'https')}://{endpoint}"
        options |= {"endpoint": endpoint, "allow_http": str(endpoint.startswith("http:")).lower()}
    if table.login:
        key, _, secret = map(unquote, table.login.partition(":"))
        options |= {"access_key_id": key, "secret_access_key": secret}
    return uri, options
