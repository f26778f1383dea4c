"""An output folder that can be resumed, and that only its manifest declares complete.

`_job.json` comes first and says what the folder is for. Each part is followed by a receipt,
`_part-N.json`. `_manifest.json` comes last and takes the receipts' place. Nothing relies on an
atomic rename, which object stores lack.
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeVar

from motionpiece import documents
from motionpiece.cells.arguments import whole
from motionpiece.cluster import Executor
from motionpiece.errors import FormatError, MotionPieceError, MotionPieceWarning, StorageError
from motionpiece.pipeline.parts import FILE_FORMATS, Receipt, part_name
from motionpiece.progress import Observer
from motionpiece.storage import Location, is_temporary

Item = TypeVar("Item")

JOB, MANIFEST = "_job.json", "_manifest.json"
JOB_FORMAT, MANIFEST_FORMAT, RECEIPT_FORMAT = (
    f"motionpiece_{kind}" for kind in ("job", "manifest", "receipt")
)
VERSION = 1
MAX_MANIFEST_BYTES = 64 * 2**20
_REPLACEMENT = "_replacement"
_RECEIPT = re.compile(r"_part-\d+\.json")
_PART = re.compile(r"part-(\d{5,9})\.(\w+)")


@dataclass(frozen=True)
class Manifest:
    job: documents.Document
    parts: list[Receipt]


def read_manifest(folder: Location) -> Manifest:
    if not (folder / MANIFEST).exists():
        state = "is unfinished; run its command again" if (folder / JOB).exists() else "is absent"
        raise StorageError(f"{folder} has no {MANIFEST}: the encoded dataset {state}")
    data = (folder / MANIFEST).read_bytes(MAX_MANIFEST_BYTES)
    with documents.parsing(data, folder / MANIFEST, MANIFEST_FORMAT, [VERSION]) as stored:
        job, parts = _checked_job(stored["job"]), list(map(Receipt.from_json, stored["parts"]))
        if len(parts) != job["parts"] or any(
            part.name != part_name(number, job["--format"]) for number, part in enumerate(parts)
        ):
            raise ValueError("its parts are not those of its job")
        return Manifest(job, parts)


def _checked_job(job: documents.Document) -> documents.Document:
    whole("parts", job["parts"], 0)
    if job["--format"] not in FILE_FORMATS:
        raise ValueError("its file format is unknown")
    return job


class OutputFolder:
    def __init__(self, location: Location, job: documents.Document) -> None:
        """`job` lists all that the parts' bytes depend on, and so tells one job from another.

        It must include "parts", the number of parts, and "--format".
        """
        self.location, self.job = location, json.loads(json.dumps(job))
        self.reused = 0

    def fill(
        self,
        write_part: Callable[[Location, Item], Receipt],
        items: Sequence[Item],
        executor: Executor,
        *,
        label: Callable[[Item], str],
        notes: Callable[[list[Receipt]], documents.Document],
        reusable: Callable[[Receipt], bool],
        overwrite: bool,
        observe: Observer,
    ) -> Manifest:
        """Writes one part for each item, keeping finished ones, and then the manifest.

        `label` names an item in error messages. `notes` gives more fields for the manifest.
        `reusable` says whether a part from an earlier run may be kept.
        """
        work = self
        if not self._claim(overwrite):
            # The old result stays whole until all of the new one exists beside it.
            work = OutputFolder(self.location / _REPLACEMENT, self.job)
            if not work._claim(overwrite):
                work._clear()
                work._claim(overwrite)

        done = {n: receipt for n, receipt in work._receipts().items() if reusable(receipt)}
        self.reused = len(done)
        todo = [(number, item) for number, item in enumerate(items) if number not in done]
        if todo and (work.location / MANIFEST).exists():
            work._reopen(done)
        task = partial(_write, write_part, work.location, self.job["--format"])
        observe("writing parts", len(done), len(items))
        for number, receipt in executor.map(task, todo, lambda pair: label(pair[1])):
            done[number] = receipt
            observe("writing parts", len(done), len(items))

        parts = [done[number] for number in range(len(items))]
        if work is not self:
            self._clear()
            self._claim(overwrite)
            for number, part in enumerate(parts):
                (work.location / part.name).move_to(self.location / part.name)
                _write_receipt(self.location, number, part)
        if todo or work is not self or not (self.location / MANIFEST).exists():
            content = {"job": self.job, **notes(parts), "parts": list(map(asdict, parts))}
            _write_json(self.location / MANIFEST, MANIFEST_FORMAT, content)
        self._tidy()
        return Manifest(self.job, parts)

    def _stored_job(self) -> documents.Document | None:
        if (self.location / JOB).exists():
            with documents.reading(self.location / JOB, JOB_FORMAT, [VERSION]) as stored:
                return _checked_job(stored["job"])
        return read_manifest(self.location).job if (self.location / MANIFEST).exists() else None

    def _claim(self, overwrite: bool) -> bool:
        """Takes the folder for this job, or refuses it if it holds someone else's files.

        Returns False, and changes nothing, if it holds results that --overwrite is to replace.
        """
        if self.location.exists() and not self.location.is_dir():
            raise StorageError(f"{self.location} is a file; name a folder to write")
        stored = self._stored_job()
        visible = [e.name for e in self.location.list() if not e.name.startswith(("_", "."))]
        ours = [name for name in visible if _is_part(name, stored)]
        if foreign := [name for name in visible if not _is_part(name, stored)]:
            message = f"{self.location} holds {foreign[0]}, which motionpiece did not write"
            if any(_is_part(name, self.job) for name in foreign) or not (stored or overwrite):
                raise StorageError(f"{message}; choose an empty folder")
            warnings.warn(f"{message}; it is left alone", MotionPieceWarning, stacklevel=2)

        difference = documents.first_difference(stored, self.job)
        if ours and difference and not overwrite:
            raise MotionPieceError(
                f"{self.location} was made by another job: {difference}; "
                "pass --overwrite to replace it"
            )
        if ours and (difference or (overwrite and not self._is_resumable())):
            return False
        if difference:
            self._clear()
            _write_json(self.location / JOB, JOB_FORMAT, {"job": self.job})
        return True

    def _is_resumable(self) -> bool:
        """Whether the folder is unfinished and its receipts can be read."""
        try:
            self._receipts()
        except FormatError:
            return False
        return not (self.location / MANIFEST).exists()

    def _receipts(self) -> dict[int, Receipt]:
        """The receipts, by part number, of the parts that are still there at the recorded size."""
        sizes = {entry.name: entry.size for entry in self.location.list()}
        receipts = {}
        if MANIFEST in sizes:
            manifest = read_manifest(self.location)
            if manifest.job != self.job:
                raise FormatError(f"{self.location / MANIFEST} does not match {JOB} beside it")
            receipts = dict(enumerate(manifest.parts))
        for number in range(self.job["parts"]):
            if number not in receipts and (name := _receipt_name(number)) in sizes:
                with documents.reading(self.location / name, RECEIPT_FORMAT, [VERSION]) as stored:
                    receipts[number] = Receipt.from_json(stored["part"])
        return {
            number: receipt
            for number, receipt in receipts.items()
            if receipt.name == part_name(number, self.job["--format"])
            and sizes.get(receipt.name) == receipt.bytes
        }

    def _reopen(self, done: dict[int, Receipt]) -> None:
        """Marks a complete folder as unfinished, because a part must be written again."""
        for number, receipt in done.items():
            _write_receipt(self.location, number, receipt)
        _write_json(self.location / JOB, JOB_FORMAT, {"job": self.job})
        (self.location / MANIFEST).delete()

    def _clear(self) -> None:
        """Deletes what we wrote, in an order that is safe to interrupt.

        The manifest goes first, so that the folder is no longer complete. The job file goes last,
        because it tells which parts are ours.
        """
        if (stored := self._stored_job()) is None:
            return
        _write_json(self.location / JOB, JOB_FORMAT, {"job": stored})
        (self.location / MANIFEST).delete()
        self._delete(lambda name: _is_scrap(name) or _is_part(name, stored))
        (self.location / JOB).delete()

    def _tidy(self) -> None:
        self._delete(_is_scrap)
        replacement = OutputFolder(self.location / _REPLACEMENT, self.job)
        if replacement.location.is_dir():
            replacement._clear()
            replacement._delete(_is_scrap)
            replacement.location.delete_if_empty()

    def _delete(self, chosen: Callable[[str], bool]) -> None:
        for entry in self.location.list():
            if chosen(entry.name):
                (self.location / entry.name).delete()


def _is_part(name: str, job: documents.Document | None) -> bool:
    found = _PART.fullmatch(name)
    if job is None or found is None:
        return False
    return int(found[1]) < job["parts"] and name == part_name(int(found[1]), job["--format"])


def _is_scrap(name: str) -> bool:
    """Whether a file is only needed while the job runs: a temporary file or a receipt."""
    return is_temporary(name) or _RECEIPT.fullmatch(name) is not None


def _receipt_name(number: int) -> str:
    return f"_part-{number:05d}.json"


def _write_json(file: Location, kind: str, content: documents.Document) -> None:
    file.write_bytes(documents.to_bytes({"format": kind, "format_version": VERSION, **content}))


def _write_receipt(folder: Location, number: int, receipt: Receipt) -> None:
    _write_json(folder / _receipt_name(number), RECEIPT_FORMAT, {"part": asdict(receipt)})


def _write(
    write_part: Callable[[Location, Any], Receipt],
    folder: Location,
    file_format: str,
    numbered: tuple[int, Any],
) -> tuple[int, Receipt]:
    number, item = numbered
    receipt = write_part(folder / part_name(number, file_format), item)
    _write_receipt(folder, number, receipt)
    return number, receipt
