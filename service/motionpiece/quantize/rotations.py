"""Groups of columns that hold a rotation. `native/kinds/rotation.h` gives the arithmetic."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds.rotation import RotationPart, TurnPart

Doubles = NDArray[np.float64]
FRAMES, UNITS = ("body", "world"), ("radians", "degrees")
IDENTITY = (1.0, 0.0, 0.0, 0.0)
SYNTAX = "KIND[,world|body][,degrees]:COLUMNS[=DEGREES]"


@dataclass(frozen=True)
class Rotation:
    """Declares that some columns are one rotation, to be kept within `degrees`.

    Args:
        kind: "wxyz", "xyzw", "rotvec", "6d" (a matrix's first two rows), "matrix" (row by row), or
            "euler-" and SciPy's letters: lower case about fixed axes, capitals about moving ones.
        columns: names, patterns or positions, in the order of the kind.
        frame: whose axes a delta or relative rotation turns about: "world" for `turn * pose`, or
            "body" for `pose * turn`. By default a delta is "world" and a relative one "body".
        unit: of a rotation vector or of Euler angles: "radians" or "degrees".
    """

    kind: str
    columns: str | Sequence[str | int]
    degrees: float = 1.0
    frame: str | None = None
    unit: str = "radians"

    def __post_init__(self) -> None:
        width = _native.RotationForm(str(self.kind), False).width
        several = isinstance(self.columns, Iterable) and not isinstance(self.columns, str)
        object.__setattr__(self, "columns", tuple(self.columns) if several else (self.columns,))
        if self.frame not in (None, *FRAMES):
            raise MotionPieceError(f"a rotation's frame is one of {FRAMES}, not {self.frame!r}")
        if self.unit not in (units := UNITS if width == 3 else UNITS[:1]):
            raise MotionPieceError(f"the unit of {self.kind} is one of {units}, not {self.unit!r}")
        try:
            object.__setattr__(self, "degrees", float(self.degrees))
            valid = 0 < self.degrees <= 180
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise MotionPieceError(
                f"a rotation's tolerance is above 0 and at most 180 degrees, not {self.degrees!r}"
            )

    @classmethod
    def parse(cls, text: str) -> Rotation:
        """From the command line's form, such as "wxyz:qw,qx,qy,qz=0.5" or "rotvec,body:r*"."""
        found = re.fullmatch(r"([^:]+):(.+?)(?:=([^=]*))?", text)
        kind, *words = found[1].split(",") if found else [""]
        if not found or not set(words) <= {*FRAMES, *UNITS}:
            raise MotionPieceError(f"write a rotation as {SYNTAX}, not {text!r}")
        options: dict[str, Any] = {"frame" if word in FRAMES else "unit": word for word in words}
        if found[3] is not None:
            options["degrees"] = found[3]
        return cls(kind, found[2].split(","), **options)


@dataclass(frozen=True)
class RotationGroup:
    """A rotation among a tokenizer's columns. Arrays have its columns on their last axis."""

    kind: str
    columns: tuple[int, ...]
    delta: bool
    frame: str
    unit: str
    reference: tuple[float, ...] = IDENTITY  # a typical rotation of the data, as wxyz

    @property
    def form(self) -> _native.RotationForm:
        return _native.RotationForm(self.kind, self.unit == "degrees")

    def to_native(self) -> _native.RotationGroup:
        world = self.frame == "world"
        return _native.RotationGroup(self.form, self.columns, self.delta, world, self.reference)

    def kinds(self) -> list[RotationPart]:
        identity = self.from_quaternions(np.array(IDENTITY)).round(9) + 0.0
        largest = 1.0 if len(identity) > 3 else 180.0 if self.unit == "degrees" else math.pi
        kind = TurnPart if self.delta else RotationPart
        return [kind(float(n), value, largest) for n, value in enumerate(identity.tolist())]

    def to_quaternions(self, values: Floats) -> Doubles:
        """Unit wxyz, and NaN for what is no rotation."""
        rows = np.ascontiguousarray(values, float).reshape(-1, values.shape[-1])
        return self.form.to_quaternions(rows).reshape(*values.shape[:-1], 4)

    def from_quaternions(self, quaternions: Floats) -> Doubles:
        rows = np.ascontiguousarray(quaternions, float).reshape(-1, 4)
        return self.form.from_quaternions(rows).reshape(*quaternions.shape[:-1], self.form.width)

    def compose(self, pose: Doubles, turn: Doubles) -> Doubles:
        """Where a turn takes a pose, in this group's frame. All three are quaternions."""
        return product(turn, pose) if self.frame == "world" else product(pose, turn)

    def between(self, pose: Doubles, target: Doubles) -> Doubles:
        """The shorter turn that `compose` takes from a pose to a target."""
        turn = self.compose(pose * [1, -1, -1, -1], target)
        return np.where(turn[..., :1] < 0, -turn, turn)

    def errors(self, chunks: Floats, decoded: Floats) -> Doubles:
        """The geodesic angle in degrees, in each column. The frames are the axis before those."""
        first, second = (
            np.ascontiguousarray(array, float).reshape(-1, *np.atleast_2d(array).shape[-2:])
            for array in (chunks, decoded)
        )
        return self.to_native().errors(first, second).reshape(chunks.shape)

    def moved(self, places: Sequence[int]) -> RotationGroup:
        return replace(self, columns=tuple(places[column] for column in self.columns))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> RotationGroup:
        columns, reference = tuple(stored["columns"]), tuple(map(float, stored["reference"]))
        group = cls(**{**stored, "columns": columns, "reference": reference})
        if group.frame not in FRAMES or group.unit not in UNITS:
            raise ValueError("a rotation's frame or unit is unknown")
        return group


def product(first: Doubles, second: Doubles) -> Doubles:
    """Of wxyz quaternions, in an order of sums that is the same on every CPU."""
    (a, b, c, d), (w, x, y, z) = np.moveaxis(first, -1, 0), np.moveaxis(second, -1, 0)
    parts = (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )
    return np.stack(parts, axis=-1)


def in_use(
    groups: Iterable[RotationGroup], used: Sequence[int]
) -> Iterator[tuple[RotationGroup, list[int]]]:
    """Each rotation of a robot, and the places of its columns in that robot's arrays."""
    for group in groups:
        places = [used.index(column) for column in group.columns if column in used]
        if len(places) == len(group.columns):
            yield group, places
        elif places:
            raise MotionPieceError(
                f"column {used[places[0]]} is part of a rotation; use all its columns or none"
            )


def signals(groups: Iterable[RotationGroup], used: Sequence[int], chunks: Floats) -> Floats:
    """(B, H, D) chunks as a basis sees them."""
    for group, places in in_use(groups, used):
        chunks = chunks.astype(float)
        chunks[..., places] = group.to_native().to_signals(np.take(chunks, places, axis=-1))
    return chunks


def no_rotation(group: RotationGroup, names: Sequence[str], values: Floats) -> str:
    """The problem with one frame's values, for a message."""
    shown = ", ".join(f"{value:.4g}" for value in values)
    return f"columns {', '.join(names)} hold ({shown}), which is no {group.kind} rotation"
