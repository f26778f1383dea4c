"""What `motionpiece inspect` reports: what the scan found, and what follows from it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from motionpiece import _native, shell
from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.lerobot.audit import audit_statistics
from motionpiece.datasets.lerobot.metadata import read_statistics
from motionpiece.datasets.scanning import with_profiles
from motionpiece.datasets.segments import Skipped
from motionpiece.datasets.selection import Selection
from motionpiece.quantize.rules import DEFAULT_TOLERANCE
from motionpiece.sources.evidence import Evidence
from motionpiece.sources.guesses import ColumnSummary, RotationSummary, summarize
from motionpiece.sources.units import two_scales
from motionpiece.storage import Location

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
    """Gives each column's range, likely kind, noise and a tolerance.

    It reads every row once, unless the dataset already has its profile.
    """
    if dataset.scanned is None:
        (dataset,) = with_profiles([dataset])
    profile, rate = dataset.profile, dataset.estimated_fps
    skipped = (*dataset.skipped, *dataset.bad_episodes)
    measured = {"min": profile.minimum, "max": profile.maximum}
    measured |= {"mean": profile.mean, "std": profile.deviation}
    measured |= {"q01": profile.percentiles[1], "q99": profile.percentiles[99]}

    disagreements = list(dataset.disagreements)
    if dataset.fps and rate and abs(rate / dataset.fps - 1) > 0.05:
        disagreements.append(
            f"{dataset.fps_source} says {dataset.fps:g} Hz; timestamps give {rate:g}"
        )
    listing, source = dataset.listing, dataset.source
    if listing.is_lerobot and listing.is_whole and not dataset.source.episodes and not skipped:
        stored = read_statistics(listing.base, disagreements)
        disagreements += audit_statistics(stored, measured, dataset.recipe.actions, dataset.columns)
    evidence = Evidence.of(dataset)
    columns, rotations = summarize(dataset, evidence, dataset.columns)
    warnings = [text for text in dataset.warnings if text not in dataset.disagreements]
    warnings += evidence.notes
    unitless = {place for one in evidence.rotations if one.constrained for place in one.columns}
    if found := two_scales(
        profile, {p: n for p, n in enumerate(dataset.columns) if p not in unitless}
    ):
        warnings.append(f"its episodes seem to be of two robots or in two units: {found[0]}")
    return Description(
        name=dataset.name,
        location=listing.location.shareable(),
        layout=dataset.layout,
        episodes=dataset.episode_count - len(dataset.bad_episodes),
        frames=profile.frames,
        shortest_episode=profile.shortest,
        longest_episode=profile.longest,
        fps=dataset.fps,
        estimated_fps=rate,
        columns=columns,
        disagreements=tuple(disagreements),
        warnings=tuple(warnings),
        skipped=skipped,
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
