"""Keeping two jobs out of one folder, with nothing left behind that stops a killed job's rerun.

A job writes an empty claim file and then lists the folder. Of two jobs, at least one sees the
other, on any store whose listings show what was written. A claim is taken away by the same
command run again, by `--overwrite`, or if its process is known to be dead. In the first two cases
its holder may still be running, so it looks for its claim before and after each change.
"""

from __future__ import annotations

import fcntl
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from motionpiece import documents
from motionpiece.encoded.records import JOB, MANIFEST, recorded_job, settings_of
from motionpiece.errors import StorageError
from motionpiece.progress import Observer
from motionpiece.storage import Location

_CLAIM = re.compile(r"_claim-(?P<job>[0-9a-f]{16})-(?P<machine>[0-9a-f]{8})-[0-9a-f]{16}")
_PAUSE, _PAUSES_FOR_A_RIVAL = 0.1, 10


@dataclass(frozen=True)
class Claim:
    """The right to change a folder. It pickles, so workers hold it too."""

    file: Location
    job: documents.Document

    def require(self) -> None:
        if not self.file.exists():
            raise self._lost()

    @contextmanager
    def changing(self, file: Location) -> Iterator[None]:
        """A change that lands in what has become another job's folder leaves that unfinished."""
        self.require()
        yield
        if self.file.exists():
            return
        if file.name == JOB:
            if file.with_name(MANIFEST).exists():  # which records the job as well
                file.delete()
        elif recorded_job(file.parent) != self.job:
            # The other job writes its manifest and then looks at its parts. In this order, either
            # it misses the part or its manifest goes.
            file.delete()
            file.with_name(MANIFEST).delete()
        raise self._lost()

    def write(self, file: Location, data: bytes | memoryview) -> None:
        with self.changing(file):
            file.write_bytes(data)

    def delete(self, file: Location) -> None:
        with self.changing(file):
            file.delete()

    def _lost(self) -> StorageError:
        return StorageError(f"another job has taken over {self.file.parent}")


@contextmanager
def claimed(
    folder: Location, job: documents.Document, overwrite: bool, observe: Observer
) -> Iterator[Claim]:
    job_id, machine = (
        documents.digest(settings_of(job))[:16],
        documents.digest({"": socket.gethostname()})[:8],
    )
    claim = Claim(folder / f"_claim-{job_id}-{machine}-{uuid.uuid4().hex[:16]}", job)
    with ExitStack() as stack:
        alone = folder.is_local and _lock(stack, folder, job_id, observe)
        stack.callback(_withdraw, claim)
        claim.file.write_bytes(b"")
        for pauses_left in range(_PAUSES_FOR_A_RIVAL, -1, -1):
            others = [other for other in _claims(folder) if other[0] != claim.file.name]
            rivals = [
                other[0]
                for other in others
                if not (overwrite or other["job"] == job_id)
                and not (alone and other["machine"] == machine)
            ]
            if not rivals:
                break
            # Of two jobs that see each other, the one whose claim sorts later gives way.
            if min(rivals) < claim.file.name or not pauses_left:
                raise StorageError(
                    f"another job is writing {folder}, or was killed while it did; wait for it, "
                    "or pass --overwrite to take its place"
                )
            time.sleep(_PAUSE)
        for other in others:
            claim.require()
            (folder / other[0]).delete()
        yield claim


def _claims(folder: Location) -> list[re.Match[str]]:
    return [found for entry in folder.list() if (found := _CLAIM.fullmatch(entry.name))]


def _withdraw(claim: Claim) -> None:
    with suppress(StorageError):  # A claim that stays is no worse than that of a killed job.
        claim.file.delete()


def _lock(stack: ExitStack, folder: Location, job_id: str, observe: Observer) -> bool:
    """Locks a local folder until `stack` closes or the process ends, however it does.

    Waits for another run of the same job. Returns False if the file system has no such locks.
    """
    folder.make_dirs()
    try:
        descriptor = os.open(folder.path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        while not _try_lock(descriptor):
            if any(other["job"] != job_id for other in _claims(folder)):
                raise StorageError(f"another job is writing {folder}; wait for it, or stop it")
            observe("waiting for another run of this job", 0, 0)
            time.sleep(_PAUSE)
    except OSError:
        return False
    return True


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
