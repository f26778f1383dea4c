"""The C++ core. Private: `motionpiece.cells` and `Tokenizer` are the interface."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.errors import MotionPieceError

MAX_SLOTS: int
MAX_HORIZON: int
MAX_VOCABULARY: int
END_TOKEN: int
GATE_TOKEN: int
MARKERS: int
HEAD_SHAPES: int
NORMALIZED_ENVELOPE: float
MAX_GRID_STEPS: float
MAX_MAGNITUDE_STEPS: float
PRICED_CHANGES: int
SIGNAL_PER_RADIAN: float
SOURCE_DIGEST: str
USES_AVX2: bool

class InputError(MotionPieceError): ...

class OutOfReach(InputError):
    """`args` is (chunk, frame, position in the frame)."""

class Layout:
    def __init__(self, bins: Sequence[int], zero: Sequence[int], /) -> None: ...
    @property
    def atom_count(self) -> int: ...

class CellCodec:
    def __init__(
        self,
        layout: Layout,
        spatial: Sequence[Sequence[int]],
        lookahead: int,
        temporal: Sequence[Sequence[int]],
        atom_ids: Sequence[int],
        /,
    ) -> None: ...
    @property
    def size(self) -> int: ...
    def encode(self, cells: NDArray[Any], threads: int, /) -> list[list[int]]: ...
    def encode_flat(
        self, cells: NDArray[Any], threads: int, /
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
    def decode(
        self,
        tokens: NDArray[np.int64],
        offsets: NDArray[np.int64],
        horizon: int,
        active: Sequence[Sequence[int]],
        threads: int,
        /,
    ) -> NDArray[np.int32]: ...
    def spell(self, token: int, /) -> list[list[int]]: ...

class Order:
    ANY: Order
    AS_ENCODED: Order

class Stream:
    def __init__(
        self,
        codec: CellCodec,
        horizon: int,
        active: Sequence[int],
        budget: int,
        order: Order = ...,
        least_closed: int = 0,
    ) -> None: ...
    def copy(self) -> Stream: ...
    def push(self, token: int, /) -> None: ...
    @property
    def complete(self) -> bool: ...
    @property
    def settled_frames(self) -> int: ...
    @property
    def tokens(self) -> list[int]: ...

class StopFlag:
    def obey(self) -> None: ...
    def set(self) -> None: ...

def check_interrupt() -> None: ...

class Variation:
    def __init__(
        self,
        from_zero: bool,
        period: float,
        lowest: float,
        highest: float,
        resting: Sequence[float],
        /,
    ) -> None: ...

def vary(
    values: NDArray[np.float64],
    columns: Sequence[Variation],
    gains: NDArray[Any],
    shifts: NDArray[Any],
    /,
) -> None: ...
def hash_episodes(
    frames: NDArray[Any], starts: NDArray[np.int64], order: Sequence[int], /
) -> NDArray[np.uint64]: ...
def extremes(frames: NDArray[Any], /) -> NDArray[np.float64]: ...
def survey(
    frames: NDArray[Any], starts: NDArray[np.int64], /
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]: ...

class Shard:
    def __init__(self, layout: Layout, vocab_size: int, lookahead: int, /) -> None: ...
    def add_cells(self, cells: NDArray[Any], first_chunk: int, /) -> None: ...
    def census(self, span: int, first: int, end: int, /) -> NDArray[np.uint8]: ...
    def apply(self, merges: Sequence[Sequence[int]], /) -> NDArray[np.uint8]: ...
    def replay(self, merges: Sequence[Sequence[int]], /) -> None: ...
    def __len__(self) -> int: ...
    def length_counts(self, first: int, end: int, /) -> NDArray[np.int64]: ...

def add_reports(reports: Sequence[NDArray[np.uint8]], /) -> NDArray[np.uint8]: ...

class PairCounts:
    def __init__(
        self, layout: Layout, vocab_size: int, lookahead: int, min_count: int, share: float, /
    ) -> None: ...
    @staticmethod
    def most_pairs(vocab_size: int, /) -> int: ...
    def adopt(self, merges: Sequence[Sequence[int]], /) -> None: ...
    def read_census(
        self, reports: Sequence[NDArray[np.uint8]], span: int, first: int, end: int, /
    ) -> None: ...
    def read_changes(self, reports: Sequence[NDArray[np.uint8]], /) -> None: ...
    def needs_census(self) -> bool: ...
    def pick(self, limit: int, overlap: float, /) -> list[tuple[int, int, int]]: ...

class Kind:
    def errors(self, differences: NDArray[np.float64], /) -> NDArray[np.float64]: ...

class Delta(Kind): ...

class Angle(Kind):
    def __init__(self, period: float, wrap_from: float, /) -> None: ...

class Column:
    def __init__(
        self,
        kind: Kind,
        tolerance: float,
        step: float,
        lowest: float,
        highest: float,
        origin: float,
        discrete: bool,
        states_level: bool,
        levels: Sequence[float],
        bases: Sequence[int],
        head: Sequence[int],
        head_reach: int,
        /,
    ) -> None: ...

class Quantizer:
    def far_frames(self, columns: Sequence[int], /) -> int: ...
    def is_trained_whole(self, columns: Sequence[int], /) -> bool: ...
    @property
    def has_gate(self) -> bool: ...
    @property
    def slots(self) -> tuple[list[int], list[int]]: ...
    def estimate_span(
        self, column: int, moves: bool, is_signal: bool, /
    ) -> tuple[float, float]: ...
    def head_shift(self, column: int, /) -> int: ...
    def active_slots(self, columns: Sequence[int], /) -> list[int]: ...
    def add_to_shard(
        self, shard: Shard, chunks: NDArray[Any], columns: Sequence[int], /
    ) -> None: ...
    def trace(
        self, chunks: NDArray[Any], columns: Sequence[int], /
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...

class SearchWeights:
    def __init__(
        self,
        timing: float,
        shared_timing: float,
        large_change: float,
        correction: float,
        error: float,
    ) -> None: ...

class TimeColumn:
    def __init__(
        self,
        column: Column,
        scheme: int,
        level_prices: Sequence[int],
        change_prices: Sequence[int],
        /,
    ) -> None: ...
    def largest_change(self, horizon: int, /) -> int: ...

class TimeQuantizer(Quantizer):
    def __init__(
        self,
        columns: Sequence[TimeColumn],
        horizon: int,
        weights: SearchWeights,
        marks_end: bool,
        /,
    ) -> None: ...

class Rounding:
    def __init__(
        self, unit: float, dead_zone: float, margin: float, new_atom: float, rounds: int
    ) -> None: ...

class CosineColumn:
    def __init__(self, column: Column, held: bool, rounding: Rounding, /) -> None: ...
    def largest_number(self, horizon: int, /) -> int: ...

class CosineQuantizer(Quantizer):
    def __init__(
        self, columns: Sequence[CosineColumn], horizon: int, marks_end: bool, /
    ) -> None: ...

class FoldedQuantizer(Quantizer):
    def __init__(
        self,
        columns: Sequence[CosineColumn],
        horizon: int,
        lanes: int,
        bases: Sequence[int],
        marks_end: bool,
        /,
    ) -> None: ...
    @staticmethod
    def largest_number(column: CosineColumn, horizon: int, /) -> int: ...

class RotationForm:
    def __init__(self, kind: str, in_degrees: bool, /) -> None: ...
    @property
    def width(self) -> int: ...
    def to_quaternions(self, rows: NDArray[np.float64], /) -> NDArray[np.float64]: ...
    def from_quaternions(self, rows: NDArray[np.float64], /) -> NDArray[np.float64]: ...

class RotationGroup:
    def __init__(
        self,
        form: RotationForm,
        columns: Sequence[int],
        delta: bool,
        world: bool,
        reference: Sequence[float],
        /,
    ) -> None: ...
    def to_signals(self, chunks: NDArray[Any], /) -> NDArray[np.float64]: ...
    def from_signals(self, chunks: NDArray[Any], /) -> NDArray[np.float64]: ...
    def errors(self, chunks: NDArray[Any], decoded: NDArray[Any], /) -> NDArray[np.float64]: ...

class ActionCodec:
    def __init__(
        self,
        quantizer: Quantizer,
        codec: CellCodec,
        envelope: Sequence[tuple[float, float]],
        rotations: Sequence[RotationGroup],
    ) -> None: ...
    def rules(self, columns: Sequence[int], /) -> tuple[Any, ...]: ...
    def within_envelope(
        self, chunks: NDArray[Any], columns: Sequence[int], /
    ) -> NDArray[np.bool_]: ...
    def stream(self, columns: Sequence[int], budget: int, /) -> Stream: ...
    def encode(
        self, chunks: NDArray[Any], columns: Sequence[int], threads: int, /
    ) -> list[list[int]]: ...
    def encode_flat(
        self, chunks: NDArray[Any], columns: Sequence[int], threads: int, /
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
    def encode_windows(
        self, frames: NDArray[Any], starts: NDArray[np.int64], columns: Sequence[int], /
    ) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.float64]]: ...
    def decode(
        self,
        tokens: NDArray[np.int64],
        offsets: NDArray[np.int64],
        columns: Sequence[int],
        cut_off: NDArray[np.bool_] | None,
        threads: int,
        /,
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
    def largest_errors(
        self,
        chunks: NDArray[Any],
        tokens: NDArray[np.int64],
        offsets: NDArray[np.int64],
        columns: Sequence[int],
        /,
    ) -> NDArray[np.float64]: ...

def fill_masks(streams: Sequence[Stream], masks: NDArray[np.int32]) -> None: ...
def flatten(rows: Iterable[Iterable[int]], /) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
def describe_rejection(code: int, /) -> str: ...
