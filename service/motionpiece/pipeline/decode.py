"""The decode job: an encoded folder in, a folder with one chunk of actions per row out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from motionpiece import documents
from motionpiece.cells.arguments import whole
from motionpiece.cluster import Executor
from motionpiece.errors import FormatError, MotionPieceError
from motionpiece.pipeline.encode import FolderResult, largest_errors, schema_of
from motionpiece.pipeline.folder import MANIFEST, Manifest, OutputFolder, read_manifest
from motionpiece.pipeline.parts import FILE_FORMATS, Receipt, read_table, write_table
from motionpiece.progress import Observer, ignore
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
    """Replaces `tokens` with `action`, a list of frames. The format is by default the input's."""
    source, target = Location.of(encoded), Location.of(output)
    if source.resolved() == target.resolved():
        raise MotionPieceError("decode needs an output folder other than its input")
    if file_format not in (None, *FILE_FORMATS):
        raise MotionPieceError(f"the format must be one of {FILE_FORMATS}, not {file_format!r}")
    manifest = read_manifest(source)
    robots = _robots(source, manifest, tokenizer)
    folder = OutputFolder(
        target,
        {
            "command": "decode",
            "tokenizer": tokenizer.fingerprint,
            "input": documents.digest(manifest.job),
            "columns": {
                name: [tokenizer.column_names[column] for column in used]
                for name, used in robots.items()
            },
            "--format": file_format or manifest.job["--format"],
            "parts": len(manifest.parts),
        },
    )
    parts = folder.fill(
        partial(_decode_part, tokenizer, robots, source),
        manifest.parts,
        executor,
        label=lambda part: str(source / part.name),
        notes=lambda parts: {"horizon": tokenizer.horizon, "rows": sum(p.rows for p in parts)},
        reusable=lambda part: True,
        overwrite=overwrite,
        observe=observe,
    ).parts
    return FolderResult(parts, folder.reused, largest_errors(tokenizer, robots, parts), [])


def _robots(source: Location, manifest: Manifest, tokenizer: Tokenizer) -> dict[str, list[int]]:
    """For each dataset, the tokenizer's columns that it uses. Refuses the wrong tokenizer."""
    with documents.blaming(source / MANIFEST):
        job = manifest.job
        command, fingerprint = job["command"], str(job["tokenizer"])
    if command != "encode":
        raise MotionPieceError(f"{source} holds no tokens: it was not written by encode")
    if fingerprint != tokenizer.fingerprint:
        raise MotionPieceError(
            f"{source} was encoded with another tokenizer: {fingerprint[:12]!r}, "
            f"not {tokenizer.fingerprint[:12]!r}"
        )
    with documents.blaming(source / MANIFEST):
        return {
            part.dataset: [
                whole("a column", column, 0, tokenizer.action_dim - 1)
                for column in job["dataset"][part.dataset]["tokenizer_columns"]
            ]
            for part in manifest.parts
        }


def _decode_part(
    tokenizer: Tokenizer,
    robots: Mapping[str, list[int]],
    source: Location,
    file: Location,
    part: Receipt,
) -> Receipt:
    table, used = read_table(source, part), robots[part.dataset]
    if table.schema != schema_of(tokenizer):
        raise FormatError(f"{source / part.name} does not have the columns of an encoded dataset")
    chunks = []
    for rows in table["tokens"].chunks:
        try:
            values = tokenizer.decode_flat(np.asarray(rows.values), rows.offsets, columns=used)
        except MotionPieceError as error:
            raise FormatError(f"{source / part.name}: {error}") from None
        nested = pa.array(values.ravel())
        for size in (len(used), tokenizer.horizon):
            nested = pa.ListArray.from_arrays(
                np.arange(0, len(nested) + 1, size, dtype=np.int32), nested
            )
        chunks.append(nested)
    actions = pa.chunked_array(chunks, pa.list_(pa.list_(pa.float64())))
    size, crc32 = write_table(file, table.drop_columns("tokens").append_column("action", actions))
    return replace(part, name=file.name, bytes=size, crc32=crc32)
