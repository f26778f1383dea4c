"""Which episodes each part of an encoded folder holds.

A part keeps its episodes for as long as they exist, so that a change to a dataset touches only the
parts that hold what changed. New episodes go into new parts. Workers have no say, so any cluster
can resume or update a folder.
"""

from __future__ import annotations

import hashlib
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece import documents
from motionpiece.datasets import Dataset, Episodes, Segment
from motionpiece.datasets.names import FRAME
from motionpiece.datasets.ray_source import LAYOUT
from motionpiece.documents import Document
from motionpiece.encoded import parts
from motionpiece.encoded.episodes import (
    FILE,
    OVERLAP,
    EpisodeRows,
    as_text,
    kept_schema,
    row_schema,
)
from motionpiece.encoded.parts import Receipt, Run
from motionpiece.encoded.records import WITH_ROBOT, WITH_SOURCE, Manifest
from motionpiece.errors import FormatError
from motionpiece.execution import Executor
from motionpiece.sources.scanned import stride_within
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer

MOST_FRAMES, _FEWEST_FRAMES, _WANTED_PARTS = 250_000, 20_000, 64
_MOST_VALUES = 2**25  # This bounds a part once it is decoded.
_Key = tuple[str, int, int]  # An episode's file, how often its id came before, and its id.
Stored = Sequence[Receipt]  # A part, or the pieces that `decode` made of it.


@dataclass(frozen=True)
class Part:
    """What a part is to hold."""

    draft: Receipt  # Its receipt, as far as that is known without reading the episodes.
    segment: Segment
    rows: EpisodeRows
    stride: int
    horizon: int
    salt: str  # Stands for the settings that the part's bytes depend on.
    stored: Stored = ()  # What the folder has under its name.
    is_tidy: bool = False  # Whether any stretch of its one episode can be read by itself.

    @property
    def values(self) -> int:
        """About how many its chunks have."""
        start, stop = self.draft.frames or (0, self.segment.frames)
        return (stop - start) * self.horizon * len(self.segment.columns) // self.stride

    def read(self) -> tuple[Receipt, Any]:
        """Returns the draft with what reading adds to it, and the table of episodes."""
        episodes, overlap = self._window() if self.draft.frames else (self.segment.read(), 0)
        table = self.rows.table(self.segment, episodes)
        table = table.append_column(OVERLAP, pa.repeat(overlap, len(table)))
        digest = hashlib.sha256(self.salt.encode())
        for name in sorted({*table.schema.names} - {FILE, LAYOUT}):
            for piece in _as_bytes(table[name]):
                digest.update(piece)
        draft = replace(self.draft, values=digest.hexdigest()[:32])
        if any(draft.frames[:1]):  # The first part of a long episode speaks for all of it.
            return draft, table
        is_cut = self.segment.recipe.frames == 1
        gaps = int(np.count_nonzero(np.diff(episodes.positions) == 0)) * is_cut
        return replace(draft, skipped=list(episodes.skipped), gaps=gaps), table

    def _window(self) -> tuple[Episodes, int]:
        """Returns the frames of the chunks that begin in the range, and how many lie past it."""
        (start, stop), segment = self.draft.frames, self.segment
        if self.is_tidy:
            rows, before = segment.episode_rows.copy(), start - start % self.stride
            rows["stop"] = np.minimum(rows["stop"], rows["start"] + stop + self.horizon - 1)
            rows["start"] += before
            lengths = tuple((rows["stop"] - rows["start"]).tolist())
            episodes = replace(segment, episode_rows=rows, episode_lengths=lengths).read()
            if segment.data_files[0].sort_column != FRAME:
                episodes = replace(episodes, frame_index=episodes.frame_index + before)
        else:
            episodes, before = segment.read(), 0
        starts = episodes.starts
        start, stop = (min(frame - before, int(starts[-1])) for frame in (start, stop))
        first, last = np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, stop)
        start -= (start - starts[first]) % -self.stride  # A chunk begins here.
        if first < last and start >= min(stop, starts[first + 1]):
            first, start = first + 1, starts[first + 1]
        bounds = np.clip(starts[first : last + 1], start, stop + self.horizon - 1)
        names, ids = episodes.episode_names[first:last], episodes.episode_index[first:last]
        window = replace(episodes, starts=bounds, episode_index=ids, episode_names=names)
        return window, max(0, int(bounds[-1]) - stop)


