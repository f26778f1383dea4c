"""Compares one episode with what is usual, and says what is wrong in the robot's terms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from motionpiece.auditing.measures import CHUNK_FRAMES, measure
from motionpiece.auditing.norms import FEWEST_EPISODES, Norms, offset_scores
from motionpiece.auditing.reading import Episode
from motionpiece.auditing.results import Finding
from motionpiece.evaluation.formatting import amount, counted
from motionpiece.quantize.arrays import Floats
from motionpiece.shell import some

_OTHER_UNITS = 3.0  # times the usual values, or that many times smaller
_SWAP = 3.0  # how many times closer to the usual two columns must come by changing places
_ALIKE = 2.5  # Two factors that differ by less than this are taken for one.
_SHRUNK = 5.0  # times less motion than nearly all episodes have
CERTAIN = 10.0  # the score of what is no matter of degree
_GLITCH_FRAMES = 3


class _Fault(NamedTuple):
    kind: str
    score: float
    columns: Sequence[int]  # none if it is of the whole robot
    reason: str
    rows: tuple[int, int] | None = None  # the first and the last; None for the whole episode


def check(episode: Episode, norms: Norms, names: Sequence[str]) -> list[Finding]:
    """Returns the episode's findings. A column is reported once, for the likeliest cause."""
    return [
        Finding(
            dataset=episode.dataset,
            episode=episode.id,
            kind=fault.kind,
            score=round(float(fault.score), 2),
            reason=fault.reason,
            columns=tuple(names[column] for column in fault.columns),
            first_frame=first,
            last_frame=last,
            position=episode.position,
        )
        for fault in _Checks(episode, norms, names).faults()
        for first, last in [
            episode.frames.take(fault.rows, mode="clip").tolist() if fault.rows else [None] * 2
        ]
    ]


