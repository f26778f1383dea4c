"""RLDS without TensorFlow: a record for each episode, with shapes in features.json."""

from __future__ import annotations

import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece import shell
from motionpiece.datasets import names
from motionpiece.datasets.readers.from_arrays import ArraysByEpisode, Header
from motionpiece.datasets.readers.protocol import BadFileError, Reader
from motionpiece.datasets.readers.stored import StoredFile
from motionpiece.datasets.readers.tfrecord import Records
from motionpiece.datasets.selection import some
from motionpiece.errors import DatasetError
from motionpiece.storage import Location, one_line

_STEPS = "steps/"
_SHARD = re.compile(r"(.+)\.tfrecord-[0-9]+-of-([0-9]+)")
_MAX_BYTES = 16 << 20
_NUMBER_TYPES = {name for name in np.sctypeDict if str(name).startswith(("float", "int", "uint"))}


class _Tensor(NamedTuple):
    """A feature that every step has."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    encoding: str

    def steps(self, values: Sequence[Any]) -> int:
        return len(values) if self.encoding != "none" else len(values) // math.prod(self.shape)

    def decode(self, values: Sequence[Any]) -> NDArray[Any]:
        if self.encoding == "none":  # Then even float64 is stored in 32 bits.
            return np.array(values).astype(self.dtype).reshape(-1, *self.shape)
        parts = map(zlib.decompress, values) if self.encoding == "zlib" else values
        return np.frombuffer(b"".join(parts), self.dtype).reshape(-1, *self.shape)


def recognizes(file: StoredFile) -> bool:
    """A TFRecord file has no magic bytes."""
    return ".tfrecord" in file.location.name.lower()


def open_rlds(file: StoredFile) -> Reader:
    records, tensors = Records(file), _step_tensors(file.location)
    spans = list(records.spans())
    lead = names.likeliest_action(tensors) or next(iter(tensors))

    def length(span: range) -> int:
        """At least 1 for a faulty record, so that reading it reports the fault."""
        try:
            with file.reading():
                values = records.features(span, [_STEPS + lead])[_STEPS + lead]
        except BadFileError:
            return 1
        return tensors[lead].steps(values) or min(len(values), 1)

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        if file.is_small:  # Its bytes are at hand anyway.
            records.check(spans[episode])
        found = records.features(spans[episode], [_STEPS + path for path in paths])
        return {p: tensors[p].decode(found[_STEPS + p]) for p in paths if _STEPS + p in found}

    headers = {path: Header((0, *one.shape), one.dtype) for path, one in tensors.items()}
    lengths = {str(number): length(span) for number, span in enumerate(spans)}
    return ArraysByEpisode(file, file.signature(), headers, lengths, fetch, counted=True)


def review_shards(files: list[Location]) -> tuple[list[Location], list[str]]:
    """Refuses the shards of several datasets, and warns of splits that are incomplete or mixed."""
    if len(folders := sorted({str(file.parent) for file in files})) > 1:
        raise DatasetError(
            f"there is more than one RLDS dataset or version ({some(folders)}); give each as an "
            "argument of its own"
        )
    shards = filter(None, (_SHARD.fullmatch(file.name) for file in files))
    splits = Counter((shard[1], int(shard[2])) for shard in shards)
    warnings = [
        f"{split} has {count:,} of its {stated:,} shards"
        for (split, stated), count in splits.items()
        if count < stated
    ]
    if len(found := sorted({split for split, _ in splits})) > 1:
        one = shell.join(files[0].with_name(f"{found[0]}.tfrecord*"))
        warnings.append(f"{some(found)} are read together; for one split, give a glob like {one}")
    return files, warnings


def _step_tensors(shard: Location) -> dict[str, _Tensor]:
    """By their paths under "steps". features.json lists them in no fixed order."""
    file = shard.with_name("features.json")
    if not file.exists():
        raise DatasetError(
            f"{shard} is a TFRecord file without the features.json that RLDS needs beside it; copy "
            "that from the dataset's folder"
        )
    content = file.read_bytes(_MAX_BYTES)
    try:
        found = dict(_tensors(json.loads(content), ""))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DatasetError(f"{file} cannot be read: {one_line(error)}") from None
    paths = sorted((path for path in found if path.startswith(_STEPS)), key=names.natural_order)
    if not paths:
        raise DatasetError(f"{file} describes no steps of numbers, so the dataset is not RLDS")
    return {path.removeprefix(_STEPS): found[path] for path in paths}


def _tensors(feature: dict[str, Any], path: str) -> Iterator[tuple[str, _Tensor]]:
    if "featuresDict" in feature:
        for name, inner in feature["featuresDict"].get("features", {}).items():
            yield from _tensors(inner, f"{path}/{name}" if path else name)
    elif "sequence" in feature and path == _STEPS[:-1]:
        yield from _tensors(feature["sequence"]["feature"], path)
    elif tensor := feature.get("tensor"):
        shape = tuple(map(int, tensor.get("shape", {}).get("dimensions", ())))
        if tensor["dtype"] in {*_NUMBER_TYPES, "bool"} and min(shape, default=1) > 0:
            encoding = str(tensor.get("encoding") or "none").lower()
            yield path, _Tensor(shape, np.dtype(tensor["dtype"]), encoding)
