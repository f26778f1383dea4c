"""The decode job: an encoded folder in, a folder with one chunk of actions in each row out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from motionpiece import documents
from motionpiece.encoded.encode import FolderResult, largest_errors, loaded
from motionpiece.encoded.folder import PartWriter, open_folder
from motionpiece.encoded.parts import (
    Receipt,
    as_lists,
    as_rows,
    checked_format,
    flat,
    read_table,
    serialized,
)
from motionpiece.encoded.records import read_manifest
from motionpiece.errors import FormatError, MotionPieceError
from motionpiece.execution import open_executor
from motionpiece.outputs import Guard
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Floats
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_MOST_VALUES_IN_A_FILE, _VALUES_IN_A_BATCH = 2**25 + 2**23, 2**21
_ACTION = pa.field("action", pa.list_(pa.list_(pa.float64())))


class _Piece(NamedTuple):
    """Some rows of an encoded part: usually all."""

    part: Receipt
    start: int
    draft: Receipt


def decode(
    encoded: Where,
    tokenizer: Tokenizer | Where | None,
    output: Where,
    *,
    file_format: str | None = None,
    overwrite: bool = False,
    address: str | None = None,
    threads: int = 1,
    observe: Observer = ignore,
) -> FolderResult:
    """Writes a copy of an encoded folder with `action`, a list of frames, in place of `tokens`.

    Run again after the encoded folder was updated, it decodes only the parts that changed. The
    other arguments are those of `encode`.

    Args:
        tokenizer: the one that encoded the folder or any that extends it, or its file. None stands
            for the one that the folder holds.
        file_format: by default that of the encoded folder.
    """
    source = Location.of(encoded)
    given, file = (None, None) if tokenizer is None else loaded(tokenizer)
    target, manifest = Guard(files=[source, file]).folder(output), read_manifest(source)
    if manifest.job["command"] != "encode":
        raise MotionPieceError(f"{source} holds no tokens: it was not written by encode")
    tokenizer = given or manifest.require_tokenizer()
    used, file_format = manifest.columns_in(tokenizer), file_format or manifest.job["--format"]
    job = {
        "command": "decode",
        "tokenizer": tokenizer.fingerprint,
        "input": documents.digest(manifest.job),
        "inputs": {"encoded": str(source)},
        "columns": {name: [tokenizer.column_names[n] for n in own] for name, own in used.items()},
        "--format": checked_format(file_format),
    }
    planned = {
        piece.draft.name: piece
        for part in manifest.parts
        for piece in _pieces(part, tokenizer.horizon * len(used[part.dataset]), file_format)
    }
    with (
        open_executor(address, threads) as executor,
        open_folder(target, job, overwrite, observe) as folder,
    ):
        stored = {part.name: part for part in folder.previous.parts} if folder.previous else {}
        done = folder.reusable(planned, stored, _up_to_date, executor, observe)
        if folder.doubts and 2 * len(folder.kept) < len(stored):
            raise folder.refusal(f"it was not made from {source}")
        waiting, reused = [piece for name, piece in planned.items() if name not in done], len(done)
        task = partial(_write, tokenizer, used, source, folder.begin(done, bool(waiting)))
        observe("writing parts", reused, len(planned))
        for receipt in executor.map(task, waiting, lambda piece: str(source / piece.part.name)):
            done[receipt.name] = receipt
            observe("writing parts", len(done), len(planned))
        parts = [done[name] for name in planned]
        notes = {"encoded_by": manifest.job, "skipped": manifest.stored["skipped"]}
        folder.commit(tokenizer, parts, notes)
    return FolderResult(tokenizer, parts, reused, largest_errors(tokenizer, used, parts), [])


def chunks_in(tokenizer: Tokenizer, used: Sequence[int], file: Location, rows: Any) -> Floats:
    """Returns the (B, H, D) chunks of some rows of an encoded or a decoded part."""
    with documents.blaming(file):
        if "tokens" not in rows.schema.names:
            values: Floats = flat(flat(rows["action"])[0])[0].to_numpy()
            return values.reshape(len(rows), tokenizer.horizon, len(used))
        if rows["tokens"].type != pa.list_(pa.int32()):
            raise FormatError(f"{file} does not have the columns of an encoded dataset")
        tokens, starts = flat(rows["tokens"])
        return tokenizer.decode_flat(tokens.to_numpy(), starts, columns=used)


def in_batches(table: Any, values_in_a_row: int) -> Iterator[Any]:
    """Yields slices of the table that take little memory even once they are decoded."""
    size = max(1, _VALUES_IN_A_BATCH // values_in_a_row)
    return (table[start : start + size] for start in range(0, len(table), size))


def _pieces(part: Receipt, values_in_a_row: int, file_format: str) -> Iterator[_Piece]:
    """Only the first piece has the part's count of tokens, so that the totals stay right."""
    size, stem = max(1, _MOST_VALUES_IN_A_FILE // values_in_a_row), part.name.partition(".")[0]
    yield _Piece(part, 0, replace(part, name=f"{stem}.{file_format}", rows=min(size, part.rows)))
    for number, start in enumerate(range(size, part.rows, size), 1):
        name, rows = f"{stem}_{number:05d}.{file_format}", min(size, part.rows - start)
        draft = replace(part, name=name, rows=rows, tokens=0, skipped=[], gaps=0)
        yield _Piece(part, start, draft)


def _up_to_date(piece: _Piece, folder: Location, found: Receipt) -> Receipt | None:
    """Before format 3 there is no hash of the values, and the counts and errors must tell."""
    fields = ("dataset", "rows", "tokens", "longest", "largest_errors", "values")
    same = all(getattr(found, name) == getattr(piece.draft, name) for name in fields)
    return replace(piece.draft, bytes=found.bytes, crc32=found.crc32) if same else None


def _write(
    tokenizer: Tokenizer,
    columns: Mapping[str, list[int]],
    source: Location,
    writer: PartWriter,
    piece: _Piece,
) -> Receipt:
    part, start, draft = piece
    table, used = read_table(source, part)[start : start + draft.rows], columns[part.dataset]

    def decoded(rows: Any) -> Any:
        frames = as_rows(
            chunks_in(tokenizer, used, source / part.name, rows).reshape(-1, len(used))
        )
        actions = as_lists(frames, np.arange(len(rows) + 1) * tokenizer.horizon)
        return rows.append_column(_ACTION, actions)

    schema = pa.schema([*(one for one in table.schema if one.name != "tokens"), _ACTION])
    batches = map(decoded, in_batches(table, tokenizer.horizon * len(used)))
    return writer.write(draft, serialized(draft.name.split(".")[1], schema, batches))
