"""The verify job: is a folder as its manifest says, and within tolerance of its datasets?"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece import documents
from motionpiece.datasets import Dataset, Selection
from motionpiece.datasets.listing import list_dataset
from motionpiece.datasets.places import sources_of
from motionpiece.encoded.contents import survey
from motionpiece.encoded.decode import chunks_in, in_batches
from motionpiece.encoded.encode import largest_errors, loaded
from motionpiece.encoded.inputs import open_for
from motionpiece.encoded.parts import FILE_FORMATS, Receipt, read_table
from motionpiece.encoded.planning import Part, Stored, plan_parts
from motionpiece.encoded.records import JOB, MANIFEST, Manifest, read_manifest, recorded_job
from motionpiece.encoded.stage import Chunks
from motionpiece.errors import FormatError, MotionPieceError, MotionPieceWarning, StorageError
from motionpiece.execution import Executor, open_executor
from motionpiece.progress import Observer, ignore
from motionpiece.shell import some
from motionpiece.sources.source import Source, address_for, listed
from motionpiece.storage import Location, StoreUnavailableError
from motionpiece.tokenizer.tokenizer import Tokenizer, Where


@dataclass(frozen=True)
class Verdict:
    """What `verify` found. It is true if the folder is sound and up to date.

    Attributes:
        problems: what is wrong with the folder itself.
        changes: how the datasets differ from what was encoded. `encode` catches up with them.
        tokenizer: None if the folder holds none and none was given.
        largest_errors: by column, if they were measured against the datasets.
    """

    problems: list[str]
    changes: list[str] = field(default_factory=list)
    parts: int = 0
    chunks: int = 0
    tokenizer: Tokenizer | None = None
    largest_errors: list[float] | None = None

    @property
    def state(self) -> str:
        """Either "sound", "out of date" or "damaged"."""
        return "damaged" if self.problems else "out of date" if self.changes else "sound"

    @property
    def ok(self) -> bool:
        return self.state == "sound"

    def __bool__(self) -> bool:
        return self.ok


def verify(
    folder: Where,
    source: Any = (),
    *,
    tokenizer: Tokenizer | Where | None = None,
    address: str | None = None,
    threads: int = 1,
    selection: Selection | None = None,
    observe: Observer = ignore,
) -> Verdict:
    """Checks an encoded or decoded folder's bytes and counts, and that its rows decode.

    It writes nothing. The other arguments are those of `encode`.

    Args:
        source: the datasets that were encoded, wherever they are now. It then also checks that
            each chunk has its row and is within tolerance. They are read as `encode` read them.
        tokenizer: by default the one that the folder holds.
    """
    location, given = Location.of(folder), None if tokenizer is None else loaded(tokenizer)[0]
    try:
        manifest = read_manifest(location)
        tokenizer = given or manifest.tokenizer()
        used = manifest.columns_in(tokenizer) if tokenizer else {}
    except StoreUnavailableError:
        raise
    except (FormatError, StorageError) as error:
        return Verdict([str(error)])

    source, problems, changes, measured = listed(source), _stray_files(manifest), [], []
    with open_executor(address_for(source, address), threads) as executor:
        planned: dict[str, Part] = {}
        if compared := bool(source):
            tokenizer = tokenizer or manifest.require_tokenizer()
            datasets = _datasets(manifest, tokenizer, source, selection, executor)
            plan = plan_parts(
                datasets, tokenizer, manifest.encoding_job() or {}, manifest, executor
            )
            planned = {part.draft.name: part for part in plan.parts if part.stored}
            for verb, counts in (("gained", plan.added), ("lost", plan.removed)):
                changes += [f"{name} has {verb} {_episodes(n)}" for name, n in (+counts).items()]
            if not changes and not len(plan.parts) == len(planned) == len(manifest.by_part()):
                changes.append("episodes have changed in length")
        checks = [(pieces, planned.get(pieces[0].name)) for pieces in manifest.by_part()]
        task = partial(_check, location, tokenizer, used)
        results = executor.map(task, checks, lambda check: str(location / check[0][0].name))
        for count, result in enumerate(results, 1):
            observe("checking parts", count, len(checks))
            measured.append(result)
    measured.sort(key=lambda result: result[0].name)
    parts = [part for part, _, _ in measured]
    return Verdict(
        problems + [problem for _, problem, _ in measured if problem],
        changes + [change for _, _, change in measured if change],
        len(manifest.parts),
        manifest.stored["rows"],
        tokenizer,
        largest_errors(tokenizer, used, parts) if tokenizer and compared else None,
    )


def _episodes(count: int) -> str:
    return f"{count:,} episode{'s' * (count != 1)}"


def _stray_files(manifest: Manifest) -> list[str]:
    """Returns what would make a reader of the folder, or a rerun, see other than the manifest."""
    folder = manifest.folder
    contents = survey(folder)
    problems = [contents.damage] if contents.damage else []
    if not contents.damage and JOB in contents.names and recorded_job(folder) is None:
        problems.append(f"{folder / JOB} is damaged")
    for name in sorted({*contents.foreign} - {part.name for part in manifest.parts}):
        message = f"{folder / name} is not in the manifest"
        if name.endswith(FILE_FORMATS):
            problems.append(f"{message}, and would be read as one of the parts")
        else:
            warnings.warn(message, MotionPieceWarning, stacklevel=3)
    return problems


def _datasets(
    manifest: Manifest,
    tokenizer: Tokenizer,
    given: Any,
    selection: Selection | None,
    executor: Executor,
) -> list[Dataset]:
    """Opens the datasets with the options, and under the names, that the job recorded."""
    job = manifest.encoding_job()
    if job is None:
        raise MotionPieceError(
            f"{manifest.folder} does not record how its datasets were read; verify the encoded "
            "folder that it was decoded from"
        )
    with documents.blaming(manifest.folder / MANIFEST):
        facts = {str(name): dict(job["dataset"][name]) for name in job["order"]}
    sources = sources_of(given)
    if len(sources) != len(facts):
        raise MotionPieceError(
            f"{manifest.folder} was encoded from {some(facts, 12)}; give {len(facts)} datasets, "
            f"not {len(sources)}"
        )
    with documents.blaming(manifest.folder / MANIFEST):
        sources = [_as_recorded(one, facts[name]) for name, one in _named(list(facts), sources)]
    datasets = open_for(tokenizer, sources, selection, executor, keep=job.get("--keep", ()))
    return [replace(dataset, name=name) for name, dataset in zip(facts, datasets, strict=True)]


def _as_recorded(source: Source, facts: Mapping[str, Any]) -> Source:
    """An episode that has gone bad since it was encoded is a change, and no reason to stop."""
    fields = ("column", "relative_to", "episode_column", "episodes", "robot")
    recorded = {name: facts.get(f"--{name.replace('_', '-')}") for name in fields}
    recorded["rate"] = facts.get("--source-fps")
    options: dict[str, Any] = {
        name: getattr(source, name) or value for name, value in recorded.items()
    }
    return replace(source, skip_bad=True, **options)


def _named(names: Sequence[str], sources: list[Source]) -> list[tuple[str, Source]]:
    """Finds each of the job's datasets among those given: by name or, if renamed, by order."""
    left, found = list(sources), {}
    for name in names:
        fitting = [n for n, one in enumerate(left) if f"/{_label(one)}".endswith(f"/{name}")]
        if len(fitting) == 1:
            found[name] = left.pop(fitting[0])
    return [(name, found.get(name) or left.pop(0)) for name in names]


