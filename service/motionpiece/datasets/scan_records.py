"""A scan's findings as JSON, so that a later one need not open the files that have not changed.

A record only saves work. One that is damaged, or was made with other options, is ignored.
"""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece import documents
from motionpiece.datasets.file_index import STRETCH, Scan
from motionpiece.datasets.listing import Listing
from motionpiece.datasets.readers import FORMATS
from motionpiece.datasets.readers.protocol import Notes
from motionpiece.datasets.readers.stored import StoredFile
from motionpiece.datasets.tables import Version
from motionpiece.errors import MotionPieceError
from motionpiece.sources.source import Source
from motionpiece.storage import Location

_VERSION = 1  # Raise it when a reader comes to see the same bytes differently.
_REMOTE_THREADS = 16
_PLAIN_NOTES = Notes(one_episode=False), Notes(one_episode=True)
_AS_THEY_ARE = (
    *("format_name", "hashed_whole", "episode_column", "has_episodes", "order_column"),
    *("problem", "shape_fault", "interval"),
)


def to_record(scans: Sequence[Scan], listing: Listing, source: Source) -> dict[str, Any]:
    """Leaves out the files of which an equal stamp would not prove equal content.

    So it does with those that come with notes, which are rare in the formats that are left.
    """
    whole = {one.name for one in FORMATS if one.self_contained and not one.companions}
    schemas: dict[tuple[tuple[str, Any], ...], int] = {}
    files = {
        listing.relative(scan.location): {
            **{name: getattr(scan, name) for name in _AS_THEY_ARE},
            "version": [
                version.signature,
                _plain(version.stamp),
                list(version.columns),
                version.digest,
            ],
            "schema": schemas.setdefault(tuple(scan.types.items()), len(schemas)),
            "one_episode": scan.notes.one_episode,
            "stretches": _text(scan.stretches.tobytes()),
            "shapes": {
                name: [[*shape, count] for shape, count in votes.items()]
                for name, votes in scan.shapes.items()
            },
        }
        for scan in scans
        if scan.format_name in whole and scan.notes == _PLAIN_NOTES[scan.notes.one_episode]
        for version in [scan.version]
        if isinstance(version.stamp, tuple) and None not in version.stamp
    }
    content = {
        "options": _options(source),
        # A type loses some inner names on its way from a worker, and likewise when copied.
        "schemas": [_text(pa.schema(deepcopy(list(types))).serialize()) for types in schemas],
        "files": files,
    }
    return {**content, "digest": documents.digest(content)}


def unchanged_scans(record: Any, listing: Listing, source: Source) -> dict[Location, Scan]:
    """Returns the recorded scans of the files that still have the same stamp."""
    if not isinstance(record, dict) or record.get("options") != _options(source):
        return {}
    if record.get("digest") != documents.digest({k: v for k, v in record.items() if k != "digest"}):
        return {}
    entries = {file: record["files"].get(listing.relative(file)) for file in listing.files}
    files = [file for file, entry in entries.items() if entry]
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        stamps = list(map(_stamp, files) if listing.base.is_local else pool.map(_stamp, files))
    return {
        file: _scan(file, stamp, entries[file], record["schemas"])
        for file, stamp in zip(files, stamps, strict=True)
        if _plain(stamp) == entries[file]["version"][1]
    }


def _options(source: Source) -> list[Any]:
    return [_VERSION, list(source.column), list(source.relative_to), source.episode_column]


def _plain(stamp: Any) -> list[Any]:
    return [part.hex() if isinstance(part, bytes) else part for part in stamp]


def _stamp(location: Location) -> Any:
    with suppress(MotionPieceError, OSError):
        if location.is_local:  # The same as `StoredFile.stamp`, without opening the file.
            status = os.stat(location.path)
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        with closing(StoredFile(location)) as file:
            return file.stamp or ()
    return ()  # Scanning the file will tell what is wrong with it.


def _scan(file: Location, stamp: object, entry: dict[str, Any], schemas: list[str]) -> Scan:
    signature, _, columns, digest = entry["version"]
    return Scan(
        location=file,
        version=Version(signature, stamp, tuple(columns), digest),
        notes=_PLAIN_NOTES[entry["one_episode"]],
        types=_types(schemas[entry["schema"]]),
        stretches=np.frombuffer(base64.b64decode(entry["stretches"]), STRETCH),
        shapes={
            name: {(outer, size): count for outer, size, count in votes}
            for name, votes in entry["shapes"].items()
        },
        **{name: entry[name] for name in _AS_THEY_ARE},
    )


@cache
def _types(text: str) -> dict[str, Any]:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
    return dict(zip(schema.names, schema.types, strict=True))


def _text(data: Any) -> str:
    return base64.b64encode(data).decode()
