"""Filling or updating an output folder, so that only its manifest declares it complete.

An empty folder is filled in place. For one that holds a result, the new parts are written to
`_replacement/`. A list of the files to swap is written last, and from then on the swap can be
finished by whichever job comes next. Nothing relies on an atomic rename, which object stores lack.
"""

from __future__ import annotations

import json
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from motionpiece import documents
from motionpiece.documents import Document
from motionpiece.encoded import records
from motionpiece.encoded.claims import Claim, claimed
from motionpiece.encoded.contents import survey
from motionpiece.encoded.parts import PART_NAME, Receipt, read_file, read_part
from motionpiece.encoded.records import JOB, MANIFEST, receipt_name
from motionpiece.errors import FormatError, MotionPieceError, MotionPieceWarning, StorageError
from motionpiece.execution import Executor
from motionpiece.progress import Observer
from motionpiece.storage import Location, is_temporary
from motionpiece.tokenizer.tokenizer import Tokenizer

Item = TypeVar("Item")
Fits = Callable[[Item, Location, Receipt], Receipt | None]
"""Returns the receipt, brought up to date, if a sound part is what the item would be written as."""

REPLACEMENT, _SWAP, _SWAP_FORMAT = "_replacement", "_swap.json", "motionpiece_swap"
_RECEIPT = re.compile(r"_part-[\d_]+\.json")


@dataclass(frozen=True)
class PartWriter:
    """What a worker needs to add a part to a folder."""

    folder: Location
    claim: Claim

    def write(self, draft: Receipt, data: memoryview) -> Receipt:
        receipt = replace(draft, bytes=len(data), crc32=zlib.crc32(data))
        self.claim.write(self.folder / receipt.name, data)
        # A receipt says what its part was made from, so it does no harm in another job's folder.
        (self.folder / receipt_name(receipt.name)).write_bytes(records.receipt_bytes(receipt))
        return receipt


@contextmanager
def open_folder(
    location: Location, job: Document, overwrite: bool, observe: Observer
) -> Iterator[Folder]:
    with claimed(location, json.loads(json.dumps(job)), overwrite, observe) as claim:
        yield Folder(location, claim, overwrite)
        claim.require()


