"""The steps of opening one dataset, and what they find on the way."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from motionpiece.datasets import choosing, columns
from motionpiece.datasets.choosing import ColumnRequest
from motionpiece.datasets.grouping import EpisodeIndex, index_episodes
from motionpiece.datasets.lerobot import audit
from motionpiece.datasets.lerobot.metadata import read_first_version, read_metadata
from motionpiece.datasets.listing import Listing
from motionpiece.datasets.names import EPISODE, TIMESTAMP
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.datasets.scanning import Scan, scan_file
from motionpiece.datasets.segments import SKIP_ADVICE, DataFile, Recipe, Skipped
from motionpiece.datasets.selection import Selection, some
from motionpiece.datasets.states import matched_state
from motionpiece.datasets.tables import TableFile
from motionpiece.errors import DatasetError
from motionpiece.storage import Location

_LOCAL_THREADS, _REMOTE_THREADS = 4, 16
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Opening:
    def __init__(self, listing: Listing, name: str, selection: Selection) -> None:
        self.listing, self.name, self.selection = listing, name, selection
        self.where = str(listing.location)
        self.ranges = selection.episode_ranges()
        self.metadata = (read_metadata if listing.is_lerobot else read_first_version)(listing.base)
        self.warnings = list(listing.warnings)
        self.skipped: list[Skipped] = []

        results = self._scan(needs_episodes=True)
        found = [scan for scan in results if isinstance(scan, Scan)]
        types, actions, state = self._requests(found)
        if not any(scan.has_episodes for scan in found):
            self._require_chunks(found, actions[0], types)
            results = self._scan(needs_episodes=False)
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

    def layout(self) -> str:
        if self.listing.is_lerobot:
            version = str(self.metadata.info.get("codebase_version") or "").strip()
            return f"LeRobot {version}".strip() + (", GR00T" if self.metadata.slices else "")
        if self.listing.is_saved_by_datasets:
            return "Hugging Face datasets"
        return " and ".join(sorted({scan.format_name for scan in self._scans}))

    def rate(self) -> tuple[float | None, str | None]:
        """The stated frames per second, and where that is stated."""
        if self.metadata.fps is not None:
            return self.metadata.fps, self.metadata.info_file
        rates = self._rates_of_files()
        return (rates[0], self._scans[0].location.name) if len(rates) == 1 else (None, None)

    def stated_deltas(self) -> tuple[bool | None, ...]:
        return tuple(
            self.metadata.is_delta(source.column, place)
            for source in self.recipe.actions
            for place in range(source.start, source.stop)
        )

    def ids_are_stored(self) -> bool:
        whole = index_episodes(self._scans, self._after_gap, None) if self.ranges else self.index
        return whole.ids_are_stored and self.recipe.frames == 1

    def data_files(self) -> tuple[DataFile, ...]:
        """Hashes the columns that will be read, in each file that its signature does not cover."""

        def data_file(scan: Scan) -> DataFile:
            sort_column = None if scan.order_column == TIMESTAMP else scan.order_column
            file = DataFile(scan.location, scan.version, scan.episode_column, sort_column)
            if scan.hashed_whole:
                return file
            read = file.columns(self.recipe)
            with TableFile(scan.location) as table:
                version = replace(scan.version, columns=read, digest=table.digest(read))
            return replace(file, version=version)

        return tuple(self._in_parallel(data_file, self._scans))

    def _in_parallel(
        self, call: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        pool = ThreadPoolExecutor(_LOCAL_THREADS if self.listing.base.is_local else _REMOTE_THREADS)
        try:
            return list(pool.map(call, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def _scan(self, needs_episodes: bool) -> list[Scan | BadFileError]:
        column = self.selection.episode_column
        results = self._in_parallel(
            lambda file: scan_file(file, column, needs_episodes), self.listing.files
        )
        if all(isinstance(result, BadFileError) for result in results):
            others = f" (and no other of the {len(results)} files can be read)"
            raise DatasetError(f"{results[0]}{others if len(results) > 1 else ''}")
        return results

    def _requests(
        self, scans: list[Scan]
    ) -> tuple[dict[str, Any], list[ColumnRequest], list[ColumnRequest]]:
        """All stored columns with their types, those to read for the action, and the state's."""
        # Only files with episodes count, so a stray file cannot change the default action.
        types: dict[str, Any] = {}
        for scan in [scan for scan in scans if scan.has_episodes] or scans:
            types.update(scan.types)
        texts = self.selection.columns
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
            for group in (texts, self.selection.state)
        )
        return types, actions, state

    def _require_chunks(
        self, scans: list[Scan], action: ColumnRequest, types: dict[str, Any]
    ) -> None:
        """Only rows that hold chunks can do without an episode column."""
        holders = [scan for scan in scans if not columns.column_problem(scan, [action.column])]
        if self.selection.episode_column is None and holders:
            (source,) = columns.resolve_sources([action], holders, self.metadata, self.where)
            if source.frames > 1:
                return
        raise DatasetError(
            f"{self.where} has no episode column {self.selection.episode_column or EPISODE!r}; "
            f"choose with --episode-column from: {some(types, 30)}"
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
        assumed = columns.check_frames(own, others, self.where)
        stated = {request.column for request in actions + state if request.chunks is not None}
        self.warnings += [note for column, note in assumed.items() if column not in stated]
        matched = matched_state(own, others, self.metadata, self.where)
        return Recipe(own, matched, columns.value_type(sources, scans), self.selection.skip_bad)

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
        return said

    def _audit(self) -> list[str]:
        sources = self.recipe.actions + self.recipe.state
        found = list(audit.audit_features(self.metadata, sources, self._scans))
        if self.listing.is_lerobot and self.listing.is_whole and self.ranges is None:
            files = set(map(self.listing.relative, self.listing.files))
            found += audit.audit_counts(self.metadata, self.index, files)
        return found

    def _index(self, scans: list[Scan], after_gap: list[bool]) -> EpisodeIndex:
        index = index_episodes(scans, after_gap, self.ranges)
        for case in index.ambiguities:
            self._reject(scans[case.file].location, case.episode, case.frame, case.reason)
        if len(index.ids):
            return index
        if self.ranges is None or index.ambiguities:
            raise self._nothing_left()
        ids = index_episodes(scans, after_gap, None).ids
        known = f"; its ids run from {ids.min()} to {ids.max()}" if len(ids) else ""
        raise DatasetError(
            f"{self.where} has none of the episodes {self.selection.episodes}{known}"
        )

    def _reject(self, file: Location, episode: int | None, frame: int | None, reason: str) -> None:
        if frame is not None:
            reason = f"frame {frame}: {reason}"
        if not self.selection.skip_bad:
            where = file if episode is None else f"{file}, episode {episode}"
            raise DatasetError(f"{where}{':' if frame is None else ','} {reason}; {SKIP_ADVICE}")
        self.skipped.append(Skipped(self.name, str(file), episode, reason))

    def _nothing_left(self) -> DatasetError:
        if not self.skipped:
            return DatasetError(f"{self.where} has no frames")
        first = self.skipped[0]
        return DatasetError(f"{self.where} has no good episode; {first.file}: {first.reason}")
