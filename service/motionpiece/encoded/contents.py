"""What an output folder holds: which files are ours, and whether its records can be believed."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from motionpiece.documents import Document
from motionpiece.encoded import records
from motionpiece.encoded.parts import PART_NAME, has_our_columns, part_number, read_file
from motionpiece.encoded.records import JOB, MANIFEST, Manifest
from motionpiece.errors import FormatError
from motionpiece.storage import Location


@dataclass(frozen=True)
class Contents:
    names: set[str]
    job: Document | None  # It is None if no record of the job can be read.
    manifest: Manifest | None
    parts: list[str]  # The parts that we wrote, sound or not.
    foreign: list[str]  # What we did not write, apart from hidden files that are not in our way.
    damage: str | None  # Why a job cannot go on from what is there.


def survey(folder: Location) -> Contents:
    entries = folder.list()
    files = {entry.name: entry.size for entry in entries if not entry.is_dir}
    job, manifest, damage = _read_records(folder, set(files))
    listed = {part.name: part.bytes for part in manifest.parts} if manifest else {}
    verdicts = {
        name: listed.get(name) == size
        or (job is not None and records.receipt_name(name) in files)
        or has_our_columns(folder / name)
        for name, size in files.items()
        if PART_NAME.fullmatch(name)
    }
    own = [name for name in (JOB, MANIFEST) if name in files]
    if not (job or any(verdicts.values()) or any(_is_record(folder / name) for name in own)):
        own, verdicts = [], {}

    # What is no table at all is a damaged part if it stands where one of ours did.
    parts: list[str] = []
    last = max((part_number(name) for name, ours in verdicts.items() if ours), default=-1)
    for name in sorted(verdicts, key=part_number):
        in_place = name in listed if manifest else part_number(name) <= last + 1
        if verdicts[name] or (verdicts[name] is None and in_place):
            parts.append(name)
            last = max(last, part_number(name))

    strays = [name for name in parts if job is None or (manifest and name not in listed)]
    if strays and not damage:
        damage = f"{folder / strays[0]} belongs to no job that the folder records"
    names = {entry.name for entry in entries}
    foreign = [
        name
        for name in sorted(names - {*parts, *own})
        if name in (JOB, MANIFEST) or not name.startswith(("_", "."))
    ]
    return Contents(names, job, manifest, parts, foreign, damage)


def _read_records(
    folder: Location, files: set[str]
) -> tuple[Document | None, Manifest | None, str | None]:
    job = damage = None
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
        return records.begins_as_a_record(read_file(file))
    return False
