"""From a file, folder, glob or URI to the data files of one dataset, in a fixed order."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from motionpiece.datasets import readers
from motionpiece.datasets.selection import some
from motionpiece.errors import DatasetError
from motionpiece.storage import Entry, Location

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Listing:
    location: Location  # As the user gave it.
    base: Location  # The folder that file names are relative to.
    label: Location  # The path that the dataset is named after.
    files: tuple[Location, ...]
    is_lerobot: bool  # Then `base` holds the meta folder.
    is_whole: bool  # False for a subset of a LeRobot dataset, which cannot match its totals.
    is_saved_by_datasets: bool  # Written by Hugging Face's `save_to_disk`.
    warnings: tuple[str, ...]

    def relative(self, file: Location) -> str:
        return file.path[len(self.base.path) :].lstrip("/")


def list_dataset(where: str | Location) -> Listing:
    location = Location.of(where)
    walker = _Walker()
    if location.is_dir():
        base = label = location
        files = walker.files_under(location)
    elif location.exists():
        base, files = location.parent, [location]
        label = location.with_name(posixpath.splitext(location.name)[0])
    elif _WILDCARD.search(location.path):
        base, patterns = location, list[str]()
        while _WILDCARD.search(base.path) and not base.is_dir():
            base, patterns = base.parent, [base.name, *patterns]
        label, files = base, list(walker.matches(base, patterns))
    else:
        hint = " (or is private: log in with `hf auth login`)" if location.scheme == "hf" else ""
        raise DatasetError(f"{location} does not exist{hint}")
    if not files:
        raise DatasetError(f"{location} has no {readers.format_names()} files")
    files = sorted(set(files), key=_natural_order)

    root = _lerobot_root(location, files, walker.lerobot_roots)
    if root is not None:
        base = label = root
    return Listing(
        location=location,
        base=base,
        label=label,
        files=tuple(files),
        is_lerobot=root is not None,
        is_whole=root is None or root in walker.lerobot_roots or location == root / "data",
        is_saved_by_datasets=walker.saw_saved_dataset,
        warnings=tuple(walker.warnings),
    )


def _natural_order(file: Location) -> tuple[list[str | int], str]:
    """Sorts part-2 before part-10, since an episode may continue in the next file."""
    words = re.split(r"([0-9]+)", file.path)
    return [int(word) if place % 2 else word for place, word in enumerate(words)], file.path


def _has_info(folder: Location) -> bool:
    return (folder / "meta/info.json").exists()


def _lerobot_root(location: Location, files: list[Location], met: set[Location]) -> Location | None:
    """The LeRobot dataset that the files belong to, so that a subset of it keeps names and rate."""
    roots: set[Location | None] = set()
    for folder in {file.parent for file in files}:
        root = next((one for one in met if f"{folder}/".startswith(f"{one / 'data'}/")), None)
        # Look for a meta folder above the given path only if the files lie in data/ or
        # data/chunk-N/, as LeRobot's do.
        data = folder.parent if folder.name.startswith("chunk-") else folder
        if root is None and data.name == "data" and _has_info(data.parent):
            root = data.parent
        roots.add(root)
    if len(roots) > 1:
        # They may differ in column order or rate, which reading them as one would hide.
        found = sorted(str(root) for root in roots if root is not None)
        raise DatasetError(
            f"{location} holds more than one dataset (LeRobot: {some(found)}); "
            "give each as an argument of its own"
        )
    return roots.pop()


def _visible(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not entry.name.startswith(("_", "."))]


class _Walker:
    def __init__(self) -> None:
        self.lerobot_roots: set[Location] = set()
        self.saw_saved_dataset = False
        self.warnings: list[str] = []
        self._visited: set[Location] = set()

    def files_under(self, folder: Location) -> list[Location]:
        if folder.resolved() in self._visited:  # A link back to a folder already read.
            return []
        self._visited.add(folder.resolved())
        contents = folder.list()
        if readers.is_table_folder({entry.name for entry in contents}):
            return [folder]
        entries = _visible(contents)
        names = {entry.name for entry in entries}
        if {"meta", "data"} <= names and _has_info(folder):
            self.lerobot_roots.add(folder)
            return self.files_under(folder / "data")
        if {"state.json", "dataset_info.json"} <= names:
            return self._saved_files(folder)
        files = []
        for entry in entries:
            if entry.is_dir:
                files += self.files_under(folder / entry.name)
            elif readers.is_table_file(entry.name):
                files.append(folder / entry.name)
        return files

    def matches(self, folder: Location, patterns: list[str]) -> Iterator[Location]:
        pattern, *rest = patterns
        if folder.name == "meta" and _has_info(folder.parent):
            return
        if pattern == "**":
            yield from self.matches(folder, rest or ["*"])
        for entry in _visible(folder.list()):
            child = folder / entry.name
            if pattern == "**":
                if entry.is_dir and child.resolved() == folder.resolved() / entry.name:
                    yield from self.matches(child, patterns)
            elif entry.name == pattern or fnmatchcase(entry.name, pattern):
                if entry.is_dir:
                    yield from self.matches(child, rest) if rest else self.files_under(child)
                elif not rest and readers.is_table_file(entry.name):
                    yield child

    def _saved_files(self, folder: Location) -> list[Location]:
        """The files that `save_to_disk` wrote. Cache files beside them repeat the same rows."""
        self.saw_saved_dataset = True
        state = folder / "state.json"
        content = state.read_bytes(limit=64 << 20)
        try:
            names = [str(file["filename"]) for file in json.loads(content)["_data_files"]]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise DatasetError(
                f"{state} does not list the data files; give them as a glob, such as data-*.arrow"
            ) from None
        present = {entry.name for entry in folder.list()}
        if missing := [name for name in names if name not in present]:
            self.warnings.append(f"{state} names files that are missing: {some(missing)}")
        return [folder / name for name in names if name in present]