class _Checks:
    def __init__(self, episode: Episode, norms: Norms, names: Sequence[str]) -> None:
        self.episode, self.norms, self.names = episode, norms, names
        self.values = norms.scale.apply(episode.actions)
        self.own = measure(self.values)
        self.open = np.ones(len(names), bool)  # the columns that no finding explains yet
        self.after_gap = np.isin(np.arange(self.own.frames), episode.gaps)

    def faults(self) -> Iterator[_Fault]:
        yield from self._dropped()
        checks = [self._glitches, self._jumps]
        if self.norms.episodes >= FEWEST_EPISODES:
            whole = [self._dead, self._all_units, self._swapped, self._one_unit, self._offset]
            checks = [*whole, self._irregular, self._frozen, *checks, self._saturated]
            yield from self._idle()
        for one in checks:
            for fault in one() if self.open.any() else ():
                self.open[list(fault.columns) or slice(None)] = False
                yield fault

    def _scores(self, trait: str) -> Floats:
        return self.own.sizes[trait] / self.norms.limits[trait]

    def _over(self, scores: Floats) -> list[int]:
        """Returns the unexplained columns that score over 1, worst first."""
        return [
            int(c) for c in np.argsort(-scores, kind="stable") if scores[c] > 1 and self.open[c]
        ]

    def _list(self, columns: Sequence[int]) -> str:
        return some(self.names[column] for column in columns)

    def _units(self, share: float, column: int) -> str:
        return amount(share * self.norms.scale.span[column])

    def _value(self, row: int, column: int) -> str:
        return amount(self.episode.actions[row, column])

    def _dropped(self) -> Iterator[_Fault]:
        if len(gaps := self.episode.gaps):
            reason = f"the frame numbers or timestamps skip ahead in {counted(len(gaps), 'place')}"
            yield _Fault("dropped", 2 + np.log2(len(gaps)), [], reason, (gaps[0] - 1, gaps[0]))

    def _idle(self) -> Iterator[_Fault]:
        frames = self.own.frames
        for end in ("start", "end"):
            trait = f"idle {end}"
            count, usual = int(self.own.sizes[trait][0]), self.norms.usual[trait][0]
            if (score := self._scores(trait)[0]) > 1 and count < frames:
                reason = f"the robot rests for {count:,} frames at the {end}; {usual:,.0f} is usual"
                rows = (0, count - 1) if end == "start" else (frames - count, frames - 1)
                yield _Fault("idle", score, [], reason, rows)

    def _dead(self) -> Iterator[_Fault]:
        dead = (self.own.sizes["range"] == 0) & (self.norms.least_range > 0.05)
        if columns := self._over(CERTAIN * dead):
            reason = f"no motion in {self._list(columns)}, unlike other episodes"
            yield _Fault("dead", CERTAIN, columns, f"{reason}: always {self._value(0, columns[0])}")

    def _factors(self) -> tuple[Floats, Floats]:
        """Returns how many times the usual each column's values are, and how many its motion is."""
        own, usual = (
            np.abs(self.norms.scale.undo(levels[2:])).max(axis=0)
            for levels in (self.own.levels, self.norms.levels)
        )
        with np.errstate(all="ignore"):
            return own / usual, self.own.sizes["range"] / self.norms.usual["range"]

    def _all_units(self) -> Iterator[_Fault]:
        moving = self.open & (self.norms.least_range > 0)
        factors = np.array(self._factors())[:, moving]
        if moving.sum() > 1 and np.isfinite(factors).all() and factors.all():
            size, motion = np.median(np.log(factors), axis=1)
            score = min(abs(size), abs(motion)) / np.log(_OTHER_UNITS)
            if score > 1 and size * motion > 0:
                reason = f"values are about {amount(np.exp(size))} times the usual: other units?"
                yield _Fault("units", CERTAIN * score, [], reason)

    def _swapped(self) -> Iterator[_Fault]:
        norms = self.norms
        own, usual = norms.scale.undo(self.own.levels), norms.scale.undo(norms.levels)
        spreads = norms.spreads * norms.scale.span

        def misfit(values: Floats, columns: int | slice) -> Floats:
            """Returns how many standard deviations levels lie from those usual in some columns."""
            distances = np.abs(values - usual[:, columns].reshape(5, -1))
            return np.asarray(np.mean(distances / spreads[:, columns].reshape(5, -1), axis=0))

        here = misfit(own, slice(None))
        for column in self._over(here / _SWAP):
            changed = misfit(own[:, [column]], slice(None)) + misfit(own, column)
            gains = np.minimum(here + here[column], 3 * here) / np.maximum(changed, 1) / _SWAP
            gains *= self.open & (changed < 2 * _SWAP)
            if self.open[column] and gains[other := int(gains.argmax())] > 1:
                reason = f"{self.names[column]} and {self.names[other]} each look like the other"
                yield _Fault("swapped", gains[other], [column, other], reason)

    def _one_unit(self) -> Iterator[_Fault]:
        size, motion = self._factors()
        ranges = np.maximum(self.own.sizes["range"], 1e-9)
        # Other units shrink a column's values and its noise as they do its motion. Disuse does not.
        noise = self.own.sizes["roughness"] / np.maximum(self.norms.usual["roughness"], 1e-9)
        scaled = (size < _ALIKE * motion) & (noise < _ALIKE * motion) & (noise > motion / _ALIKE)
        shrunk = scaled * self.norms.least_range / ranges / _SHRUNK
        # A single wild value widens the range too, and is a glitch.
        bulk = (self.own.levels[4] - self.own.levels[2]) / self.norms.limits["range"]
        scores = np.maximum(shrunk * (self.norms.least_range > 0.05), bulk)
        for column in self._over(scores * np.isfinite(motion)):
            times = amount(motion[column])
            reason = f"{self.names[column]} moves {times} times as far as usual: other units?"
            yield _Fault("units", scores[column], [column], reason)

    def _offset(self) -> Iterator[_Fault]:
        shifts = self.own.levels - self.norms.levels
        scores = offset_scores(shifts / self.norms.spreads)
        if columns := self._over(scores):
            shift = np.median(shifts[:, columns[0]])
            side = f"{self._units(abs(shift), columns[0])} {'above' if shift > 0 else 'below'}"
            reason = f"{self.names[columns[0]]} lies {side} its usual place: another calibration?"
            yield _Fault("calibration", scores[columns[0]], columns, reason)

    def _irregular(self) -> Iterator[_Fault]:
        rough, tokens = self._scores("roughness"), self._scores("tokens")[0]
        columns, row = self._over(rough), int(self.own.rows["tokens"][0])
        if columns or (tokens > 1 and self.open.all()):
            own, usual = self.own.sizes["tokens"][0], self.norms.usual["tokens"][0]
            what = f"jitter in {self._list(columns)}" if columns else "the motion is erratic"
            reason = f"{what}: a chunk takes {own:.1f} tokens, where {usual:.1f} is usual"
            score = max([tokens, *rough[columns]])
            yield _Fault("irregular", score, columns, reason, (row, row + CHUNK_FRAMES - 1))

    def _held(self, row: int, columns: Sequence[int]) -> tuple[int, int]:
        """Returns the first and last row of the run of equal values that a row lies in."""
        other = np.flatnonzero((self.values[:, columns] != self.values[row, columns]).any(axis=1))
        return other[other < row].max(initial=-1) + 1, other[other > row].min(
            initial=self.own.frames
        ) - 1

    def _frozen(self) -> Iterator[_Fault]:
        if (score := self._scores("stall")[0]) > 1:
            first, last = self._held(int(self.own.rows["stall"][0]), range(len(self.names)))
            reason = f"every column repeats its value for {last - first + 1:,} frames"
            yield _Fault("frozen", score, [], reason, (first, last))
        for column in self._over(scores := self._scores("hold")):
            yield self._stuck(int(self.own.rows["hold"][column]), column, scores[column])

    def _stuck(self, row: int, column: int, score: float) -> _Fault:
        first, last = self._held(row, [column])
        where = f"{self.names[column]} sticks at {self._value(row, column)}"
        return _Fault(
            "frozen", score, [column], f"{where} for {last - first + 1:,} frames", (first, last)
        )

    def _saturated(self) -> Iterator[_Fault]:
        scores = np.maximum(self._scores("pinned"), cut := self._scores("cut"))
        for column in self._over(scores):
            trait = "cut" if cut[column] > 1 else "pinned"
            row, count = int(self.own.rows[trait][column]), self.own.sizes[trait][column]
            where = f"{self.names[column]} stays at a limit of {self._value(row, column)}"
            reason = f"{where} for {count:,.0f} frames while the robot moves"
            yield _Fault("saturated", scores[column], [column], reason, self._held(row, [column]))

    def _glitches(self) -> Iterator[_Fault]:
        if columns := self._over(scores := self._scores("spike")):
            column, row = columns[0], int(self.own.rows["spike"][columns[0]])
            size = self._units(
                float(np.ptp(self.values[max(row - 2, 0) : row + 3, column])), column
            )
            reason = f"{self.names[column]} leaps by {size} to {self._value(row, column)} and back"
            yield _Fault("glitch", scores[column], columns, reason, (row, row))

    def _jumps(self) -> Iterator[_Fault]:
        scores, rows = self._scores("jolt"), self.own.rows["jolt"]
        shared, row = self._scores("shared jolt")[0], int(self.own.rows["shared jolt"][0])
        if shared > 1 and not self.after_gap[row] and self.open.all():
            reason = "several columns jump at once, as when frames are lost without a trace"
            yield _Fault("jump", max(shared, *scores), [], reason, (max(row - 1, 0), row))
        for column in self._over(scores * ~self.after_gap[rows]):
            before = max(int(rows[column]) - 1, 0)
            first, last = self._held(before, [column])
            moved = self.values[first, column] != self.values[0, column]
            if last - first > self.norms.usual["hold"][column] + _GLITCH_FRAMES and moved:
                stuck = self._stuck(before, column, scores[column])
                yield stuck._replace(reason=f"{stuck.reason}, and then jumps")
            else:
                ends = f"from {self._value(before, column)} to {self._value(rows[column], column)}"
                reason = f"{self.names[column]} jumps {ends} in one frame"
                yield _Fault("jump", scores[column], [column], reason, (before, before + 1))
