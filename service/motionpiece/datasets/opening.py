"""The driver's steps in opening one dataset, between the rounds that workers run."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece.datasets import arrays, choosing, columns, file_notes
from motionpiece.datasets.choosing import ColumnRequest
from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.file_index import EACH_FILE, Scan, scan_file
from motionpiece.datasets.grouping import EpisodeIndex, index_episodes
from motionpiece.datasets.lerobot import audit
from motionpiece.datasets.lerobot.metadata import Metadata, read_first_version, read_metadata
from motionpiece.datasets.listing import Listing
from motionpiece.datasets.memory import TableSet
from motionpiece.datasets.names import (
    EPISODE,
    FRAME,
    RECORDED_FRAME,
    RECORDED_TIME,
    TIMESTAMP,
    numbers_of,
)
from motionpiece.datasets.readers.protocol import BadFileError, Notes
from motionpiece.datasets.scan_records import unchanged_scans
from motionpiece.datasets.segments import SKIP_ADVICE, DataFile, Recipe, Skipped
from motionpiece.datasets.states import matched_state
from motionpiece.datasets.tables import TableFile, Version
from motionpiece.errors import DatasetError
from motionpiece.shell import some
from motionpiece.sources.rotations import StatedRotation
from motionpiece.sources.source import Source
from motionpiece.storage import Location

_NAMED_FOR_AN_EPISODE = re.compile(r"(?i)(ep|episode|demo|traj|trajectory|rollout|trial)[ _-]?\d+")
_SLOWEST, _FASTEST = 1.5, 1024  # In Hz. Beyond these, timestamps are not in seconds.


class Opening:
    """Call `files_to_index`, `arrange`, `files_to_hash` and `dataset`, in that order."""

    def __init__(
        self, source: Source, listing: Listing, name: str, keep: tuple[str, ...], record: Any
    ) -> None:
        self.source, self.listing, self.name, self.keep = source, listing, name, keep
        self.where = str(listing.location)
        self.ranges = source.episode_ranges()
        if isinstance(source.place, TableSet):
            self.metadata = source.place.metadata()
        else:
            read = read_metadata if listing.is_lerobot else read_first_version
            self.metadata = read(listing.base)
        if self.metadata.lost and not source.skip_bad:
            raise DatasetError(
                f"{self.where}: {self.metadata.lost[0]}; it tells what the columns are, so mend "
                "it, or pass --skip-bad to read them without it"
            )
        self.warnings = list(listing.warnings)
        self.skipped: list[Skipped] = []
        self._found: dict[Location, Scan | BadFileError] = dict(
            unchanged_scans(record, listing, source)
        )

    def files_to_index(self) -> list[tuple[Location, Callable[[], Scan | BadFileError]]]:
        texts = self.source.column, self.source.relative_to
        choose = partial(_columns_to_read, *texts, Metadata(slices=self.metadata.slices))
        return [
            (file, partial(scan_file, file, self.source.episode_column, choose))
            for file in self.listing.files
            if file not in self._found
        ]

    def arrange(self, indexed: Sequence[Scan | BadFileError]) -> None:
        """Chooses the columns and finds the episodes, given what `files_to_index` came to."""
        fresh = [file for file in self.listing.files if file not in self._found]
        self._found.update(zip(fresh, indexed, strict=True))
        results = [self._found[file] for file in self.listing.files]
        found = [scan for scan in results if isinstance(scan, Scan)]
        if not found:
            others = f" (and no other of the {len(results)} files can be read)"
            raise DatasetError(f"{results[0]}{others if len(results) > 1 else ''}")
        types, actions, state = self._requests(found)
        holders = [scan for scan in found if actions[0].column in scan.types and scan.rows]
        if linked := file_notes.linked_files(holders):
            told = some(map(self.listing.relative, sorted(linked, key=str)))
            self.warnings.append(f"files that others link to are read only through those: {told}")
            results = [
                one
                for one in results
                if isinstance(one, BadFileError) or one.location not in linked
            ]
        if self.source.episode_column is None and _are_episodes(holders):
            results = [one.as_one_episode() if isinstance(one, Scan) else one for one in results]
        elif any(scan.has_episodes for scan in found):
            results = list(map(self._needing_episodes, results))
        else:
            self._require_chunks(found, actions[0], types)
        scans, self._after_gap = self._usable(results, actions, state)
        self.recipe = recipe = self._recipe(actions, state, scans)
        if recipe.frames > 1:
            scans = [scan if scan.episode_column else scan.row_by_row() for scan in scans]
        self._scans = scans
        self.names, self.named, about_names = columns.name_columns(
            recipe.actions, self.metadata, self.where
        )
        self.unused = columns.unused_columns(recipe.actions, types)
        self.index = self._index(scans, self._after_gap)
        self.warnings += [*self._said_of_files(), *self.index.warnings]
        self.disagreements = [*self.metadata.warnings, *about_names, *self._audit()]

    def files_to_hash(self) -> list[tuple[Location, Callable[[], Version]]]:
        """Returns those whose signature does not cover the columns that will be read."""
        self._unhashed = [
            scan
            for scan in self._scans
            if not scan.hashed_whole
            and scan.version.columns != _data_file(scan).columns(self.recipe)
        ]
        return [
            (scan.location, partial(_hashed, file, file.columns(self.recipe)))
            for scan in self._unhashed
            for file in [_data_file(scan)]
        ]

    def dataset(self, hashed: Sequence[Version]) -> Dataset:
        """Returns the dataset, given what `files_to_hash` came to."""
        versions = dict(zip((scan.location for scan in self._unhashed), hashed, strict=True))

        def hashed_scan(scan: Scan) -> Scan:
            version = versions.get(scan.location)
            return replace(scan, version=version) if version else scan

        source, index, recipe = self.source, self.index, self.recipe
        fps, fps_source = (source.rate, "--source-fps") if source.rate else self._rate()
        whole = index_episodes(self._scans, self._after_gap, None) if source.episodes else index
        places = [(one.column, n) for one in recipe.actions for n in range(one.start, one.stop)]
        as_found = (self._found[file] for file in self.listing.files)
        dataset = Dataset(
            name=self.name,
            location=self.where,
            layout=self._layout(),
            fps=fps,
            columns=self.names,
            named=self.named,
            episode_count=len(index.ids),
            frame_count=int(index.lengths.sum()) * recipe.frames,
            warnings=(*self.warnings, *self.disagreements),
            disagreements=tuple(self.disagreements),
            skipped=tuple(self.skipped),
            source=replace(source, robot=None),
            estimated_fps=self._rate_of_timestamps(),
            fps_source=fps_source,
            unused_columns=self.unused,
            stated_deltas=tuple(self.metadata.is_delta(*place) for place in places),
            stated_rotations=tuple(self._stated_rotations(places)),
            ids_are_stored=whole.ids_are_stored and recipe.frames == 1,
            kept_types=dict(recipe.kept),
            listing=self.listing,
            data_files=tuple(_data_file(hashed_scan(scan)) for scan in self._scans),
            index=index,
            recipe=recipe,
            scans=tuple(hashed_scan(scan) for scan in as_found if isinstance(scan, Scan)),
        )
        return dataset.as_robot(source.robot) if source.robot else dataset

    def _stated_rotations(self, places: list[tuple[str, int]]) -> Iterator[StatedRotation]:
        for (column, start, stop), kind in self.metadata.rotation_types.items():
            own = [(column, place) for place in range(start, min(stop, start + 10))]
            if own and set(own) <= set(places):
                yield StatedRotation(kind, tuple(map(places.index, own)))

    def _layout(self) -> str:
        if self.listing.is_lerobot:
            version = str(self.metadata.info.get("codebase_version") or "").strip()
            return f"LeRobot {version}".strip() + (", GR00T" if self.metadata.slices else "")
        if self.listing.is_saved_by_datasets:
            return "Hugging Face datasets"
        return " and ".join(sorted({scan.format_name for scan in self._scans}))

    def _rate(self) -> tuple[float | None, str | None]:
        """Returns the stated frames per second, and where that is stated."""
        if self.metadata.fps is not None:
            return self.metadata.fps, self.metadata.info_file
        rates = self._rates_of_files()
        return (rates[0], self._scans[0].location.name) if len(rates) == 1 else (None, None)

    def _rate_of_timestamps(self) -> float | None:
        intervals = [scan.interval for scan in self._scans if scan.interval]
        rate = 1 / float(np.median(intervals)) if intervals else 0
        return float(f"{rate:.4g}") if _SLOWEST <= rate <= _FASTEST else None

    def _needing_episodes(self, found: Scan | BadFileError) -> Scan | BadFileError:
        if isinstance(found, BadFileError) or found.has_episodes:
            return found
        missing = f"there is no episode column {self.source.episode_column or EPISODE!r}"
        return replace(found, problem=found.problem or missing)

    def _kept(self, scans: Sequence[Scan]) -> Iterator[tuple[str, Any]]:
        for name in dict.fromkeys(self.keep):
            if lacking := [scan for scan in scans if name not in scan.types]:
                raise DatasetError(
                    f"{lacking[0].location} has no column {name!r} to keep; choose from: "
                    f"{some(lacking[0].types, 30)}"
                )
            kinds = dict.fromkeys(scan.types[name] for scan in scans)
            schemas = [pa.schema({name: kind}) for kind in kinds]
            try:
                yield name, pa.unify_schemas(schemas, promote_options="permissive").types[0]
            except pa.ArrowException:
                raise DatasetError(
                    f"{self.where}: the files differ in the type of {name!r}: {some(kinds)}"
                ) from None

    def _requests(
        self, scans: list[Scan]
    ) -> tuple[dict[str, Any], list[ColumnRequest], list[ColumnRequest]]:
        """All stored columns with their types, those to read for the action, and the state's."""
        # Only files with episodes count, so a stray file cannot change the default action.
        types: dict[str, Any] = {}
        for scan in [scan for scan in scans if scan.has_episodes] or scans:
            types.update(scan.types)
        texts = self.source.column
        if not texts:
            votes = Counter[tuple[str, ...]]()
            for scan in scans:
                usual = [n for n in scan.notes.usual_action if n != scan.episode_column]
                votes[tuple(usual)] += scan.rows
            texts, notes = choosing.default_columns(types, votes.most_common(1)[0][0], self.where)
            self.warnings += notes
        actions, state = (
            [
                request
                for text in group
                for request in choosing.parse_requests(text, types, self.metadata, self.where)
            ]
            for group in (texts, self.source.relative_to)
        )
        return types, actions, state

    def _require_chunks(
        self, scans: list[Scan], action: ColumnRequest, types: dict[str, Any]
    ) -> None:
        """Only rows that hold chunks can do without an episode column."""
        holders = [scan for scan in scans if not columns.column_problem(scan, [action.column])]
        if self.source.episode_column is None and holders:
            (source,) = columns.resolve_sources([action], holders, self.metadata, self.where)
            if source.frames > 1:
                return
        raise DatasetError(
            f"{self.where} has no episode column {self.source.episode_column or EPISODE!r}; "
            f"choose with --episode-column from: {some(types, 30)}; or, if each file is one "
            f"episode, pass --episode-column {EACH_FILE}"
        )

    def _usable(
        self,
        results: list[Scan | BadFileError],
        actions: list[ColumnRequest],
        state: list[ColumnRequest],
    ) -> tuple[list[Scan], list[bool]]:
        """The files that hold frames, and for each whether a skipped file comes before it."""
        needed = [request.column for request in (*actions, *state)]
        scans, after_gap, strays, empty, gap = [], [], [], [], False
        for result in results:
            if isinstance(result, BadFileError):
                self._reject(result.file, None, None, result.reason)
                gap = True
            elif not any(request.column in result.types for request in actions):
                strays.append(self.listing.relative(result.location))
            elif not result.problem and not result.rows:
                empty.append(self.listing.relative(result.location))
            elif problem := result.problem or columns.column_problem(result, needed):
                self._reject(result.location, None, None, problem)
                gap = True
            else:
                scans.append(result)
                after_gap.append(gap)
                gap = False
        if strays:
            self.warnings.append(f"files without {needed[0]!r} are ignored: {some(strays)}")
        if empty:
            self.warnings.append(f"files without rows are ignored: {some(empty)}")
        if not scans:
            raise self._nothing_left()
        return scans, after_gap

    def _recipe(
        self, actions: list[ColumnRequest], state: list[ColumnRequest], scans: list[Scan]
    ) -> Recipe:
        sources = columns.resolve_sources(actions + state, scans, self.metadata, self.where)
        own, others = sources[: len(actions)], sources[len(actions) :]
        stated = {request.column for request in actions + state if request.chunks is not None}
        file_notes.refuse_unclear(scans, {one.column for one in own if one.frames > 1} - stated)
        assumed = columns.check_frames(own, others, self.where)
        self.warnings += [note for column, note in assumed.items() if column not in stated]
        matched = matched_state(own, others, self.metadata, self.where)
        dtype = columns.value_type(sources, scans)
        return Recipe(own, matched, dtype, self.source.skip_bad, kept=tuple(self._kept(scans)))

    def _rates_of_files(self) -> list[float]:
        return sorted({scan.notes.fps for scan in self._scans if scan.notes.fps is not None})

    def _said_of_files(self) -> list[str]:
        files = defaultdict(list)
        for scan in self._scans:
            for warning in scan.notes.warnings:
                files[warning].append(self.listing.relative(scan.location))
        several = len(self._scans) > 1
        said = [f"{some(own)}: {text}" if several else text for text, own in files.items()]
        if len(rates := self._rates_of_files()) > 1:
            said.append(f"the files state different rates: {some(f'{r:g} Hz' for r in rates)}")
        if not self.source.episodes:
            said += file_notes.about_splits(self._scans)
        return [*said, *file_notes.about_left_out(self._scans)]

    def _audit(self) -> list[str]:
        sources = self.recipe.actions + self.recipe.state
        found = list(audit.audit_features(self.metadata, sources, self._scans))
        if self.listing.is_lerobot and self.listing.is_whole and self.ranges is None:
            files = set(map(self.listing.relative, self.listing.files))
            found += audit.audit_counts(self.metadata, self.index, files)
        return found

    def _index(self, scans: list[Scan], after_gap: list[bool]) -> EpisodeIndex:
        if split := self.source.split:
            file_notes.require_split(scans, split)
        index = index_episodes(scans, after_gap, self.ranges, split)
        for case in index.ambiguities:
            self._reject(scans[case.file].location, case.episode, case.frame, case.reason)
        if len(index.ids):
            return index
        if self.ranges is None or index.ambiguities:
            raise self._nothing_left()
        ids = index_episodes(scans, after_gap, None).ids
        known = f"; its ids run from {ids.min()} to {ids.max()}" if len(ids) else ""
        raise DatasetError(f"{self.where} has none of the episodes {self.source.episodes}{known}")

    def _reject(self, file: Location, episode: int | None, frame: int | None, reason: str) -> None:
        if frame is not None:
            reason = f"frame {frame}: {reason}"
        if not self.source.skip_bad:
            where = file if episode is None else f"{file}, episode {episode}"
            raise DatasetError(f"{where}{':' if frame is None else ','} {reason}; {SKIP_ADVICE}")
        self.skipped.append(Skipped(self.name, str(file), episode, reason))

    def _nothing_left(self) -> DatasetError:
        if not self.skipped:
            return DatasetError(f"{self.where} has no frames")
        first = self.skipped[0]
        return DatasetError(f"{self.where} has no good episode; {first.file}: {first.reason}")