def _as_bytes(column: Any) -> Iterator[Any]:
    """Yields a column's values in a form that no release of Arrow, and no slicing, changes."""
    if column.null_count:
        yield column.is_valid().to_numpy()
        column = column.drop_null()
    if pa.types.is_list(column.type):
        values, starts = parts.flat(column)
        yield starts
        yield from _as_bytes(values)
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        yield column.to_numpy()
    elif pa.types.is_string(column.type):
        texts = column.combine_chunks().dictionary_encode()
        yield from (texts.indices.to_numpy(), ascii(texts.dictionary.to_pylist()).encode())
    else:
        yield ascii(column.to_pylist()).encode()


@dataclass
class Plan:
    schema: Any
    parts: list[Part] = field(default_factory=list)
    # By dataset, the episodes that are new, those of the folder that still exist, and the rest.
    added: Counter[str] = field(default_factory=Counter)
    staying: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)


def plan_parts(
    datasets: Sequence[Dataset],
    tokenizer: Tokenizer,
    job: Document,
    previous: Manifest | None,
    executor: Executor,
) -> Plan:
    """Plans the folder that the encode `job` makes of these datasets, given what it holds now."""
    flags = {"robot": WITH_ROBOT in job, "source": WITH_SOURCE in job}
    plan = Plan(row_schema(kept_schema(datasets), at_rate=tokenizer.fps is not None, **flags))
    widest = max(len(dataset.columns) for dataset in datasets)
    # A frame starts at most one chunk.
    fitting = job["--stride"] * _MOST_VALUES // (tokenizer.horizon * widest)
    most = job["--part-rows"] or min(MOST_FRAMES, fitting)
    stored = previous.by_part() if previous else []
    numbers = itertools.count(max((parts.part_number(s[0].name) + 1 for s in stored), default=0))
    names = (parts.part_name(number, job["--format"]) for number in numbers)

    planners = {d.name: _Planner(d, tokenizer, job, plan.schema, most, names) for d in datasets}
    if previous:
        unlisted = [pieces for pieces in stored if not pieces[0].episodes]
        contents = dict(executor.map(partial(_count_rows, previous.folder), unlisted, _label))
        before = previous.encoding_job() or job
        for name, planner in planners.items():
            own = [pieces for pieces in stored if pieces[0].dataset == name]
            plan.parts += planner.keep(own, contents, before)
            plan.removed[name] = planner.removed

    frames = sum(int(planner.frames[planner.is_new].sum()) for planner in planners.values())
    usual = job["--part-rows"] or part_frames(frames, most)
    for name, planner in planners.items():
        new = np.flatnonzero(planner.is_new)
        plan.added[name], plan.staying[name] = len(new), len(planner.is_new) - len(new)
        plan.parts += planner.cut(new, usual, most)
    plan.parts.sort(key=lambda part: parts.part_number(part.draft.name))
    return plan


