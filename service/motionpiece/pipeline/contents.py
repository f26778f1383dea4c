"""What an output folder holds: which files are ours, and whether its records can be believed."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from motionpiece.documents import Document
from motionpiece.errors import FormatError
from motionpiece.pipeline import records
from motionpiece.pipeline.parts import FILE_FORMATS, has_our_columns, part_name, read_file
from motionpiece.pipeline.records import JOB, MANIFEST, Manifest
from motionpiece.storage import Entry, Location

_PART = re.compile(rf"part-(\d{{5,9}})\.({'|'.join(FILE_FORMATS)})")


@dataclass(frozen=True)
class Contents:
    entries: dict[str, Entry]
    job: Document | None  # None if no record of it can be read
    manifest: Manifest | None
    parts: list[str]  # the parts that we wrote, sound or not
    foreign: list[str]  # what we did not write, apart from hidden files under other names than ours
    damage: str | None  # why a job cannot go on from what is there


def survey(folder: Location, *, known_ours: bool = False) -> Contents:
    entries = {entry.name: entry for entry in folder.list()}
    folders = {name for name, entry in entries.items() if entry.is_dir}
    job, manifest, damage = _read_records(folder, entries.keys() - folders)

    named = [name for name in entries if is_part_name(name) and name not in folders]
    sizes = {part.name: part.bytes for part in manifest.parts} if manifest else {}
    verdicts = {
        name: sizes.get(name) == entries[name].size
        or (belongs(name, job) and records.receipt_name(_number(name)) in entries)
        or has_our_columns(folder / name)
        for name in named
    }
    record_names = [name for name in (JOB, MANIFEST) if name in entries and name not in folders]
    is_ours = (
        known_ours
        or job is not None
        or any(verdicts.values())
        or any(_is_record(folder / name) for name in record_names)
    )
    # What is no table at all is a damaged part if it stands where one of ours did.
    parts: list[str] = []
    last_sound = max((_number(name) for name in named if verdicts[name]), default=-1)
    for name in sorted(named, key=_number):
        in_line = _number(name) <= max(last_sound, _number(parts[-1]) if parts else -1) + 1
        in_place = belongs(name, job) or (is_ours and (job is None or bool(damage)) and in_line)
        if verdicts[name] or (verdicts[name] is None and in_place):
            parts.append(name)

    if not damage and (strays := [name for name in parts if not belongs(name, job)]):
        damage = f"{folder / strays[0]} belongs to no job that the folder records"
    own = {*parts, *(record_names if is_ours else ())}
    foreign = [
        name
        for name in entries
        if name not in own and (name in (JOB, MANIFEST) or not name.startswith(("_", ".")))
    ]
    return Contents(entries, job, manifest, parts, foreign, damage)


def is_part_name(name: str) -> bool:
    return _PART.fullmatch(name) is not None


def belongs(name: str, job: Document | None) -> bool:
    """Whether a job writes a part of this name."""
    if job is None or not is_part_name(name):
        return False
    return _number(name) < job["parts"] and name == part_name(_number(name), job["--format"])


def _number(name: str) -> int:
    return int(name.removeprefix("part-").partition(".")[0])


def _read_records(
    folder: Location, files: set[str]
) -> tuple[Document | None, Manifest | None, str | None]:
    job = manifest = damage = None
    if JOB in files:
        try:
            job = records.read_job(folder)
        except FormatError as error:
            damage = str(error)
    if MANIFEST not in files:
        return job, None, damage
    try:
        manifest = records.read_manifest(folder)
    except FormatError as error:
        return job, None, str(error)
    differs = job not in (None, manifest.job)
    return manifest.job, manifest, f"{folder / MANIFEST} does not match {JOB}" if differs else None


def _is_record(file: Location) -> bool:
    with suppress(FormatError):
        return records.begins_as_a_record(read_file(file, records.MAX_MANIFEST_BYTES))
    return False
