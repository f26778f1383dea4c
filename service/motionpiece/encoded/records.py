"""The JSON files of an output folder.

`_job.json` comes first and says what the folder is for. Each part is followed by a receipt,
`_part-N.json`. `_manifest.json` comes last and takes the receipts' place.
"""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass
from typing import Any

from motionpiece import documents
from motionpiece.cells.arguments import whole
from motionpiece.datasets import Skipped
from motionpiece.documents import Document
from motionpiece.encoded.parts import (
    FILE_FORMATS,
    PART_NAME,
    Receipt,
    part_name,
    part_number,
    read_file,
)
from motionpiece.errors import FormatError, MotionPieceError, StorageError
from motionpiece.storage import Location
from motionpiece.tokenizer.lineage import descends_from
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.tokenizer import Tokenizer

JOB, MANIFEST = "_job.json", "_manifest.json"
JOB_FORMAT, MANIFEST_FORMAT, RECEIPT_FORMAT = (
    f"motionpiece_{kind}" for kind in ("job", "manifest", "receipt")
)
WITH_SOURCE, WITH_ROBOT = "source columns", "robot column"
# Version 2 of the manifest adds the tokenizer and, in a decoded folder, the job that encoded it.
# Version 3 says which episodes each part holds, so that parts can come and go one by one.
_VERSIONS = {JOB_FORMAT: (1, 2), RECEIPT_FORMAT: (1,), MANIFEST_FORMAT: (1, 2, 3)}
_OPTIONS = ("command", "tokenizer", "--stride", "--format", "--part-rows", "--keep")
_DATA = ("data", "values", "--episodes")  # These facts of a dataset may change in an update.


@dataclass(frozen=True)
class Manifest:
    folder: Location
    job: Document
    parts: list[Receipt]
    stored: Document  # all of its fields

    def tokenizer(self) -> Tokenizer | None:
        """The one that wrote the folder. Version 1 has only its fingerprint."""
        if self.stored["format_version"] == 1:
            return None
        source = f"the tokenizer in {self.folder / MANIFEST}"
        with documents.blaming(self.folder / MANIFEST):
            tokenizer = Tokenizer(
                Model.from_bytes(json.dumps(self.stored["tokenizer"]).encode(), source)
            )
            if tokenizer.fingerprint != self.job["tokenizer"]:
                raise ValueError("its tokenizer is not that of its job")
        return tokenizer

    def require_tokenizer(self) -> Tokenizer:
        if (tokenizer := self.tokenizer()) is None:
            raise MotionPieceError(f"{self.folder} does not hold its tokenizer; name it with -t")
        return tokenizer

    def by_part(self) -> list[list[Receipt]]:
        """Returns the receipts, with those together that `decode` made of one part."""
        groups = itertools.groupby(self.parts, lambda part: part_number(part.name))
        return [list(pieces) for _, pieces in groups]

    def require_horizon(self, tokenizer: Tokenizer) -> None:
        with documents.blaming(self.folder / MANIFEST):
            if self.stored["horizon"] != tokenizer.horizon:
                raise ValueError(f"its horizon is not its tokenizer's, {tokenizer.horizon}")

    def encoding_job(self) -> Document | None:
        """The encode job that the rows come from. A decoded folder of version 1 does not say."""
        return self.job if self.job["command"] == "encode" else self.stored.get("encoded_by")

    def columns_in(self, tokenizer: Tokenizer) -> dict[str, list[int]]:
        """For each dataset, the tokenizer's columns that it uses. Refuses the wrong tokenizer."""
        with documents.blaming(self.folder / MANIFEST):
            fingerprint, encoding = str(self.job["tokenizer"]), self.encoding_job()
            datasets = encoding["dataset"].values() if encoding else ()
            states = [tuple(facts["--relative-to"]) for facts in datasets]
        if own := self.tokenizer():
            states = [own.state_columns]
        if not descends_from(tokenizer._model, fingerprint, states):
            raise MotionPieceError(
                f"{self.folder} was {self.job['command']}d with another tokenizer: "
                f"{fingerprint[:12]!r}, not {tokenizer.fingerprint[:12]!r} or one that it extends"
            )
        self.require_horizon(tokenizer)
        with documents.blaming(self.folder / MANIFEST):
            return {part.dataset: self._columns(part.dataset, tokenizer) for part in self.parts}

    def _columns(self, dataset: str, tokenizer: Tokenizer) -> list[int]:
        if self.job["command"] == "decode":
            return list(map(tokenizer.column_names.index, self.job["columns"][dataset]))
        stored = self.job["dataset"][dataset]["tokenizer_columns"]
        return [whole("a column", column, 0, tokenizer.action_dim - 1) for column in stored]


