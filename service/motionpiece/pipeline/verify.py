"""The verify job: is a folder as its manifest says, and within tolerance of its datasets?"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from motionpiece import documents
from motionpiece.datasets import Dataset, Segment, Selection
from motionpiece.datasets.for_jobs import Wheres
from motionpiece.datasets.listing import list_dataset
from motionpiece.datasets.places import sources_of
from motionpiece.documents import Document
from motionpiece.errors import FormatError, MotionPieceError, MotionPieceWarning, StorageError
from motionpiece.execution import Executor
from motionpiece.pipeline import inputs
from motionpiece.pipeline.contents import survey
from motionpiece.pipeline.decode import decoded
from motionpiece.pipeline.encode import WITH_SOURCE, largest_errors, plan_parts
from motionpiece.pipeline.parts import FILE_FORMATS, Receipt, read_table
from motionpiece.pipeline.records import JOB, MANIFEST, Manifest, read_manifest, recorded_job
from motionpiece.pipeline.rows import Rows
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Floats
from motionpiece.shell import some
from motionpiece.storage import Location, StoreUnavailableError
from motionpiece.tokenizer.tokenizer import Tokenizer, Where


@dataclass(frozen=True)
class Verdict:
    """The folder is sound if there are no `problems`."""

    problems: list[str]
    parts: int = 0
    chunks: int = 0
    tokenizer: Tokenizer | None = None  # None if the folder holds none and none was given
    largest_errors: list[float] | None = None  # by column, if measured against the datasets


@dataclass(frozen=True)
class _Check:
    """One part, with as much as is known of what it should hold."""

    part: Receipt
    used: Sequence[int] = ()
    source: tuple[Rows, Segment] | None = None


def verify_folder(
    folder: Where,
    executor: Executor,
    wheres: Wheres = (),
    *,
    tokenizer: Tokenizer | None = None,
    observe: Observer = ignore,
) -> Verdict:
    """Checks each part's bytes and counts, and that its rows decode. It writes nothing.

    With `wheres`, the datasets that were encoded, it also checks that each of their chunks has its
    row and is within tolerance. `tokenizer` is by default the one that the manifest holds.
    """
    location, wheres = Location.of(folder), list(wheres)
    try:
        manifest = read_manifest(location)
        tokenizer = tokenizer or manifest.tokenizer()
        robots = manifest.columns_in(tokenizer) if tokenizer else {}
    except StoreUnavailableError:
        raise
    except (FormatError, StorageError) as error:
        return Verdict([str(error)])

    problems = _stray_files(manifest)
    checks = [_Check(part, robots.get(part.dataset, ())) for part in manifest.parts]
    if wheres:
        if tokenizer is None:
            raise MotionPieceError(f"{location} does not hold its tokenizer; name it with -t")
        sources = _sources(manifest, tokenizer, wheres)
        if len(sources) == len(checks):
            checks = [replace(c, source=source) for c, source in zip(checks, sources, strict=True)]
        else:
            problems.append(f"the datasets make {len(sources)} parts, and it has {len(checks)}")

    measured, found = [], []
    task = partial(_check, location, tokenizer)
    results = executor.map(task, checks, lambda check: str(location / check.part.name))
    for count, (part, problem) in enumerate(results, 1):
        observe("checking parts", count, len(checks))
        measured.append(part)
        found += [problem] if problem else []
    compared = any(check.source for check in checks)
    return Verdict(
        problems + sorted(found),
        len(checks),
        manifest.stored["rows"],
        tokenizer,
        largest_errors(tokenizer, robots, measured) if tokenizer and compared else None,
    )


def _stray_files(manifest: Manifest) -> list[str]:
    """What would make a reader of the folder, or a rerun, see something else than the manifest."""
    folder = manifest.folder
    contents = survey(folder)
    problems = [contents.damage] if contents.damage else []
    if not contents.damage and JOB in contents.entries and recorded_job(folder) is None:
        problems.append(f"{folder / JOB} is damaged")
    listed = {part.name for part in manifest.parts}
    for name in (name for name in contents.foreign if name not in listed):
        message = f"{folder / name} is not in the manifest"
        if name.endswith(FILE_FORMATS):
            problems.append(f"{message}, and would be read as one of the parts")
        else:
            warnings.warn(message, MotionPieceWarning, stacklevel=3)
    return problems


def _sources(
    manifest: Manifest, tokenizer: Tokenizer, wheres: Wheres
) -> list[tuple[Rows, Segment]]:
    """What each part should hold, with the datasets read as the job read them."""
    job = manifest.encoding_job()
    if job is None:
        raise MotionPieceError(
            f"{manifest.folder} does not record how its datasets were read; verify the encoded "
            "folder that it was decoded from"
        )
    with documents.blaming(manifest.folder / MANIFEST):
        skip_bad, stride, part_rows = (
            bool(manifest.stored["skipped"]),
            job["--stride"],
            job["--part-rows"],
        )
        facts = {str(name): job["dataset"][name] for name in job["order"]}
        selections = {name: _selection(own, skip_bad) for name, own in facts.items()}
    datasets: list[Dataset] = []
    for name, where in _matched(list(facts), wheres, manifest.folder).items():
        (dataset,) = inputs.open_for(tokenizer, [where], selections[name])
        datasets.append(replace(dataset, name=name))
        now = dataset.identity()
        if any(now.get(key) != facts[name][key] for key in {"data", "values"} & facts[name].keys()):
            message = f"the files of {where} are not those that were encoded as {name}"
            warnings.warn(message, MotionPieceWarning, stacklevel=3)
    rows = {d.name: Rows.of(d, tokenizer, stride, WITH_SOURCE in job) for d in datasets}
    segments = plan_parts(datasets, tokenizer, stride, part_rows)
    return [(rows[segment.dataset], segment) for segment in segments]


def _selection(facts: Document, skip_bad: bool) -> Selection:
    """The inverse of `identify`."""
    return Selection(
        columns=tuple(facts["--column"]),
        state=tuple(facts["--relative-to"]),
        episode_column=facts["--episode-column"],
        episodes=facts["--episodes"],
        skip_bad=skip_bad,
        robots=(facts["--robot"],) if "--robot" in facts else (),
        source_fps=(repr(facts["--source-fps"]),) if "--source-fps" in facts else (),
    )


def _matched(names: Sequence[str], wheres: Wheres, folder: Location) -> dict[str, Location]:
    """Each of the job's datasets among those given: by name or, if it was renamed, by order."""
    given = [source.place for source in sources_of(wheres)]
    if len(given) != len(names):
        raise MotionPieceError(
            f"{folder} was encoded from {some(names, 12)}; give {len(names)} datasets, "
            f"not {len(given)}"
        )
    labels = {where: f"/{list_dataset(where).label}" for where in given}
    by_name = {}
    for name in names:
        fitting = [where for where in given if labels[where].endswith(f"/{name}")]
        if len(fitting) == 1:
            by_name[name] = fitting[0]
            given.remove(fitting[0])
    return {name: by_name.get(name) or given.pop(0) for name in names}


