"""The one rule for what a command writes.

An output never replaces an input. It replaces another file only if that is an output of the same
kind, judged by its content, or if the user said `--overwrite`. A command asks its `Guard` about
every output before it starts to work.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from motionpiece import documents
from motionpiece.errors import StorageError
from motionpiece.sources.source import Source, is_dataset, listed
from motionpiece.storage import Location, one_line

if TYPE_CHECKING:
    from motionpiece.datasets.listing import Listing

Where = str | os.PathLike[str] | Location

_SAME_STORES = {"gcs": "gs", "abfss": "abfs"}
_NAMES_IN_OUR_FOLDERS = re.compile(r"part-\d+\.\w+|_(job|manifest|part-\d+)\.json|_replacement")


@dataclass(frozen=True)
class Kind:
    """A kind of output, and how to know one by its first 16 MiB."""

    name: str
    matches: Callable[[bytes], object]

    def is_at(self, file: Location) -> bool:
        return _is_file(file) and bool(self.matches(_beginning(file)))


def document(name: str, format_name: str) -> Kind:
    """A JSON file whose "format" is `format_name`. A damaged one counts if it begins as ours do."""
    return Kind(name, partial(_has_format, format_name))


def _has_format(format_name: str, data: bytes) -> bool:
    try:
        return bool(json.loads(data)["format"] == format_name)
    except (LookupError, TypeError):
        return False
    except (ValueError, RecursionError):
        return data.startswith(f'{{\n"format": "{format_name}",'.encode())


TOKENIZER = document("tokenizer", "motionpiece_tokenizer")
CHECKPOINT = document("checkpoint", "motionpiece_checkpoint")
REPORT = Kind(
    "report",
    re.compile(
        rb"\s*<!DOCTYPE html>\s*(<(html|head|meta)[^>]*>\s*)*<title>MotionPiece report"
    ).match,
)


class Guard:
    """Checks the outputs of one command against its inputs, each other and what is there."""

    def __init__(
        self,
        *,
        datasets: Any = (),
        files: Iterable[Where | None] = (),
        overwrite: bool = False,
    ) -> None:
        """
        Args:
            datasets: whatever `scan` takes.
            files: the other files and folders that the command reads.
        """
        self._datasets = [one for one in listed(datasets) if is_dataset(one)]
        self._files = [Location.of(where) for where in files if where is not None]
        self._overwrite = overwrite
        self._claimed: list[tuple[Location, str]] = []

    def file(self, where: Where, kind: Kind) -> Location:
        """Raises a StorageError unless this file may be written, and can be."""
        target = Location.of(where)
        self._claim(target, kind.name)
        if target.is_dir():
            raise StorageError(f"{target} is a folder; name the file to write")
        if target.exists():
            self._check_replacing(target, kind)
        elif self._would_be_data(target):
            raise StorageError(f"{target} would become part of an input; write beside it")
        _try_writing(target)
        return target

    def folder(self, where: Where) -> Location:
        """The same for a folder of parts. Its manifest then tells which files in it are ours."""
        target = Location.of(where)
        self._claim(target, "folder")
        self._refuse_if_input(target)
        if target.exists() and not target.is_dir():
            raise StorageError(f"{target} is a file; name a folder to write")
        above = _folders_above(target) if target.is_local else ()
        if (nearest := next(filter(Location.exists, above), None)) and not nearest.is_dir():
            raise StorageError(f"cannot create {target}: {nearest} is no folder")
        if self._would_be_data(target / "part-00000.parquet"):
            raise StorageError(f"{target} would become part of an input; write beside it")
        for entry in target.list():
            if _NAMES_IN_OUR_FOLDERS.fullmatch(entry.name):
                self._refuse_if_input(target / entry.name)
        return target

    def _claim(self, target: Location, name: str) -> None:
        for other, other_name in self._claimed:
            if _lies_in(target, other) or _lies_in(other, target):
                raise StorageError(
                    f"the {name} and the {other_name} cannot both be written to {other}"
                )
        self._claimed.append((target, name))

    def _check_replacing(self, target: Location, kind: Kind) -> None:
        self._refuse_if_input(target)
        if not _is_file(target):
            raise StorageError(f"{target} is a device or a pipe; name a file to write")
        data = _beginning(target)
        if kind.matches(data):
            return
        # Which of its files a dataset needs is more than we know: its videos, say.
        if holder := self._input_among(_folders_above(target)):
            raise StorageError(f"writing {target} would overwrite a file of the input {holder}")
        if data and not self._overwrite:
            raise StorageError(
                f"{target} exists and is not a MotionPiece {kind.name}; "
                "write elsewhere, or pass --overwrite (overwrite=True) to replace it"
            )

    def _refuse_if_input(self, target: Location) -> None:
        if source := self._input_among([target]):
            spelling = "" if source == target else f" {source}"
            raise StorageError(f"writing {target} would overwrite the input{spelling}")

    def _input_among(self, locations: Iterable[Location]) -> Location | None:
        return next(filter(None, (self._inputs.get(_identity(one)) for one in locations)), None)

    @cached_property
    def _inputs(self) -> dict[object, Location]:
        return {_identity(one): one for one in (*self._files, *self._of_datasets())}

    def _of_datasets(self) -> Iterator[Location]:
        yield from (source.listed.file for source in self._sources if source.listed.file)
        for listing in self._listings:
            yield from (listing.location, *listing.files)
            if listing.is_lerobot:
                meta = listing.base / "meta"
                yield from (listing.base, *(meta / entry.name for entry in meta.list()))

    @cached_property
    def _listings(self) -> list[Listing]:
        if not self._datasets:  # `export` runs without pyarrow
            return []
        from motionpiece.datasets.listing import list_dataset

        return [list_dataset(one.place) for one in self._sources if isinstance(one.place, Location)]

    @cached_property
    def _sources(self) -> list[Source]:
        if not self._datasets:
            return []
        from motionpiece.datasets.places import sources_of

        return sources_of(self._datasets)

    def _would_be_data(self, file: Location) -> bool:
        """Whether a dataset that is a folder would take this new file for one of its own."""
        if not self._datasets:
            return False
        from motionpiece.datasets.readers import is_table_file

        if not is_table_file(file.name):
            return False
        searched = {
            _identity(listing.base / "data" if listing.is_lerobot else listing.location)
            for listing in self._listings
        }
        for folder in _lineage(file.resolved().parent):
            if _identity(folder) in searched:
                return True
            if folder.name.startswith(("_", ".")):  # which a search does not enter
                break
        return False


def _identity(location: Location) -> object:
    """Equal for all the names of one file: links, and URIs with other logins or options."""
    if not location.is_local:
        scheme = _SAME_STORES.get(location.scheme, location.scheme)
        return scheme, location.host, posixpath.normpath(f"/{location.path.lstrip('/')}")
    with suppress(OSError):
        status = os.stat(location.path)
        if status.st_ino:  # Some network file systems number no file.
            return status.st_dev, status.st_ino
    return location.resolved().path


def _lineage(location: Location) -> Iterator[Location]:
    yield location
    while location != location.parent:
        yield (location := location.parent)


def _folders_above(file: Location) -> list[Location]:
    """Those of its name and, if links lead elsewhere, those of its real place."""
    return [folder for one in (file, file.resolved()) for folder in _lineage(one.parent)]


def _lies_in(inner: Location, outer: Location) -> bool:
    return _identity(outer) in map(_identity, _lineage(inner.resolved()))


def _is_file(file: Location) -> bool:
    return os.path.isfile(file.path) if file.is_local else file.exists() and not file.is_dir()


def _beginning(file: Location) -> bytes:
    try:
        with open(file.path, "rb") if file.is_local else file.open_input() as stream:
            return bytes(stream.read(documents.MAX_BYTES))
    except OSError as error:
        raise StorageError(f"cannot read {file}: {one_line(error)}") from None


def _try_writing(target: Location) -> None:
    """Finds out now, and not after hours of work, that the result cannot be saved."""
    folder = target.resolved().parent
    if folder.is_local:  # so that a command that fails later leaves no new folders
        folder = next(one for one in _lineage(folder) if one.exists())
    probe = folder / f".{target.name[:48]}.{uuid.uuid4().hex}.tmp"
    try:
        probe.write_bytes(b"\n")
    except StorageError as error:
        raise StorageError(str(error).replace(str(probe), str(target))) from None
    probe.delete()
