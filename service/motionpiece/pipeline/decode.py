"""The decode job: an encoded folder in, a folder with one chunk of actions per row out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece import documents
from motionpiece.errors import FormatError, MotionPieceError
from motionpiece.execution import Executor
from motionpiece.outputs import Guard
from motionpiece.pipeline.encode import FolderResult, largest_errors
from motionpiece.pipeline.folder import PartFile, Work, fill
from motionpiece.pipeline.parts import Receipt, checked_format, read_table
from motionpiece.pipeline.records import read_manifest
from motionpiece.pipeline.rows import schema_of
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Floats
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer, Where


def decode_folder(
    encoded: Where,
    tokenizer: Tokenizer,
    output: Where,
    executor: Executor,
    *,
    file_format: str | None = None,
    overwrite: bool = False,
    observe: Observer = ignore,
) -> FolderResult:
    """Replaces `tokens` with `action`, a list of frames. The format is by default the input's.

    `tokenizer` is the one that encoded the folder, or any that extends it.
    """
    source = Location.of(encoded)
    target, manifest = Guard(files=[source]).folder(output), read_manifest(source)
    if manifest.job["command"] != "encode":
        raise MotionPieceError(f"{source} holds no tokens: it was not written by encode")
    robots = manifest.columns_in(tokenizer)
    job = {
        "command": "decode",
        "tokenizer": tokenizer.fingerprint,
        "input": documents.digest(manifest.job),
        "columns": {
            name: [tokenizer.column_names[column] for column in used]
            for name, used in robots.items()
        },
        "--format": checked_format(file_format or manifest.job["--format"]),
        "parts": len(manifest.parts),
    }
    work = Work(
        job,
        tokenizer,
        manifest.parts,
        partial(_decode_part, tokenizer, robots, source),
        partial(_fits, source),
        lambda part: str(source / part.name),
        lambda parts: {"encoded_by": manifest.job, "skipped": manifest.stored["skipped"]},
    )
    parts, reused = fill(target, work, executor, overwrite, observe)
    return FolderResult(parts, reused, largest_errors(tokenizer, robots, parts), [])


def decoded(tokenizer: Tokenizer, used: Sequence[int], file: Location, table: Any) -> Floats:
    """The chunks of an encoded part's rows."""
    if table.schema != schema_of(
        *(n in table.column_names for n in ("frame_offset", "source_row"))
    ):
        raise FormatError(f"{file} does not have the columns of an encoded dataset")
    rows = table["tokens"].combine_chunks()
    try:
        return tokenizer.decode_flat(np.asarray(rows.values), rows.offsets, columns=used)
    except MotionPieceError as error:
        raise FormatError(f"{file}: {error}") from None


def _decode_part(
    tokenizer: Tokenizer,
    robots: Mapping[str, list[int]],
    source: Location,
    file: PartFile,
    part: Receipt,
) -> Receipt:
    table, used = read_table(source, part), robots[part.dataset]
    actions = pa.array(decoded(tokenizer, used, source / part.name, table).ravel())
    for size in (len(used), tokenizer.horizon):
        offsets = np.arange(0, len(actions) + 1, size, dtype=np.int32)
        actions = pa.ListArray.from_arrays(offsets, actions)
    size, crc32 = file.write(table.drop_columns("tokens").append_column("action", actions))
    return replace(part, name=file.name, bytes=size, crc32=crc32)


def _fits(source: Location, part: Receipt, receipt: Receipt, table: Any) -> bool:
    if replace(receipt, name=part.name, bytes=part.bytes, crc32=part.crc32) != part:
        return False
    keys = read_table(source, part).drop_columns("tokens")
    return table.column_names[-1:] == ["action"] and bool(table.drop_columns("action") == keys)
