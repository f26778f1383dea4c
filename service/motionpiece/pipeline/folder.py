"""Filling an output folder, so that it can be resumed and only its manifest declares it complete.

Nothing relies on an atomic rename, which object stores lack.
"""

from __future__ import annotations

import json
import re
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from motionpiece import documents
from motionpiece.errors import FormatError, MotionPieceError, MotionPieceWarning, StorageError
from motionpiece.execution import Executor
from motionpiece.pipeline import records
from motionpiece.pipeline.claims import Claim, claimed
from motionpiece.pipeline.contents import Contents, belongs, is_part_name, survey
from motionpiece.pipeline.parts import Receipt, part_name, read_table, serialized
from motionpiece.pipeline.records import JOB, MANIFEST, receipt_name
from motionpiece.progress import Observer
from motionpiece.storage import Location, is_temporary
from motionpiece.tokenizer.tokenizer import Tokenizer

Item = TypeVar("Item")

_REPLACEMENT = "_replacement"
_RECEIPT = re.compile(r"_part-\d+\.json")


@dataclass(frozen=True)
class PartFile:
    """Where a task puts its table."""

    folder: Location
    name: str
    claim: Claim

    def write(self, table: Any) -> tuple[int, int]:
        """Returns the file's size and CRC-32."""
        data = serialized(self.name, table)
        self.claim.write(self.folder / self.name, data)
        return len(data), zlib.crc32(data)


@dataclass(frozen=True)
class Work(Generic[Item]):
    """A job that writes one part for each item."""

    job: documents.Document  # all that the parts' bytes depend on, with "parts" and "--format"
    tokenizer: Tokenizer
    items: Sequence[Item]
    write_part: Callable[[PartFile, Item], Receipt]
    fits: Callable[[Item, Receipt, Any], bool]  # whether an earlier run's table is this item's
    label: Callable[[Item], str]  # names an item in error messages
    notes: Callable[[list[Receipt]], documents.Document]  # more fields for the manifest
    outdated_job: documents.Document | None = None  # its folder is redone without --overwrite


def fill(
    location: Location, work: Work[Any], executor: Executor, overwrite: bool, observe: Observer
) -> tuple[list[Receipt], int]:
    """Writes the parts that are missing or wrong, and then the manifest.

    Returns all the parts, and how many of them an earlier run had finished.
    """
    job, outdated = json.loads(json.dumps([work.job, work.outdated_job]))
    with claimed(location, job, overwrite, observe) as claim:
        target = building = _Folder(location, claim)
        if target.found.parts and target.found.job == outdated and outdated not in (None, job):
            message = f"{location} is from a release that recorded less, and is written again"
            warnings.warn(message, MotionPieceWarning, stacklevel=3)
            overwrite = True
        if target.is_replaced(overwrite):
            # The old result stays whole until all of the new one exists beside it.
            building = target.replacement()
        building.take()
        done = building.sound_parts(work, executor, observe)
        reused = len(done)
        todo = [(number, item) for number, item in enumerate(work.items) if number not in done]
        if todo or not building.has_manifest_of(work.tokenizer):
            building.reopen(done)

        task = partial(_write, work.write_part, building.location, claim)
        observe("writing parts", len(done), len(work.items))
        for number, receipt in executor.map(task, todo, lambda pair: work.label(pair[1])):
            done[number] = receipt
            observe("writing parts", len(done), len(work.items))

        parts = [done[number] for number in range(len(work.items))]
        if building is not target:
            target.take_parts_of(building, parts)
        if not target.found.manifest:
            target.commit(work, parts)
        target.tidy()
        claim.require()
    return parts, reused


