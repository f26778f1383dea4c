"""The encode job: datasets in, a folder with one row of tokens for each chunk out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from motionpiece import documents
from motionpiece.cells.arguments import whole
from motionpiece.datasets import Dataset, Selection, Skipped
from motionpiece.documents import Document
from motionpiece.encoded import records
from motionpiece.encoded.episodes import names_to_keep
from motionpiece.encoded.folder import Folder, PartWriter, open_folder
from motionpiece.encoded.inputs import open_for
from motionpiece.encoded.parts import Receipt, checked_format, flat, read_table, serialized
from motionpiece.encoded.planning import Part, Plan, plan_parts
from motionpiece.encoded.records import WITH_ROBOT, WITH_SOURCE
from motionpiece.encoded.stage import Encoder
from motionpiece.errors import FormatError, StorageError
from motionpiece.execution import Executor, Pipeline, open_executor
from motionpiece.execution.executor import MOST_CPUS_ASKED_FOR
from motionpiece.execution.metrics import record_chunks
from motionpiece.outputs import Guard
from motionpiece.progress import Observer, ignore
from motionpiece.sources.robots import columns_of
from motionpiece.sources.scanned import files_of
from motionpiece.sources.source import address_for, is_path, listed, texts
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

MAX_PART_ROWS = 500_000
SCAN, _SCAN_FORMAT = "_scan.json", "motionpiece_scan"
_PARTS_TO_COMPARE = 3
_VALUES_FOR_A_CPU = 3_000_000_000  # Less than about half a minute does not pay for starting a node.


@dataclass(frozen=True)
class FolderResult:
    """What an encode or a decode wrote.

    Attributes:
        reused: how many of the parts were already there.
        largest_errors: by column of the tokenizer, as measured while encoding.
    """

    tokenizer: Tokenizer
    parts: list[Receipt]
    reused: int
    largest_errors: list[float]
    skipped: list[Skipped]

    @property
    def chunks(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def gaps(self) -> int:
        """The places where frames were dropped within an episode. No chunk crosses one."""
        return sum(part.gaps for part in self.parts)

    @property
    def tokens_per_chunk(self) -> float:
        return sum(part.tokens for part in self.parts) / max(1, self.chunks)


def encode(
    source: Any,
    tokenizer: Tokenizer | Where,
    output: Where,
    *,
    stride: int = 1,
    keep: str | Iterable[str] = (),
    file_format: str = "parquet",
    part_rows: int | None = None,
    overwrite: bool = False,
    address: str | None = None,
    threads: int = 1,
    selection: Selection | None = None,
    observe: Observer = ignore,
) -> FolderResult:
    """Writes a folder with a row of tokens for every `stride`-th frame, or brings it up to date.

    Args:
        source: a `Source`, or any place that one takes, or a list of them.
        tokenizer: a tokenizer or its file.
        keep: stored columns to carry along. A row gets their value on its chunk's first frame.
        file_format: "parquet" or "arrow".
        part_rows: the most rows in a file.
        overwrite: encode everything again, and replace the folder even if another job wrote it.
        address: the Ray cluster to run on, or "local" to start one. By default the work is done
            by `threads` threads of this process, unless RAY_ADDRESS is set.
        selection: what to read of all datasets, as the command's flags say it.
        observe: hears the stage of the job, how much of it is done, and the total.
    """
    source, keep = listed(source), names_to_keep(texts(keep))
    settings = {
        "--stride": whole("stride", stride, 1),
        "--format": checked_format(file_format),
        "--part-rows": None
        if part_rows is None
        else whole("part_rows", part_rows, 1, MAX_PART_ROWS),
        **({"--keep": list(keep)} if keep else {}),
    }
    tokenizer, file = loaded(tokenizer)
    target = Guard(datasets=source, files=[file]).folder(output)
    with open_executor(address_for(source, address), threads) as executor:
        observe("finding episodes", 0, 0)
        known = {} if overwrite else _read_scans(target)
        datasets = open_for(tokenizer, source, selection, executor, keep=keep, known=known)
        used = {dataset.name: columns_of(tokenizer, dataset) for dataset in datasets}
        job = {
            "command": "encode",
            "tokenizer": tokenizer.fingerprint,
            "dataset": {
                d.name: {**d.identity(), "tokenizer_columns": used[d.name]} for d in datasets
            },
            "order": list(used),
            # Arrays and Ray datasets have no place by which to know them again.
            "inputs": {d.name: d.location if is_path(d.source.place) else "" for d in datasets},
            **settings,
            **_optional_columns(datasets, None if overwrite else records.recorded_job(target)),
        }
        with open_folder(target, job, overwrite, observe) as folder:
            plan = plan_parts(datasets, tokenizer, job, folder.previous, executor)
            parts, reused = _write(folder, plan, Encoder(tokenizer, stride), executor, observe)
            skipped = [item for dataset in datasets for item in dataset.skipped]
            skipped += [item for part in parts for item in part.skipped]
            if folder.commit(tokenizer, parts, {"skipped": list(map(vars, skipped))}):
                scans = {dataset.name: dataset.scan_record() for dataset in datasets}
                if scans != known:
                    content = {"format": _SCAN_FORMAT, "format_version": 1, "datasets": scans}
                    folder.write(SCAN, documents.to_bytes(content))
    return FolderResult(tokenizer, parts, reused, largest_errors(tokenizer, used, parts), skipped)


def loaded(tokenizer: Tokenizer | Where) -> tuple[Tokenizer, Where | None]:
    """Returns the tokenizer, and its file if it was given as one."""
    if isinstance(tokenizer, Tokenizer):
        return tokenizer, None
    return Tokenizer.load(tokenizer), tokenizer


def largest_errors(
    tokenizer: Tokenizer, used: Mapping[str, Sequence[int]], parts: Sequence[Receipt]
) -> list[float]:
    """Returns the largest error over all parts, for each column of the tokenizer."""
    errors = [0.0] * tokenizer.action_dim
    for part in parts:
        for column, error in zip(used.get(part.dataset, ()), part.largest_errors, strict=False):
            errors[column] = max(errors[column], error)
    return errors


def _read_scans(folder: Location) -> Document:
    """The last scan's findings only save work, so they may be missing or damaged."""
    with suppress(FormatError, StorageError):
        data = (folder / SCAN).read_bytes()
        with documents.parsing(data, folder, _SCAN_FORMAT, (1,)) as stored:
            return dict(stored["datasets"])
    return {}


