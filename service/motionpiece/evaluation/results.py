"""What an evaluation finds. `Evaluation.to_json` has these fields under the same names."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from motionpiece.datasets import Skipped
from motionpiece.evaluation.formatting import counted
from motionpiece.probe import ProbeResult
from motionpiece.tokenizer.signals import Curve as Curve


@dataclass(frozen=True)
class Novelty:
    """How many of the scored episodes the tokenizer's fit saw."""

    unseen: int
    seen: int
    unknown: int  # Formats 1 and 2 keep no record, and that of a very large fit is partial.
    left_out: int  # good episodes that are not scored, because some fit saw them or may have


@dataclass(frozen=True)
class Lengths:
    """Tokens per chunk, as `encode` writes them: with the end token, if the format has one."""

    mean: float
    median: int
    p99: int  # the shortest length that 99% of the chunks do not exceed
    longest: int
    histogram: list[tuple[int, int]]  # (length, chunks), for the lengths that occur
    share_over_budget: float | None


@dataclass(frozen=True)
class ColumnResult:
    """Errors are in the column's units."""

    name: str
    scheme: str
    kinds: list[str]  # of "delta", "angle", "rotation" and "relative"
    tolerance: float
    largest_error: float
    rms_error: float
    tokens_per_chunk: float  # each token is divided among the columns of its atoms


@dataclass(frozen=True)
class BeyondReach:
    """Chunks with a value far from all that the fit saw."""

    chunks: int
    left_out: int  # those that cannot be encoded, and are in no other figure
    columns: dict[str, int]  # chunks, by the column that has such a value
    first: str  # the first such value's file, episode, frame and column


@dataclass(frozen=True)
class DatasetResult:
    """One dataset's own figures. Those of its chunks are 0 or None if it has none left."""

    name: str
    fps: float | None  # as recorded
    columns: int
    episodes: int
    frames: int  # after any resampling
    chunks: int
    mean_tokens: float
    longest: int
    robot: str | None
    p99_tokens: int
    share_over_budget: float | None
    largest_error_in_tolerances: float
    rms_error_in_tolerances: float
    ids_used: int
    by_column: list[ColumnResult]
    beyond_reach: BeyondReach | None
    outside_envelope: int


@dataclass(frozen=True)
class VocabularyUse:
    size: int
    used: int
    entropy_bits: float  # per token
    coverage: list[tuple[int, float]]  # (n, the share of all tokens that the n commonest ids make)
    ids_for_90_percent: int


@dataclass(frozen=True)
class WrongToken:
    """The largest error of a repaired chunk, in tolerances, after one token is replaced."""

    trials: int
    rejected_share: float  # the decoder noticed, and dropped the rest of the row
    held_share: float  # too little of the row was left, so the robot holds its pose
    within_tolerance_share: float
    median_error: float
    p90_error: float
    largest_error: float
    percentiles: list[float]  # 0 to 100


@dataclass(frozen=True)
class Example:
    dataset: str
    episode: int
    frame: int
    valid_frames: int
    tokens: list[int]
    rms_error: float  # in tolerances
    curves: list[Curve]


@dataclass(frozen=True)
class Probe(ProbeResult):
    training_episodes: int
    held_out_episodes: int
    generated_error: float  # of the chunks that it generates, as a share of each column's range


@dataclass(frozen=True)
class TokenizerResult:
    """One tokenizer's figures, over the chunks that `encode` would write.

    Attributes:
        datasets: the main figures again for each dataset.
        tokens_per_chunk: their mean, percentiles and histogram, with the end token.
        columns: each column's errors in its own units, and its share of the tokens.
        timing_tokens_per_chunk: the tokens that belong to no column, such as the end token.
        vocabulary: how many ids occur, and how evenly.
        neighbour_overlap: the share of tokens that consecutive chunks have in common.
        wrong_token: what repair makes of about 2,000 rows with one random id each.
        typical, worst: a chunk of the median length, and the one with the largest RMS error.
        probe: its `generated_error` and bits per chunk. If it is None, `probe_note` says why.
        beyond_reach, outside_envelope: the chunks that are far outside the training range, and
            those that a policy is not allowed to write.
        episodes: how many of those scored the fit saw, and how many others were left out.
    """

    name: str
    fingerprint: str
    horizon: int
    chunks: int
    datasets: list[DatasetResult]
    tokens_per_chunk: Lengths
    largest_error_in_tolerances: float
    rms_error_in_tolerances: float
    columns: list[ColumnResult]  # those that the datasets use
    timing_tokens_per_chunk: float
    vocabulary: VocabularyUse
    neighbour_overlap: float | None  # None if no episode has two chunks with tokens
    wrong_token: WrongToken | None  # None if no chunk has a token
    typical: Example
    worst: Example
    probe: Probe | None
    probe_note: str | None
    skipped: list[Skipped]
    fps: float | None  # that the datasets were resampled to
    beyond_reach: BeyondReach | None
    outside_envelope: int
    episodes: Novelty

    @property
    def within_tolerance(self) -> bool:
        return all(column.largest_error <= column.tolerance for column in self.columns)


@dataclass(frozen=True)
class Evaluation:
    stride: int
    budget: int | None
    tokenizers: list[TokenizerResult]

    @property
    def held_out(self) -> bool:
        """Whether it is known that no fit saw any of the scored episodes."""
        return not any(one.episodes.seen or one.episodes.unknown for one in self.tokenizers)

    @property
    def headline(self) -> str:
        """One line that says which episodes were scored, and whether a fit saw them."""
        first, several = self.tokenizers[0].episodes, len(self.tokenizers) > 1
        total = counted(first.unseen + first.seen + first.unknown, "episode")
        others = f"; {first.left_out:,} others are left out" * bool(first.left_out)
        if self.held_out:
            unseen = "no fit saw" if several else "the fit did not see"
            return f"Scored on {total} that {unseen}{others}."
        doubts = []
        for result in self.tokenizers:
            own, fit = result.episodes, f"the fit of {result.name}" if several else "the fit"
            if own.seen:
                doubts.append(
                    f"{fit} saw {f'{own.seen:,}' if own.unseen or own.unknown else 'all'} of them"
                )
            elif own.unknown:
                doubts.append(f"there is no record of whether {fit} saw them")
        return (
            f"Not held out, so the token counts may be optimistic: scored on {total}, and "
            f"{', and '.join(doubts)}{others}. To keep some out of a fit, give it --episodes."
        )

    def to_json(self) -> dict[str, Any]:
        return {"held_out": self.held_out, "headline": self.headline, **asdict(self)}
