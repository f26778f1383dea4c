"""What `motionpiece inspect` reports: measured from the rows, in one pass and bounded memory."""

from __future__ import annotations

import math
from dataclasses import dataclass

from motionpiece import _native, shell
from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.guessing import ColumnSummary as ColumnSummary
from motionpiece.datasets.guessing import RotationSummary as RotationSummary
from motionpiece.datasets.guessing import Tally, summarize
from motionpiece.datasets.lerobot.audit import audit_statistics
from motionpiece.datasets.lerobot.metadata import read_statistics
from motionpiece.datasets.segments import Skipped
from motionpiece.datasets.selection import Selection
from motionpiece.errors import DatasetError
from motionpiece.quantize.rules import DEFAULT_TOLERANCE
from motionpiece.storage import Location

_SEGMENT_FRAMES = 100_000
_HORIZON_WITHOUT_RATE = 30
_MANY_COLUMNS = 64  # beyond which the usual vocabulary has no room for all their digits


@dataclass(frozen=True)
class Description:
    """What `inspect` reports about one dataset. `dataclasses.asdict` makes it ready for JSON."""

    name: str
    location: str
    layout: str
    episodes: int
    frames: int
    shortest_episode: int
    longest_episode: int
    fps: float | None
    estimated_fps: float | None
    columns: tuple[ColumnSummary, ...]
    disagreements: tuple[str, ...]  # Between metadata and rows.
    warnings: tuple[str, ...]  # All others.
    skipped: tuple[Skipped, ...]
    selection: Selection
    robot: str | None = None
    source_fps: float | None = None  # The rate, if the user stated it.
    rotations: tuple[RotationSummary, ...] = ()
    unused_columns: tuple[str, ...] = ()  # Stored ones that look like part of the action.
    fps_source: str | None = None
    chunk_frames: int | None = None  # If each stored row holds a chunk.


def describe(dataset: Dataset) -> Description:
    """Reads every row once, for each column's range, likely kind, noise and a tolerance."""
    tally = Tally(len(dataset.columns), dataset.frame_count)
    skipped = list(dataset.skipped)
    for segment in dataset.segments(_SEGMENT_FRAMES):
        episodes = segment.read()
        skipped += episodes.skipped
        if len(episodes.actions):
            tally.add(episodes)
    if not tally.lengths:
        first = skipped[0]
        raise DatasetError(f"{dataset.location} has no good episode; {first.file}: {first.reason}")
    measured, rate = tally.statistics(), dataset.estimated_fps

    disagreements = list(dataset.disagreements)
    if dataset.fps and rate and abs(rate / dataset.fps - 1) > 0.05:
        disagreements.append(
            f"{dataset.fps_source} says {dataset.fps:g} Hz; timestamps give {rate:g}"
        )
    listing, source = dataset.listing, dataset.source
    if listing.is_lerobot and listing.is_whole and not dataset.source.episodes and not skipped:
        stored = read_statistics(listing.base, disagreements)
        disagreements += audit_statistics(stored, measured, dataset.recipe.actions, dataset.columns)
    columns, rotations = summarize(dataset, tally, measured)
    lengths = tally.lengths
    return Description(
        name=dataset.name,
        location=listing.location.shareable(),
        layout=dataset.layout,
        episodes=dataset.episode_count if dataset.chunk_frames else len(lengths),
        frames=sum(lengths),
        shortest_episode=min(lengths),
        longest_episode=max(lengths),
        fps=dataset.fps,
        estimated_fps=rate,
        columns=columns,
        disagreements=tuple(disagreements),
        warnings=tuple(text for text in dataset.warnings if text not in dataset.disagreements),
        skipped=tuple(skipped),
        selection=Selection(
            source.column,
            source.relative_to,
            source.episode_column,
            source.episodes,
            source.skip_bad,
        ),
        robot=dataset.robot,
        source_fps=dataset.source.rate,
        rotations=rotations,
        unused_columns=dataset.unused_columns,
        fps_source=dataset.fps_source,
        chunk_frames=dataset.chunk_frames,
    )


def suggest_fit(description: Description) -> str:
    """A `fit` command to start from, quoted for the shell."""
    columns = description.columns
    words = ["motionpiece", "fit", Location.of(description.location), "-o", "tokenizer.json"]
    words += ["--basis", "cosine"]  # It trains better policies than the default.
    second = max(1, round(description.fps or description.estimated_fps or _HORIZON_WITHOUT_RATE))
    horizon = description.chunk_frames or second
    if description.fps is None or description.chunk_frames or horizon > _native.MAX_HORIZON:
        words += ["--horizon", min(horizon, _native.MAX_HORIZON)]
    if len(columns) > _MANY_COLUMNS:
        words += ["--vocab-size", 8192]
    selection = description.selection
    options = [("--column", column) for column in selection.columns]
    options += [("--relative-to", column) for column in selection.state]
    options += [("--episode-column", selection.episode_column or "")]
    options += [("--episodes", selection.episodes or "")]
    options += [("--robot", description.robot or "")]
    options += [
        ("--source-fps", f"{description.source_fps:.10g}" if description.source_fps else "")
    ]
    options += [("--delta", one.name) for one in description.columns if one.kind == "delta"]
    options += [option for rotation in description.rotations for option in rotation.options]
    options += [("--angle", _angle(one)) for one in columns if one.period]
    amounts = [None if one.kind == "rotation" else one.tolerance for one in columns]
    if any(amounts):
        listed = ",".join(f"{amount:g}" if amount else DEFAULT_TOLERANCE for amount in amounts)
        options += [("--tolerance", listed)]
    words += [word for option in options if option[1] for word in option]
    if description.skipped:
        words.append("--skip-bad")
    return shell.join(*words)


def _angle(column: ColumnSummary) -> str:
    plain = column.period == math.tau and "=" not in column.name
    return column.name if plain else f"{column.name}={column.period}"
