"""What `inspect` says of things that we stored: a tokenizer, or an encoded or decoded folder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from motionpiece import Tokenizer, documents, outputs
from motionpiece.cli import summary
from motionpiece.storage import Location

_JOB = outputs.document("job", "motionpiece_job")
_MANIFEST = outputs.document("manifest", "motionpiece_manifest")


@dataclass(frozen=True)
class Stored:
    facts: dict[str, Any]
    lines: list[tuple[str, ...]]

    def to_json(self) -> dict[str, Any]:
        return self.facts

    def rows(self) -> list[tuple[str, ...]]:
        return self.lines


def describe_stored(where: str | Location) -> Stored | None:
    """None for anything else, such as a dataset."""
    from motionpiece.datasets.readers import is_table_file

    location = Location.of(where)
    if location.is_dir():
        if _MANIFEST.is_at(location / "_manifest.json") or _JOB.is_at(location / "_job.json"):
            return _folder(location)
    elif not is_table_file(location.name) and outputs.TOKENIZER.is_at(location):
        return _tokenizer(location)
    return None


def _tokenizer(location: Location) -> Stored:
    tokenizer = Tokenizer.load(location)
    facts = {"type": "tokenizer", "location": str(location), **summary.tokenizer_json(tokenizer)}
    rate = f" at {tokenizer.fps:g} Hz" if tokenizer.fps else ""
    lines: list[tuple[str, ...]] = [
        ("tokenizer", str(location)),
        ("format", str(facts["format_version"])),
        ("basis", tokenizer.basis),
        ("horizon", f"{tokenizer.horizon} frames{rate}"),
        ("ids", f"{tokenizer.vocab_size:,}"),
        *(("relative to", state) for state in tokenizer.state_columns),
        ("fingerprint", tokenizer.fingerprint),
        (),
        *summary.column_rows(tokenizer),
    ]
    return Stored(facts, lines)


def _folder(location: Location) -> Stored:
    """From the manifest alone. `verify` reads the parts."""
    from motionpiece.encoded.records import read_manifest

    manifest = read_manifest(location)
    job, parts = manifest.job, manifest.parts
    chunks, tokens = sum(part.rows for part in parts), sum(part.tokens for part in parts)
    with documents.blaming(location):
        facts = {
            "type": f"{job['command']}d folder",
            "location": str(location),
            "tokenizer_fingerprint": str(job["tokenizer"]),
            "format": job["--format"],
            "stride": job.get("--stride"),
            "parts": len(parts),
            "bytes": sum(part.bytes for part in parts),
            "chunks": chunks,
            "tokens_per_chunk": tokens / max(chunks, 1),
            "longest": max((part.longest for part in parts), default=0),
            "datasets": {
                name: sum(part.rows for part in parts if part.dataset == name)
                for name in dict.fromkeys(part.dataset for part in parts)
            },
        }
    stride = f" at stride {facts['stride']}" if facts["stride"] else ""
    lines: list[tuple[str, ...]] = [
        (facts["type"], str(location)),
        ("tokenizer", facts["tokenizer_fingerprint"]),
        ("parts", f"{len(parts):,} ({facts['format']}, {facts['bytes']:,} bytes)"),
        ("chunks", f"{chunks:,}{stride}"),
        ("tokens per chunk", f"{facts['tokens_per_chunk']:.2f} (longest {facts['longest']})"),
        *(("dataset", f"{name} ({rows:,} chunks)") for name, rows in facts["datasets"].items()),
    ]
    return Stored(facts, lines)