def _optional_columns(datasets: Sequence[Dataset], before: Document | None) -> Document:
    """All parts have the same columns, so an update changes them only where it must."""
    before = before or {}
    had_robots = any("--robot" in facts for facts in before.get("dataset", {}).values())
    wanted = {
        WITH_SOURCE: WITH_SOURCE in before or not all(d.ids_are_stored for d in datasets),
        WITH_ROBOT: WITH_ROBOT in before if had_robots else any(d.robot for d in datasets),
    }
    return {name: True for name, is_wanted in wanted.items() if is_wanted}


def _write(
    folder: Folder, plan: Plan, encoder: Encoder, executor: Executor, observe: Observer
) -> tuple[list[Receipt], int]:
    """Returns the receipts of all parts, and how many did not have to be written."""
    planned = {part.draft.name: part for part in plan.parts}
    stored = {name: part.stored[0] for name, part in planned.items() if part.stored}
    done = folder.reusable(planned, stored, partial(_up_to_date, encoder), executor, observe)
    for name in folder.doubts:
        _require_related(name, folder, plan, encoder, executor)
    waiting = [part for name, part in planned.items() if name not in done]
    values = sum(part.values for part in waiting)
    executor.grow(min(1 + values // _VALUES_FOR_A_CPU, len(waiting), MOST_CPUS_ASKED_FOR))
    writer, reused = folder.begin(done, bool(waiting)), len(done)
    pipeline = Pipeline(
        Part.read,
        partial(_encode_part, encoder),
        partial(_write_part, writer, plan.schema),
        lambda part: files_of([part.segment]),
    )
    observe("writing parts", reused, len(planned))
    for receipt in executor.run(pipeline, waiting):
        done[receipt.name] = receipt
        observe("writing parts", len(done), len(planned))
    return [done[name] for name in planned], reused


def _encode_part(encoder: Encoder, draft: Receipt, episodes: Any) -> tuple[Receipt, Any]:
    """Passes a part's episodes through the stage, and notes what its rows come to."""
    if not len(episodes):
        return draft, episodes
    rows, errors = encoder.encode(episodes)
    lengths = np.diff(flat(rows["tokens"])[1])
    return replace(
        draft,
        rows=len(rows),
        tokens=int(lengths.sum()),
        longest=int(lengths.max(initial=0)),
        largest_errors=errors.tolist(),
    ), rows


def _write_part(writer: PartWriter, schema: Any, draft: Receipt, rows: Any) -> Receipt:
    receipt = writer.write(draft, serialized(draft.name.split(".")[1], schema, [rows]))
    record_chunks(len(rows))
    return receipt


def _up_to_date(encoder: Encoder, part: Part, folder: Location, found: Receipt) -> Receipt | None:
    """Returns a stored part's receipt, brought up to date, unless it has to be written again."""
    if found.files == part.draft.files and (part.segment.recipe.skip_bad or not found.skipped):
        return found
    if found.values and found.episodes != part.draft.episodes:
        return None
    draft, episodes = part.read()
    if found.values:
        same = found.values == draft.values
    else:  # An earlier format does not record them, so only the rows can tell.
        stored, schema = read_table(folder, found), part.rows.schema
        rows = encoder.encode(episodes)[0].select(schema.names) if len(episodes) else None
        same = stored.equals(schema.empty_table() if rows is None else rows)
    fields = ("episodes", "frames", "files", "values", "skipped", "gaps")
    return replace(found, **{name: getattr(draft, name) for name in fields}) if same else None


def _require_related(
    name: str, folder: Folder, plan: Plan, encoder: Encoder, executor: Executor
) -> None:
    """Refuses a dataset that has only its name in common with the one that the folder holds."""
    if plan.removed[name] > plan.staying[name]:
        total = plan.removed[name] + plan.staying[name]
        raise folder.refusal(f"{name} now lacks {plan.removed[name]:,} of its {total:,} episodes")
    parts = [part for part in plan.parts if part.stored and part.draft.dataset == name]
    if not any(part.draft.name in folder.kept for part in parts):
        task = partial(_shares_an_episode, encoder, folder.location)
        if not any(list(executor.map(task, parts[:_PARTS_TO_COMPARE], lambda _: name))):
            raise folder.refusal(f"its episodes are not those of {parts[0].rows.listing.location}")


def _shares_an_episode(encoder: Encoder, folder: Location, part: Part) -> bool:
    def episodes_in(rows: Any) -> set[bytes]:
        tokens, starts = flat(rows["tokens"])
        changes = np.flatnonzero(np.diff(rows["episode_index"].to_numpy())) + 1
        return {own.tobytes() for own in np.split(tokens.to_numpy(), starts[changes])}

    with suppress(FormatError):
        stored, episodes = read_table(folder, part.stored[0]), part.read()[1]
        if len(stored) and len(episodes):
            return bool(episodes_in(stored) & episodes_in(encoder.encode(episodes)[0]))
    return False