def _columns_to_read(
    action: Sequence[str],
    state: Sequence[str],
    metadata: Metadata,
    types: Mapping[str, Any],
    notes: Notes,
) -> list[str]:
    """Returns the numeric columns that would be read if this file were the whole dataset."""
    found: list[str] = []
    with suppress(DatasetError):  # The driver, which knows all files, reports what is missing.
        action = action or choosing.default_columns(types, notes.usual_action, "")[0]
    for text in (*action, *state):
        with suppress(DatasetError):
            found += [one.column for one in choosing.parse_requests(text, types, metadata, "")]
    return [name for name in dict.fromkeys(found) if arrays.number_type(types[name]) is not None]


def _are_episodes(scans: Sequence[Scan]) -> bool:
    """Tells whether files such as episode_7.parquet hold one episode each, and have no ids that
    say which.
    """
    stems = [posixpath.splitext(scan.location.name)[0] for scan in scans]
    if not (all(map(_NAMED_FOR_AN_EPISODE.fullmatch, stems)) and scans):
        return False
    if not any(scan.has_episodes for scan in scans):
        return True
    if any(scan.is_counted for scan in scans) or len(scans) < 2 or not numbers_of(stems):
        return False
    stretches = np.concatenate([scan.stretches for scan in scans])
    # Frame numbers that go on from file to file show the parts of one episode.
    firsts = {scan.stretches["first"].min() for scan in scans if scan.order_column == FRAME}
    return len(np.unique(stretches["id"])) == 1 and len(firsts) <= 1


def _data_file(scan: Scan) -> DataFile:
    timed = scan.order_column == TIMESTAMP
    clocks = (name for name in (RECORDED_FRAME, RECORDED_TIME) if name in scan.types)
    sort_column, clock = (None, TIMESTAMP) if timed else (scan.order_column, next(clocks, None))
    return DataFile(scan.location, scan.version, scan.episode_column, sort_column, clock)


def _hashed(file: DataFile, read: tuple[str, ...]) -> Version:
    with TableFile(file.location) as table:
        return replace(file.version, columns=read, digest=table.digest(read))