def part_frames(total: int, most: int) -> int:
    """Returns a size of part that gives many workers something to do, and each enough."""
    return min(most, max(_FEWEST_FRAMES, total // _WANTED_PARTS + 1))


class _Planner:
    """Plans the parts of one dataset."""

    def __init__(
        self,
        dataset: Dataset,
        tokenizer: Tokenizer,
        job: Document,
        schema: Any,
        most: int,
        names: Iterator[str],
    ) -> None:
        self._dataset, self._job, self._most, self._names = dataset, job, most, names
        self._rows, self._horizon = (
            EpisodeRows.of(dataset, schema, tokenizer.fps),
            tokenizer.horizon,
        )
        self._stride = stride_within(
            self._rows.layout["chunk_frames"], job["--stride"], self._horizon
        )
        self._salt = str(
            [job["tokenizer"], self._stride, dataset.columns, schema.names, schema.types]
        )
        self._files = [dataset.listing.relative(file.location) for file in dataset.data_files]
        self._keys = self._keys_of(job)
        stored = dataset.index.lengths * dataset.recipe.frames
        self.frames = np.maximum(stored, dataset.recipe.resampled(stored))
        self.is_new, self.removed = np.ones(len(stored), bool), 0
        # Parts of an earlier format that are known to be up to date.
        self._trusted: set[str] = set()

    def keep(
        self, stored: Sequence[Stored], contents: dict[str, Counter[Any]], before: Document
    ) -> Iterator[Part]:
        """Yields the stored parts that still have episodes, each with those."""
        keys = self._keys if (WITH_SOURCE in before) == (WITH_SOURCE in self._job) else None
        keys = keys or self._keys_of(before)
        if any(not pieces[0].episodes for pieces in stored):
            stored = self._with_episodes(stored, contents, keys, before)
        position = {key: place for place, key in enumerate(keys)}
        groups = defaultdict(list)  # The parts of one long episode belong together.
        for pieces in stored:
            groups[tuple(pieces[0].episodes)].append(pieces)
        for runs, group in groups.items():
            listed = sum(max(0, last - first + 1) for _, _, first, last in runs)
            found = (position.pop(key, None) for key in _keys_in(runs, len(keys)))
            places = np.array(sorted(place for place in found if place is not None), np.int64)
            self.removed += listed - len(places)
            self.is_new[places] = False
            # Before format 3 a long episode was one part, and it may stay one.
            rows = sum(piece.rows for piece in group[0]) if not group[0][0].frames else 0
            most = max(self._most, rows * self._stride if len(places) == 1 else 0)
            group.sort(key=lambda pieces: pieces[0].frames)
            yield from self.cut(places, most, most, group)

    def cut(self, places: Any, usual: int, most: int, stored: Sequence[Stored] = ()) -> list[Part]:
        """Cuts episodes into parts of `usual` frames. One of over `most` becomes several parts."""
        ends, first = np.cumsum(self.frames[places]), 0
        planned: list[Part] = []
        while first < len(places):
            room = ends[first] - self.frames[places[first]] + usual
            stop = max(first + 1, int(np.searchsorted(ends, room, side="right")))
            own, first = places[first:stop], stop
            segment, runs = self._dataset.segment(own), _runs(self._keys[n] for n in own.tolist())
            length, files = int(segment.lengths.sum()), self._describe(segment)
            windows = [(start, start + most) for start in range(0, length, most)]
            is_tidy = length > most and self._is_tidy(segment)
            for frames in windows if length > most else [()]:
                was = stored[len(planned)] if len(planned) < len(stored) else ()
                draft = Receipt(
                    was[0].name if was else next(self._names),
                    segment.dataset,
                    episodes=runs,
                    frames=frames,
                    files=documents.digest({"": [self._salt, runs, frames, files]})[:32],
                )
                same = draft.name in self._trusted and (was[0].episodes, frames) == (runs, ())
                if same and not self._may_have_gaps(segment):
                    was = [replace(piece, files=draft.files) for piece in was]
                settings = self._stride, self._horizon, self._salt
                planned.append(Part(draft, segment, self._rows, *settings, was, is_tidy))
        return planned

    def _may_have_gaps(self, segment: Segment) -> bool:
        """Before format 3, chunks went on across dropped frames, so such parts are compared."""
        return len(segment.episode_rows) > len(segment.episode_ids) or any(
            file.clock or file.location in self._files_that_skip for file in segment.data_files
        )

    @cached_property
    def _files_that_skip(self) -> set[Location]:
        return {
            scan.location
            for scan in self._dataset.scans
            for own in [scan.stretches]
            if scan.order_column == FRAME
            and (own["last"] - own["first"] + 1 != own["stop"] - own["start"]).any()
        }

    def _is_tidy(self, segment: Segment) -> bool:
        """Whether its frames are stored in order, and what is read of one depends on no other."""
        recipe, (file, *others), rows = segment.recipe, segment.data_files, segment.episode_rows[0]
        if others or file.clock or recipe.skip_bad or recipe.resampling or recipe.frames > 1:
            return False
        found = next(one.stretches for one in self._dataset.scans if one.location == file.location)
        found = found[(found["start"] == rows["start"]) & (found["stop"] == rows["stop"])]
        unbroken = found["last"] - found["first"] + 1 == rows["stop"] - rows["start"]
        return len(found) == 1 and (file.sort_column != FRAME or bool(unbroken.all()))

    def _describe(self, segment: Segment) -> list[Any]:
        """Returns all that decides what the segment reads, but not where the dataset is."""
        recipe, relative = segment.recipe, self._dataset.listing.relative
        resampling = recipe.resampling and (
            recipe.resampling.step,
            *sorted(recipe.resampling.discrete),
        )
        files = [
            (relative(file.location), file.version.signature, file.version.digest)
            for file in segment.data_files
        ]
        return [
            str([recipe.actions, recipe.state, resampling]),
            files,
            segment.episode_rows.tolist(),
        ]

    def _keys_of(self, job: Document) -> list[_Key]:
        """An id that is stored and unique names its episode, whichever file that moves to."""
        index, files = self._dataset.index, [""] * self._dataset.episode_count
        if WITH_SOURCE in job:
            first_rows = np.searchsorted(index.episode_rows["episode"], np.arange(len(files)))
            files = as_text(self._files).take(index.episode_rows["file"][first_rows]).to_pylist()
        uses: dict[tuple[str, int], Iterator[int]] = defaultdict(itertools.count)
        return [(f, next(uses[f, n]), n) for f, n in zip(files, index.ids.tolist(), strict=True)]

    def _with_episodes(
        self,
        stored: Sequence[Stored],
        contents: dict[str, Counter[Any]],
        keys: list[_Key],
        before: Document,
    ) -> list[Stored]:
        """Works out from their rows which episodes the parts of an earlier format hold."""
        dataset, by_id = self._dataset, defaultdict(list)
        waiting: dict[tuple[str, int], deque[int]] = defaultdict(deque)
        for place, (file, _, number) in enumerate(keys):
            waiting[file, number].append(place)
            by_id[number].append(place)
        taken: set[int] = set()
        listed: list[Stored] = []
        for pieces in stored:
            places, gone, unexplained = [], [], pieces[0].name not in contents
            for (file, number), rows in contents.get(pieces[0].name, {}).items():
                gone += [] if (file, number) in waiting else [(file, 0, number)]
                while rows > 0 and waiting.get((file, number)):
                    places.append(waiting[file, number].popleft())
                    frames = dataset.recipe.lengths([dataset.index.lengths[places[-1]]])
                    rows -= int((-(-frames // self._stride)).sum())
                unexplained |= rows != 0
            self._trusted |= set() if unexplained else {pieces[0].name}
            taken.update(places)
            for skipped in pieces[0].skipped:
                for place in [n for n in by_id[skipped.episode or 0] if n not in taken][:1]:
                    places.append(place)
                    taken.add(place)
            runs = _runs([*(keys[place] for place in sorted(places)), *gone])
            listed.append([replace(piece, episodes=piece.episodes or runs) for piece in pieces])

        # They record one hash of all files, which still holds if files were only added.
        used = np.isin(dataset.index.episode_rows["episode"], list(taken))
        files = [dataset.data_files[n] for n in np.unique(dataset.index.episode_rows["file"][used])]
        facts = before["dataset"].get(dataset.name, {})
        if (WITH_SOURCE in before) != (WITH_SOURCE in self._job) or not any(
            all(facts.get(key) == now.get(key) for key in ("data", "values"))
            for now in (dataset.identity(), replace(dataset, data_files=tuple(files)).identity())
        ):
            self._trusted.clear()
        return listed


def _runs(keys: Iterable[_Key]) -> list[Run]:
    runs: list[Run] = []
    for file, use, number in keys:
        if runs and runs[-1][:2] == (file, use) and runs[-1][3] == number - 1:
            runs[-1] = (file, use, runs[-1][2], number)
        else:
            runs.append((file, use, number, number))
    return runs


def _keys_in(runs: Iterable[Run], most: int) -> Iterator[_Key]:
    """No sound run is longer than a part, so a damaged one is not counted through to its end."""
    for file, use, first, last in runs:
        yield from ((file, use, n) for n in range(first, min(last, first + most + 10**6) + 1))


def _count_rows(folder: Location, pieces: Stored) -> tuple[str, Counter[Any]]:
    """Counts a part's rows by file and episode id. A damaged part has none."""
    rows = Counter[Any]()
    with suppress(FormatError, KeyError):
        for table in (parts.read_table(folder, piece) for piece in pieces):
            has_files = "source_file" in table.schema.names
            files = table["source_file"].to_pylist() if has_files else itertools.repeat("")
            rows.update(zip(files, table["episode_index"].to_numpy().tolist(), strict=False))
    return pieces[0].name, rows


def _label(pieces: Stored) -> str:
    return pieces[0].name