class _Folder:
    def __init__(self, location: Location, claim: Claim) -> None:
        self.location, self._claim, self._job = location, claim, claim.job
        self._look()

    def _look(self) -> None:
        self.found: Contents = survey(self.location, known_ours=self._is_replacement)

    @property
    def _is_replacement(self) -> bool:
        return self.location != self._claim.file.parent

    def is_replaced(self, overwrite: bool) -> bool:
        """Whether it holds results that --overwrite is to replace. Refuses all else in the way."""
        found = self.found
        self._spare_foreign_files(may_share=bool(overwrite or found.job or found.parts))
        difference = documents.first_difference(found.job, self._job)
        if found.damage and not overwrite and (found.parts or MANIFEST in found.entries):
            raise FormatError(f"{found.damage}; pass --overwrite to write the folder again")
        if found.parts and difference and not overwrite:
            raise MotionPieceError(
                f"{self.location} was made by another job: {difference}; "
                "pass --overwrite to replace it"
            )
        unfinished = not (difference or found.damage or found.manifest)
        return bool(found.parts) and overwrite and not unfinished

    def _spare_foreign_files(self, may_share: bool) -> None:
        others = []
        for name in self.found.foreign:
            message = f"{self.location} holds {name}, which motionpiece did not write"
            if name in (JOB, MANIFEST) or belongs(name, self._job):
                (self.location / name).delete_if_empty()
                if (self.location / name).exists():
                    raise StorageError(f"{message}; move it away, or choose an empty folder")
            elif not may_share:
                raise StorageError(f"{message}; choose an empty folder")
            else:
                others.append(f"{message}; it is left alone")
        if others:
            warnings.warn(others[0], MotionPieceWarning, stacklevel=4)

    def replacement(self) -> _Folder:
        location = self.location / _REPLACEMENT
        if _REPLACEMENT in self.found.entries and not location.is_dir():
            self._claim.delete(location)
        folder = _Folder(location, self._claim)
        folder._spare_foreign_files(may_share=True)
        return folder

    def take(self) -> None:
        """Makes it this job's folder. What another job left in it is deleted."""
        if self.found.job != self._job or self.found.damage:
            self._clear()
            self._look()
        self._record_job()

    def sound_parts(
        self, work: Work[Any], executor: Executor, observe: Observer
    ) -> dict[int, Receipt]:
        """By number, the parts whose bytes, counts and rows are what this job would write."""
        manifest, entries, candidates = self.found.manifest, self.found.entries, []
        for number, item in enumerate(work.items):
            receipt = manifest.parts[number] if manifest else None
            if receipt is None and receipt_name(number) in entries:
                receipt = records.read_receipt(self.location, number, self._job)
            if receipt and receipt.name in self.found.parts:
                candidates.append((number, item, receipt))
        task, sound = partial(_check, work.fits, self.location), {}
        checks = executor.map(task, candidates, lambda candidate: work.label(candidate[1]))
        for count, (number, receipt) in enumerate(checks, 1):
            observe("checking parts", count, len(candidates))
            if receipt:
                sound[number] = receipt
        return sound

    def has_manifest_of(self, tokenizer: Tokenizer) -> bool:
        if self.found.manifest is None:
            return False
        try:
            self.found.manifest.tokenizer()
            self.found.manifest.require_horizon(tokenizer)
        except FormatError:
            return False
        return True

    def reopen(self, sound: dict[int, Receipt]) -> None:
        """Leaves an unfinished folder with only these parts."""
        if self.found.manifest:
            for number, receipt in sound.items():
                _write_receipt(self.location, self._claim, number, receipt)
            self._claim.delete(self.location / MANIFEST)
        # Deleted and not written over, since a file may be a link to one that is not ours.
        kept = {name for n, receipt in sound.items() for name in (receipt.name, receipt_name(n))}
        for name in self.found.entries:
            if name not in kept and (name in self.found.parts or _RECEIPT.fullmatch(name)):
                self._remove(name)
        self.found = replace(self.found, manifest=None)

    def take_parts_of(self, other: _Folder, parts: list[Receipt]) -> None:
        self._clear()
        self._look()
        self._record_job()
        for number, part in enumerate(parts):
            with self._claim.changing(self.location / part.name):
                (other.location / part.name).move_to(self.location / part.name)
            _write_receipt(self.location, self._claim, number, part)

    def commit(self, work: Work[Any], parts: list[Receipt]) -> None:
        """Writes the manifest, and takes it back unless the folder is then as it says."""
        self._record_job()
        data = records.manifest_bytes(self._job, work.tokenizer, parts, work.notes(parts))
        self._claim.write(self.location / MANIFEST, data)
        sizes = {
            entry.name: entry.size
            for entry in self.location.list()
            if belongs(entry.name, self._job)
            or (is_part_name(entry.name) and entry.name not in self.found.foreign)
        }
        if sizes != {part.name: part.bytes for part in parts}:
            self._claim.delete(self.location / MANIFEST)
            raise StorageError(f"something else changed {self.location}; run the command again")

    def tidy(self) -> None:
        self._remove_scraps()
        if (self.location / _REPLACEMENT).is_dir():
            replacement = _Folder(self.location / _REPLACEMENT, self._claim)
            replacement._clear()
            replacement.location.delete_if_empty()

    def _record_job(self) -> None:
        if records.recorded_job(self.location) != self._job:
            self._claim.delete(self.location / JOB)
            self._claim.write(self.location / JOB, records.job_bytes(self._job))

    def _clear(self) -> None:
        """Deletes what we wrote, in an order that is safe to interrupt.

        The manifest goes first, so that the folder is no longer complete. The job file goes last,
        because it tells which damaged parts are ours.
        """
        if MANIFEST in self.found.entries:
            self._remove(MANIFEST)
        self._remove_scraps()
        for name in reversed(self.found.parts):
            self._remove(name)
        if JOB in self.found.entries:
            self._remove(JOB)

    def _remove_scraps(self) -> None:
        """Those files that are only needed while the job runs."""
        self._claim.require()
        for entry in self.location.list():
            if not entry.is_dir and (is_temporary(entry.name) or _RECEIPT.fullmatch(entry.name)):
                (self.location / entry.name).delete()

    def _remove(self, name: str) -> None:
        if self.found.entries[name].is_dir:
            (self.location / name).delete_if_empty()
        else:
            self._claim.delete(self.location / name)


def _write_receipt(folder: Location, claim: Claim, number: int, receipt: Receipt) -> None:
    # It names its job, so it does no harm in another's folder.
    (folder / receipt_name(number)).write_bytes(records.receipt_bytes(claim.job, receipt))


def _write(
    write_part: Callable[[PartFile, Any], Receipt],
    folder: Location,
    claim: Claim,
    numbered: tuple[int, Any],
) -> tuple[int, Receipt]:
    number, item = numbered
    receipt = write_part(PartFile(folder, part_name(number, claim.job["--format"]), claim), item)
    _write_receipt(folder, claim, number, receipt)
    return number, receipt


def _check(
    fits: Callable[[Any, Receipt, Any], bool], folder: Location, candidate: tuple[int, Any, Receipt]
) -> tuple[int, Receipt | None]:
    number, item, receipt = candidate
    try:
        table = read_table(folder, receipt)
    except FormatError:
        return number, None
    return number, receipt if fits(item, receipt, table) else None