class Folder:
    """A job calls `reusable`, `begin` and `commit`, and changes nothing before `begin`.

    Attributes:
        previous: the manifest of the result that the job updates, if there is one.
        doubts: the inputs of that result that the job's own may be unrelated to.
        kept: the names of its parts that stay as they are.
    """

    def __init__(self, location: Location, claim: Claim, overwrite: bool) -> None:
        self.location, self._claim, self._job = location, claim, claim.job
        self._finish_swap()
        self._found = found = survey(location)
        self._spare_foreign_files({JOB, MANIFEST})
        if found.foreign and not (overwrite or found.job or found.parts):
            raise StorageError(f"{self._holds(found.foreign[0])}; choose an empty folder")
        if found.damage and not overwrite and (found.parts or MANIFEST in found.names):
            raise FormatError(f"{found.damage}; pass --overwrite to write the folder again")

        conflict, self.doubts = None, []
        if found.job and not (conflict := records.conflict(found.job, self._job)):
            places = found.manifest.stored.get("inputs") if found.manifest else None
            self.doubts = records.doubts({"inputs": places, **found.job}, self._job)
        if self.doubts and not found.manifest:
            conflict = f"it was not made from {self._job['inputs'][self.doubts[0]] or 'this data'}"
        if conflict and found.parts and not overwrite:
            raise self.refusal(conflict)
        self.previous = None if overwrite or conflict else found.manifest
        in_place = MANIFEST not in found.names and not (found.parts and (conflict or found.damage))
        self._building = location if in_place else location / REPLACEMENT
        self.kept: set[str] = set()

    def refusal(self, difference: str) -> MotionPieceError:
        return MotionPieceError(
            f"{self.location} was made by another job: {difference}; pass --overwrite to replace it"
        )

    def reusable(
        self,
        items: Mapping[str, Item],
        stored: Mapping[str, Receipt],
        fits: Fits[Item],
        executor: Executor,
        observe: Observer,
    ) -> dict[str, Receipt]:
        """Of the parts to be written, by name, returns those that are already there and sound."""
        self._spare_foreign_files(set(items))
        job = records.recorded_job(self._building) if self._building.is_dir() else None
        begun = self._names() if job and not records.conflict(job, self._job) else set()
        candidates = [
            (name, item, stored.get(name), receipt_name(name) in begun)
            for name, item in items.items()
            if name in stored or receipt_name(name) in begun
        ]
        task, done = partial(_check, fits, self.location, self._building), {}
        checks = executor.map(task, candidates, lambda one: str(self.location / one[0]))
        for count, (receipt, is_kept) in enumerate(checks, 1):
            observe("checking parts", count, len(candidates))
            if receipt:
                done[receipt.name] = receipt
                self.kept |= {receipt.name} if is_kept else set()
        return done

    def begin(self, done: Mapping[str, Receipt], more: bool) -> PartWriter:
        """Makes room for the parts that are not `done`, if there are `more` to write."""
        if others := [name for name in self._found.foreign if (self.location / name).exists()]:
            message = f"{self._holds(others[0])}; it is left alone"
            warnings.warn(message, MotionPieceWarning, stacklevel=3)
        if self._building.exists() and not self._building.is_dir():
            self._claim.delete(self._building)
        staying = {name for part in done.keys() - self.kept for name in (part, receipt_name(part))}
        # They are deleted and not written over, since a file may be a link to one that is not ours.
        spared = self._found.foreign if self._building == self.location else ()
        self._delete(self._building, {JOB, *staying, *spared})
        if more:
            self._record_job(self._building)
        return PartWriter(self._building, self._claim)

    def commit(self, tokenizer: Tokenizer, parts: list[Receipt], notes: Document) -> bool:
        """Returns False if the folder stays in an earlier format, because it was up to date."""
        manifest = records.manifest_bytes(self._job, tokenizer, parts, notes)
        if not (unchanged := self._is_unchanged(parts, manifest)):
            self._record_job(self._building)
            self._claim.write(self._building / MANIFEST, manifest)
            if self._building != self.location:
                swap = {
                    "format": _SWAP_FORMAT,
                    "format_version": 1,
                    "out": [name for name in self._found.parts if name not in self.kept],
                    "in": [part.name for part in parts if part.name not in self.kept],
                }
                self._claim.write(self._building / _SWAP, documents.to_bytes(swap))
                self._finish_swap()
        self._claim.require()
        entries = [entry for entry in self.location.list() if not entry.is_dir]
        sizes = {e.name: e.size for e in entries if PART_NAME.fullmatch(e.name)}
        wanted = {part.name: part.bytes for part in parts}
        if sizes != {n: sizes[n] for n in self._found.foreign if n in sizes} | wanted:
            self._claim.delete(self.location / MANIFEST)
            raise StorageError(f"something else changed {self.location}; run the command again")
        self._delete(self.location, {JOB, MANIFEST, *sizes})
        if (self.location / REPLACEMENT).is_dir():
            self._delete(self.location / REPLACEMENT, set())
            (self.location / REPLACEMENT).delete_if_empty()
        return not (unchanged and self.previous and self.previous.stored["format_version"] < 3)

    def write(self, name: str, data: bytes) -> None:
        self._claim.require()
        (self.location / name).write_bytes(data)

    def _is_unchanged(self, parts: list[Receipt], manifest: bytes) -> bool:
        if not self.previous or records.recorded_job(self.location) != self.previous.job:
            return False
        if self.previous.stored["format_version"] < 3:
            return len(self.kept) == len(parts) == len(self.previous.parts)
        return len(self.kept) == len(parts) and read_file(self.location / MANIFEST) == manifest

    def _finish_swap(self) -> None:
        """Each step may be repeated. The old parts leave first, so that no row is there twice."""
        ready = self.location / REPLACEMENT
        names = {entry.name for entry in ready.list()} if ready.is_dir() else set()
        if _SWAP not in names:
            return
        if MANIFEST in names:
            with documents.parsing(read_file(ready / _SWAP), ready, _SWAP_FORMAT, (1,)) as swap:
                leaving, coming = (set(filter(PART_NAME.fullmatch, swap[k])) for k in ("out", "in"))
            self._claim.delete(self.location / MANIFEST)
            self._record_job(self.location, records.read_job(ready))
            for name in sorted(leaving - (coming - names)):
                self._claim.delete(self.location / name)
            for name in [*sorted(coming & names), MANIFEST]:
                with self._claim.changing(self.location / name):
                    (ready / name).move_to(self.location / name)
        self._claim.delete(ready / _SWAP)

    def _record_job(self, folder: Location, job: Document | None = None) -> None:
        if records.recorded_job(folder) != (job := job or self._job):
            if (folder / JOB).resolved() != folder.resolved() / JOB:
                self._claim.delete(folder / JOB)
            self._claim.write(folder / JOB, records.job_bytes(job))

    def _names(self) -> set[str]:
        return {entry.name for entry in self._building.list()}

    def _delete(self, folder: Location, spared: set[str]) -> None:
        """Deletes the files that have names like ours. Parts go before their receipts."""
        for entry in reversed(folder.list()):
            name = entry.name
            if entry.is_dir or name in spared:
                continue
            if name in (JOB, MANIFEST) or PART_NAME.fullmatch(name):
                self._claim.delete(folder / name)
            elif is_temporary(name) or _RECEIPT.fullmatch(name):
                self._claim.require()
                (folder / name).delete()

    def _spare_foreign_files(self, needed: set[str]) -> None:
        for name in sorted(needed.intersection(self._found.foreign)):
            (self.location / name).delete_if_empty()
            if (self.location / name).exists():
                raise StorageError(f"{self._holds(name)}; move it away, or choose an empty folder")

    def _holds(self, name: str) -> str:
        return f"{self.location} holds {name}, which motionpiece did not write"


def _check(
    fits: Fits[Any],
    location: Location,
    building: Location,
    candidate: tuple[str, Any, Receipt | None, bool],
) -> tuple[Receipt | None, bool]:
    """Returns the receipt of a part that serves, and whether that is the committed one."""
    name, item, stored, is_begun = candidate
    begun = records.read_receipt(building, name) if is_begun else None
    for folder, receipt in ((location, stored), (building, begun)):
        with suppress(FormatError):
            if receipt and read_part(folder, receipt) and (found := fits(item, folder, receipt)):
                return found, receipt is stored
    return None, False
