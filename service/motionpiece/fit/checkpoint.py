"""The file from which an interrupted fit continues."""

from __future__ import annotations

import json
import time

from motionpiece import documents
from motionpiece.cells.arguments import whole
from motionpiece.errors import FormatError, MotionPieceError
from motionpiece.fit.fitted import FitState
from motionpiece.storage import Location, is_temporary

FORMAT, VERSION = "motionpiece_checkpoint", 1
_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE = 2.0, 20


class Checkpoint:
    def __init__(self, location: Location, job: documents.Document) -> None:
        """`job` is what the fit depends on; a checkpoint of another job is refused."""
        self._location, self._job = location, json.loads(json.dumps(job))
        self._next_save = 0.0

    def load(self, overwrite: bool) -> FitState:
        if overwrite or not self._location.exists():
            return FitState()
        try:
            job, state = self._read()
        except FormatError as error:
            raise FormatError(f"{error}; pass --overwrite to start again") from None
        if difference := documents.first_difference(job, self._job):
            raise MotionPieceError(
                f"{self._location} is the checkpoint of another fit: {difference}; "
                "pass --overwrite to start again"
            )
        return state

    def save_now_and_then(self, state: FitState) -> None:
        started = time.monotonic()
        if started < self._next_save or not state.merges:
            return
        content = {
            "job": self._job,
            "checksum": state.checksum,
            "quantizer": state.quantizer,
            "tried": sorted(state.tried.items()),
            "merges": state.merges,
        }
        header = {"format": FORMAT, "format_version": VERSION, "digest": documents.digest(content)}
        self._location.write_bytes(documents.to_bytes({**header, **content}))
        # Slow storage is written to less often, so that saving stays a small share of the time.
        spent = time.monotonic() - started
        self._next_save = started + max(_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * spent)

    def _read(self) -> tuple[documents.Document, FitState]:
        with documents.reading(self._location, FORMAT, [VERSION]) as stored:
            fields = ("job", "checksum", "quantizer", "tried", "merges")
            if documents.digest({field: stored[field] for field in fields}) != stored["digest"]:
                raise ValueError("its content does not match its digest")
            return stored["job"], FitState(
                whole("checksum", stored["checksum"], 0, 2**64),
                str(stored["quantizer"]),
                [
                    (whole("id", a), whole("id", b), whole("offset", c))
                    for a, b, c in stored["merges"]
                ],
                {whole("notch", notch): whole("length", n) for notch, n in stored["tried"]},
                unclaimed=len(stored["merges"]),
            )


def remove_checkpoint(location: Location) -> None:
    """Removes it, and what a kill in the middle of saving it left behind."""
    location.delete()
    for entry in location.parent.list():
        if is_temporary(entry.name) and entry.name.startswith(f".{location.name[:48]}."):
            location.with_name(entry.name).delete()
