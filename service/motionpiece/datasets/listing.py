"""From a file, folder, glob or URI to the data files of one dataset, in a fixed order."""

from __future__ import annotations

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from motionpiece.datasets import names, readers
from motionpiece.datasets.lerobot.revision import at_lerobot_revision, without_revision
from motionpiece.datasets.readers import foreign
from motionpiece.datasets.readers.stored import read_whole
from motionpiece.errors import DatasetError
from motionpiece.shell import some
from motionpiece.storage import Entry, Location

_LANCE_FRAMES = "frames.lance"  # LeRobot's table in place of data/.
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Listing:
    location: Location  # As the user gave it, but for the revision that is read on the Hub.
    base: Location  # The folder that file names are relative to.
    label: Location  # The path that the dataset is named after.
    files: tuple[Location, ...]
    is_lerobot: bool  # Then `base` holds the meta folder.
    is_whole: bool  # False for a subset of a LeRobot dataset, which cannot match its totals.
    is_saved_by_datasets: bool  # Written by Hugging Face's `save_to_disk`.
    warnings: tuple[str, ...]

    def relative(self, file: Location) -> str:
        return file.path[len(self.base.path) :].lstrip("/") or "."


def list_dataset(where: str | Location) -> Listing:
    given = Location.of(where)
    location, walker = at_lerobot_revision(given), _Walker()
    if location.is_dir():
        base = label = location
        files = walker.choose(walker.files_under(location))
    elif location.exists():
        base, files = location.parent, [location]
        label = location.with_name(posixpath.splitext(location.name)[0])
    elif _WILDCARD.search(location.path):
        base, patterns = location, list[str]()
        while _WILDCARD.search(base.path) and not base.is_dir():
            base, patterns = base.parent, [base.name, *patterns]
        label, files = base, walker.choose(walker.matches(base, patterns), any_name=True)
    else:
        hint = " (or is private: log in with `hf auth login`)" if location.scheme == "hf" else ""
        raise DatasetError(f"{location} does not exist{hint}")
    if not files:
        raise DatasetError(f"{location} has no {readers.format_names()} files{walker.hint()}")
    files = sorted(set(files), key=lambda file: names.natural_order(file.path))

    root = _lerobot_root(location, files, walker.lerobot_roots)
    if root is not None:
        base = label = root
    return Listing(
        location=location,
        base=base,
        label=label if location == given else without_revision(label),
        files=tuple(files),
        is_lerobot=root is not None,
        is_whole=root is None or root in walker.lerobot_roots or location == root / "data",
        is_saved_by_datasets=walker.saw_saved_dataset,
        warnings=tuple(walker.warnings),
    )


def _has_info(folder: Location) -> bool:
    return (folder / "meta/info.json").exists()


def _lerobot_root(location: Location, files: list[Location], met: set[Location]) -> Location | None:
    """The LeRobot dataset that the files belong to, so that a subset of it keeps names and rate."""
    roots: set[Location | None] = set()
    for folder in {file.parent for file in files}:
        root = next((one for one in met if f"{folder}/".startswith(f"{one / 'data'}/")), None)
        if files[0].name == _LANCE_FRAMES and _has_info(folder):
            root = folder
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


class _Found(NamedTuple):
    file: Location
    format: readers.Format | None  # By its name.
    size: int

    @classmethod
    def of(cls, folder: Location, entry: Entry) -> _Found:
        return cls(folder / entry.name, readers.format_by_name(entry.name), entry.size)


def _precedence(kind: list[_Found]) -> tuple[int, int]:
    assert kind[0].format is not None
    return kind[0].format.rank, -sum(one.size for one in kind)


class _Walker:
    def __init__(self) -> None:
        self.lerobot_roots: set[Location] = set()
        self.saw_saved_dataset = False
        self.warnings: list[str] = []
        self._visited: set[Location] = set()
        self._others: list[Location] = []

    def choose(self, found: Iterable[_Found], any_name: bool = False) -> list[Location]:
        """The files of one kind, so that a log or an array beside a dataset is no part of it.

        With `any_name`, files of unknown endings are taken if there are no others.
        """
        kinds = defaultdict[str, list[_Found]](list)
        for one in found:
            if one.format is None:
                self._others.append(one.file)
            else:
                kinds["" if one.format.rank == readers.TABLES else one.format.name].append(one)
        if not kinds:
            return self._others if any_name else []
        chosen = min(kinds.values(), key=_precedence)
        files, stored_as = [one.file for one in chosen], chosen[0].format
        if stored_as and stored_as.pick:
            files, warnings = stored_as.pick(files)
            self.warnings += warnings
        others = {one.file for kind in kinds.values() for one in kind} - {*files}
        if stored_as and stored_as.companions:
            others -= stored_as.companions(files, others)
        if left := sorted(others, key=str):
            self.warnings.append(f"files of other kinds are ignored: {some(f.name for f in left)}")
        return files

    def hint(self) -> str:
        """What the files are that cannot be read."""
        verdicts = {file: foreign.by_name(file.name) for file in self._others}
        # Most datasets also have pictures and settings, so those are the last to be named.
        last = [foreign.by_name(suffix) for suffix in (".mp4", ".png", ".json")]
        known = [file for file, verdict in verdicts.items() if verdict]
        if file := min(known, key=lambda file: verdicts[file] in last, default=None):
            return f"; {file.name} is {verdicts[file]}"
        others = some(file.name for file in self._others)
        return f"; to read a file of another ending ({others}), give its own path" if others else ""

    def files_under(self, folder: Location) -> list[_Found]:
        if folder.resolved() in self._visited:  # A link back to a folder already read.
            return []
        self._visited.add(folder.resolved())
        contents = folder.list()
        if stored_as := readers.format_of_folder({entry.name for entry in contents}):
            return [_Found(folder, stored_as, 0)]
        entries = _visible(contents)
        present = {entry.name for entry in entries}
        frames = next((name for name in (_LANCE_FRAMES, "data") if name in present), None)
        if frames and "meta" in present and _has_info(folder):
            self.lerobot_roots.add(folder)
            return self.files_under(folder / frames)
        if {"state.json", "dataset_info.json"} <= present:
            return [_Found(file, readers.FORMATS[0], 0) for file in self._saved_files(folder)]
        files = []
        for entry in entries:
            if entry.is_dir:
                files += self.files_under(folder / entry.name)
            else:
                files.append(_Found.of(folder, entry))
        return files

    def matches(self, folder: Location, patterns: list[str]) -> Iterator[_Found]:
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
                elif not rest:
                    yield _Found.of(folder, entry)

    def _saved_files(self, folder: Location) -> list[Location]:
        """The files that `save_to_disk` wrote. Cache files beside them repeat the same rows."""
        self.saw_saved_dataset = True
        state = folder / "state.json"
        content = read_whole(state, 64 << 20)
        try:
            listed = [str(file["filename"]) for file in json.loads(content)["_data_files"]]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise DatasetError(
                f"{state} does not list the data files; give them as a glob, such as data-*.arrow"
            ) from None
        present = {entry.name for entry in folder.list()}
        if missing := [name for name in listed if name not in present]:
            self.warnings.append(f"{state} names files that are missing: {some(missing)}")
        return [folder / name for name in listed if name in present]