def read_manifest(folder: Location) -> Manifest:
    file = folder / MANIFEST
    if not file.exists() and MANIFEST not in (entry.name for entry in folder.list()):
        state = "is unfinished; run its command again" if (folder / JOB).exists() else "is absent"
        raise StorageError(f"{folder} has no {MANIFEST}: the encoded dataset {state}")
    with _parsing(file, MANIFEST_FORMAT) as stored:
        job, parts = _checked_job(stored["job"]), list(map(Receipt.from_json, stored["parts"]))
        names = [part.name for part in parts]
        if stored["format_version"] < 3:
            known = [
                part_name(n, job["--format"]) for n in range(min(job["parts"], len(names) + 1))
            ]
        else:
            known = sorted({name for name in names if belongs(name, job)})
        if sorted(names) != sorted(known):
            raise ValueError("its parts are not those of its job")
        rows = sum(part.rows for part in parts)
        if stored["rows"] != rows:
            raise ValueError(
                f"it states {stored['rows']!r:.20} rows, and its parts add up to {rows}"
            )
        whole("horizon", stored["horizon"], 1)
        if job["command"] == "encode":
            listed = {Skipped(**item) for item in stored["skipped"]}
            if not all(listed.issuperset(part.skipped) for part in parts):
                raise ValueError("it does not list all the episodes that its parts skipped")
        return Manifest(folder, job, parts, stored)


def read_job(folder: Location) -> Document:
    with _parsing(folder / JOB, JOB_FORMAT) as stored:
        return _checked_job(stored["job"])


def recorded_job(folder: Location) -> Document | None:
    """The job in `_job.json`, or None if that is absent or damaged."""
    try:
        return read_job(folder)
    except FormatError:
        return None


def belongs(name: str, job: Document) -> bool:
    """Whether a job could write a part of this name."""
    return PART_NAME.fullmatch(name) is not None and name.endswith(job["--format"])


def settings_of(job: Document) -> Document:
    """Returns what must stay the same for a job to update another's folder."""
    datasets = {
        name: {key: value for key, value in facts.items() if key not in _DATA}
        for name, facts in job.get("dataset", {}).items()
    }
    return {**{option: job.get(option) or None for option in _OPTIONS}, "dataset": datasets}


def conflict(old: Document, new: Document) -> str | None:
    """Names a setting that keeps `new` from updating the folder of `old`. It may add datasets."""
    before, now = settings_of(old), settings_of(new)
    if missing := before["dataset"].keys() - now["dataset"].keys() if now["dataset"] else ():
        return f"it holds the dataset {min(missing)}, which is not given"
    now["dataset"] = {name: now["dataset"].get(name) for name in before["dataset"]}
    return documents.first_difference(before, now)


def doubts(old: Document, new: Document) -> list[str]:
    """Returns the inputs that hold other data and are also named otherwise than before.

    One that is named as before was edited, and one with the same data was moved. These may be both,
    or may be unrelated.
    """
    places = old.get("inputs") or {}
    if old["command"] == "decode":
        return [] if old["input"] == new["input"] or places == new["inputs"] else [*new["inputs"]]
    return [
        name
        for name, facts in old["dataset"].items()
        if (
            differing := [
                k for k in _DATA if k in facts and facts[k] != new["dataset"][name].get(k)
            ]
        )
        and ("--episodes" in differing or (places.get(name) or None) != new["inputs"][name])
    ]


def read_receipt(folder: Location, name: str) -> Receipt | None:
    """Returns the receipt of the part with this name, or None if it is damaged."""
    try:
        with _parsing(folder / receipt_name(name), RECEIPT_FORMAT) as stored:
            receipt = Receipt.from_json(stored["part"])
    except FormatError:
        return None
    return receipt if receipt.name == name else None


def receipt_name(part: str) -> str:
    return f"_{part.partition('.')[0]}.json"


def job_bytes(job: Document) -> bytes:
    return _to_bytes(JOB_FORMAT, {"job": job})


def receipt_bytes(receipt: Receipt) -> bytes:
    return _to_bytes(RECEIPT_FORMAT, {"part": receipt.to_json()})


def manifest_bytes(
    job: Document, tokenizer: Tokenizer, parts: list[Receipt], notes: Document
) -> bytes:
    content = {
        "job": job,
        "horizon": tokenizer.horizon,
        "rows": sum(part.rows for part in parts),
        **notes,
        "parts": [part.to_json() for part in parts],
        "tokenizer": json.loads(tokenizer._model.to_bytes()),
    }
    return _to_bytes(MANIFEST_FORMAT, content)


def begins_as_a_record(data: bytes) -> bool:
    """Whether these are the bytes of one of our records, even if damaged or cut short."""
    return b'"motionpiece_' in data or b'{\n"format": "motionpiece_'.startswith(data)


def _to_bytes(kind: str, content: Document) -> bytes:
    return documents.to_bytes({"format": kind, "format_version": _VERSIONS[kind][-1], **content})


def _parsing(file: Location, kind: str) -> Any:
    return documents.parsing(read_file(file), file, kind, _VERSIONS[kind])


def _checked_job(job: Document) -> Document:
    if settings_of(job)["--format"] not in FILE_FORMATS:
        raise ValueError("its file format is unknown")
    if {"encode": "dataset", "decode": "input"}.get(job["command"]) not in job:
        raise ValueError("its command is unknown, or has no input")
    return job
