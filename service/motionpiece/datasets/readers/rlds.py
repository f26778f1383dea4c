"""RLDS without TensorFlow: a record for each episode, with shapes in features.json."""

from __future__ import annotations

import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece import shell
from motionpiece.datasets import names
from motionpiece.datasets.readers.from_arrays import ArraysByEpisode, Header
from motionpiece.datasets.readers.protocol import BadFileError, Notes, Reader
from motionpiece.datasets.readers.stored import StoredFile, read_whole
from motionpiece.datasets.readers.tfrecord import Records
from motionpiece.errors import DatasetError
from motionpiece.shell import some
from motionpiece.storage import Location, one_line

_STEPS, _GZIP = "steps/", b"\x1f\x8b\x08"
_SHARD = re.compile(r"(.+)\.tfrecord-[0-9]+-of-([0-9]+)")
_MAX_BYTES = 16 << 20
_LEAP = 3  # Times the largest step before it.
_FILLER = "each is the step with is_last, whose action leaps or is not finite, as filler does"
_KINDS = {"FeaturesDict": "featuresDict", "Dataset": "sequence", "Sequence": "sequence"}
_KINDS |= {"Tensor": "tensor", "Scalar": "tensor"}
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
    return ".tfrecord" in file.location.name.lower() and not file.head.startswith(_GZIP)


def open_rlds(file: StoredFile) -> Reader:
    records, tensors = Records(file), _step_tensors(file.location)
    spans = list(records.spans())
    lead = names.likeliest_action(tensors) or next(iter(tensors))

    floats = [path for path in tensors if tensors[path].dtype.kind == "f"]
    parts = [p for p in floats if p.partition("/")[0] == lead.partition("/")[0]] or [lead]
    last = "is_last" if "is_last" in tensors else "is_terminal"  # The first datasets have no other.
    wanted = [_STEPS + path for path in {lead, *parts, last} & tensors.keys()]

    def count(span: range) -> tuple[int, bool]:
        """Returns a record's steps, and whether the last is filler.

        A faulty record has at least one step, so that reading it reports the fault.
        """
        steps = 1
        with suppress(BadFileError), file.reading():
            found = records.features(span, wanted)
            values = found[_STEPS + lead]
            steps = tensors[lead].steps(values) or min(len(values), 1)
            if steps and any(found.get(_STEPS + last, [])[-1:]):
                action = [tensors[p].decode(found[_STEPS + p]).reshape(steps, -1) for p in parts]
                return steps, _ends_in_filler(np.hstack(action).astype(np.float64))
        return steps, False

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        if file.is_small:  # Its bytes are at hand anyway.
            records.check(spans[episode])
        found = records.features(spans[episode], [_STEPS + path for path in paths])
        return {p: tensors[p].decode(found[_STEPS + p]) for p in paths if _STEPS + p in found}

    headers = {path: Header((1, *one.shape), one.dtype) for path, one in tensors.items()}
    counts = list(map(count, spans))
    lengths = {str(number): steps - filler for number, (steps, filler) in enumerate(counts)}
    notes = Notes(counted=True, left_out={_FILLER: sum(filler for _, filler in counts)})
    return ArraysByEpisode(file, file.signature(), headers, lengths, fetch, notes)


def _ends_in_filler(actions: NDArray[np.float64]) -> bool:
    """RLDS gives the action at is_last no meaning, but many datasets put a real one there.

    It is real unless most of the columns that moved before drop to zero, or leap. All zeros are
    real if the robot also rested so in mid-episode, or comes to them by a usual step.
    """
    before, last = actions[:-1], actions[-1]
    if not np.isfinite(last).all():
        return True
    if len(before) < 2:
        return not last.any() and bool(before.any())
    steps = np.abs(np.diff(before, axis=0))
    if not last.any():
        slows_down = (np.abs(before[-1]) <= np.percentile(steps, 90, axis=0)).all()
        return not slows_down and bool(before[1:].any(axis=1).all())
    largest = steps.max(axis=0)
    odd = ((last == 0) & (before[-1] != 0)) | (np.abs(last - before[-1]) > _LEAP * largest)
    return bool(2 * odd[largest > 0].sum() > (largest > 0).sum())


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
    content = read_whole(file, _MAX_BYTES)
    try:
        found = dict(_tensors(json.loads(content), ""))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DatasetError(f"{file} cannot be read: {one_line(error)}") from None
    paths = sorted((path for path in found if path.startswith(_STEPS)), key=names.natural_order)
    if not paths:
        raise DatasetError(f"{file} describes no steps of numbers, so the dataset is not RLDS")
    return {path.removeprefix(_STEPS): found[path] for path in paths}


def _tensors(feature: dict[str, Any], path: str) -> Iterator[tuple[str, _Tensor]]:
    feature = _in_todays_form(feature)
    if "featuresDict" in feature:
        for name, inner in feature["featuresDict"].get("features", {}).items():
            yield from _tensors(inner, f"{path}/{name}" if path else name)
    elif "sequence" in feature and path == _STEPS[:-1]:
        yield from _tensors(feature["sequence"]["feature"], path)
    elif tensor := feature.get("tensor"):
        stated = tensor.get("shape") or []
        sizes = stated.get("dimensions", ()) if isinstance(stated, dict) else stated
        shape = tuple(-1 if size is None else int(size) for size in sizes)
        if tensor["dtype"] in {*_NUMBER_TYPES, "bool"} and min(shape, default=1) > 0:
            encoding = str(tensor.get("encoding") or "none").lower()
            yield path, _Tensor(shape, np.dtype(tensor["dtype"]), encoding)


def _in_todays_form(feature: dict[str, Any]) -> dict[str, Any]:
    """Older TFDS wrote a class's name and its content, which may be JSON in a string."""
    if "jsonFeature" in feature:
        feature = {"type": feature["pythonClassName"], "content": feature["jsonFeature"]["json"]}
    if "type" not in feature:
        return feature
    kind, content = _KINDS.get(feature["type"].rpartition(".")[2], ""), feature["content"]
    content = json.loads(content) if isinstance(content, str) else content
    is_bare = kind == "featuresDict" and not feature.get("proto_cls")
    return {kind: {"features": content} if is_bare else content}