def _label(source: Source) -> str:
    return str(list_dataset(source.place).label) if isinstance(source.place, Location) else ""


def _check(
    folder: Location,
    tokenizer: Tokenizer | None,
    columns: Mapping[str, list[int]],
    check: tuple[Stored, Part | None],
) -> tuple[Receipt, str | None, str | None]:
    """Returns the receipt with the measured errors, the part's damage, and its episodes' change."""
    pieces, part = check
    stored, file, change = pieces[0], folder / pieces[0].name, None
    try:
        if tokenizer is None:
            for piece in pieces:
                read_table(folder, piece)
            return stored, None, None
        used = columns[stored.dataset]
        limits = zip(stored.largest_errors, tokenizer.tolerance[used], strict=False)
        if stored.rows and sum(error <= most for error, most in limits) != len(used):
            raise FormatError(f"the manifest's errors for {file} are not within tolerance")
        batches = (
            (rows, chunks_in(tokenizer, used, folder / piece.name, rows))
            for piece in pieces
            for rows in in_batches(read_table(folder, piece), tokenizer.horizon * len(used))
        )
        errors: list[float] = []
        if part:
            errors, change = _compare(tokenizer, file, batches, part)
        for _ in batches:  # Whatever has not been compared must still decode.
            pass
    except FormatError as error:
        return replace(stored, largest_errors=[]), str(error), None
    return replace(stored, largest_errors=errors), None, change


def _compare(
    tokenizer: Tokenizer, file: Location, batches: Iterator[tuple[Any, Any]], part: Part
) -> tuple[list[float], str | None]:
    """Returns the largest errors, or how the episodes have changed.

    A difference is damage if the episodes are known to be those that were encoded.
    """
    stored, changed = part.stored[0], f"episodes of {file} have changed"
    if not stored.values:  # Before format 3, chunks went on across dropped frames.
        recipe = replace(part.segment.recipe, cut_at_gaps=False)
        part = replace(part, segment=replace(part.segment, recipe=recipe))
    draft, episodes = part.read()
    if stored.values not in ("", draft.values):
        return [], changed
    try:
        count = sum(piece.rows for piece in part.stored)
        if not len(episodes) and not count:
            return [], None
        if not len(episodes):
            raise _Differs("it has other rows")
        return _errors(tokenizer, Chunks(tokenizer, part.stride, episodes), count, batches), None
    except _Differs as difference:
        if stored.values or stored.files == draft.files:
            raise FormatError(f"{file} does not match {stored.dataset}: {difference}") from None
        return [], f"{changed}: {difference}"


class _Differs(Exception):
    """A part's rows are not those of its episodes."""


def _errors(
    tokenizer: Tokenizer, chunks: Chunks, count: int, batches: Iterator[tuple[Any, Any]]
) -> list[float]:
    keys, used = pa.table(chunks.columns(())), list(chunks.used)
    if len(keys) != count:
        raise _Differs("it has other rows")
    largest, tolerance, done = np.zeros(len(used)), tokenizer.tolerance[used], 0
    for rows, back in batches:
        own = slice(done, done + len(rows))
        for name in {*keys.schema.names} & {*rows.schema.names}:
            if not rows[name].equals(keys[name][own]):
                raise _Differs(f"it has other rows, by their {name}")
        if back.shape[-1] != len(used):
            raise _Differs("it has other columns")
        errors = tokenizer.error(chunks.actions(own), back, columns=used)
        if not (errors <= tolerance).all():
            chunk, frame, place = np.argwhere(~(errors <= tolerance))[0]
            raise _Differs(
                f"it is {errors[chunk, frame, place]:.4g} off in "
                f"{tokenizer.column_names[used[place]]}, whose tolerance is "
                f"{tolerance[place]:.4g}, at {chunks.locate(done + chunk, frame)}"
            )
        largest, done = np.fmax(largest, errors.max(axis=(0, 1))), own.stop
    return list(largest.tolist())