def _check(
    folder: Location, tokenizer: Tokenizer | None, check: _Check
) -> tuple[Receipt, str | None]:
    """The receipt with the errors that were measured, and what is wrong with the part."""
    part, file = check.part, folder / check.part.name
    try:
        table = read_table(folder, part)
        if tokenizer:
            back, tolerance = _chunks(tokenizer, check.used, file, table), tokenizer.tolerance
            if len(part.largest_errors) != len(check.used) or any(
                part.largest_errors > tolerance[list(check.used)]
            ):
                raise FormatError(f"the manifest's errors for {file} are not within tolerance")
            if check.source:
                errors, problem = _compare(tokenizer, file, table, back, *check.source)
                return replace(part, largest_errors=errors), problem
    except FormatError as error:
        return replace(part, largest_errors=[]), str(error)
    return part, None


def _chunks(tokenizer: Tokenizer, used: Sequence[int], file: Location, table: Any) -> Floats:
    if "action" not in table.column_names:
        return decoded(tokenizer, used, file, table)
    with documents.blaming(file):
        values: Floats = table["action"].combine_chunks().flatten().flatten().to_numpy()
        return values.reshape(len(table), tokenizer.horizon, len(used))


def _compare(
    tokenizer: Tokenizer, file: Location, table: Any, back: Floats, rows: Rows, segment: Segment
) -> tuple[list[float], str | None]:
    """The largest error by column, and the first chunk that is beyond its tolerance."""
    episodes, windowing = segment.read(), tokenizer.windowing(rows.stride)
    recording = episodes.recording(rows.used)
    for name, wanted in rows.keys(segment, episodes, *windowing.find(recording)).items():
        if name not in table.column_names or not np.array_equal(table[name], wanted):
            raise FormatError(f"{file} has other rows than {segment.dataset}: its {name} differs")
    if back.shape[-1] != len(rows.used):
        raise FormatError(f"{file} has other columns than {segment.dataset}")
    tolerance = tokenizer.tolerance[list(rows.used)]
    largest, problem, done = np.zeros(len(rows.used)), None, 0
    for first, valid, chunks in windowing.blocks(recording):
        errors = tokenizer.error(chunks, back[done : done + len(first)], columns=rows.used)
        largest, done = np.fmax(largest, errors.max(axis=(0, 1))), done + len(first)
        if problem is None and len(beyond := np.argwhere(~(errors <= tolerance))):
            chunk, frame, place = beyond[0]
            problem = (
                f"{file} is {errors[chunk, frame, place]:.4g} off in {segment.columns[place]}, "
                f"whose tolerance is {tolerance[place]:.4g}, at "
                f"{episodes.locate(first[chunk] + min(frame, valid[chunk] - 1))}"
            )
    return largest.tolist(), problem
