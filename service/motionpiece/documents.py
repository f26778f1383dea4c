"""The versioned JSON files that we store: tokenizers, manifests and checkpoints."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from motionpiece.errors import FormatError
from motionpiece.storage import Location

MAX_BYTES = 16 * 2**20

Document = dict[str, Any]

# What building an object from JSON of the wrong shape can raise.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def to_bytes(document: Mapping[str, Any]) -> bytes:
    """One line per top-level field. Equal documents give equal bytes."""
    fields = (
        f"{json.dumps(name)}: {json.dumps(value, separators=(',', ':'), allow_nan=False)}"
        for name, value in document.items()
    )
    return ("{\n" + ",\n".join(fields) + "\n}\n").encode()


def digest(document: Mapping[str, Any]) -> str:
    """A hash of the content, whatever the spacing or the order of fields in the file."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Whatever goes wrong while a document is being used becomes a FormatError."""
    try:
        yield
    except FormatError:
        raise
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise FormatError(f"{source} is damaged: {' '.join(cause.split()):.300}") from None


@contextmanager
def parsing(
    data: bytes, source: object, kind: str, versions: Collection[int]
) -> Iterator[Document]:
    if data.startswith(b"version https://git-lfs"):
        raise FormatError(f"{source} is a Git LFS pointer; run `git lfs pull`")
    with blaming(source):
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != kind:
            raise FormatError(f"{source} is not a {kind} file")
        found = document["format_version"]
        if not isinstance(found, (int, float)):
            raise ValueError(f"format_version must be a number, not {found!r:.20}")
        if found not in versions:
            raise FormatError(
                f"{source} has format version {found!r:.20}, and this release reads "
                f"up to {max(versions)}; upgrade motionpiece"
            )
        yield document


@contextmanager
def reading(location: Location, kind: str, versions: Collection[int]) -> Iterator[Document]:
    with parsing(location.read_bytes(MAX_BYTES), location, kind, versions) as document:
        yield document


def first_difference(stored: Any, wanted: Any, name: str = "") -> str | None:
    """Names a field in which two documents differ, for a message; None if they are equal."""
    if stored == wanted:
        return None
    if isinstance(stored, dict) and isinstance(wanted, dict):
        field = next(
            key for key in {**wanted, **stored} if stored.get(key, ()) != wanted.get(key, ())
        )
        return first_difference(stored.get(field, ()), wanted.get(field, ()), f"{name} {field}")
    before, now = ("absent" if value == () else f"{value!r:.70}" for value in (stored, wanted))
    return f"{name.strip()} was {before} and is now {now}"
