"""Finds groups of columns that hold a rotation, from their values and their names.

A quaternion, 6-D or matrix gives itself away by its constraints. Any three numbers are a rotation
vector or Euler angles, so those are found by name, or as stated, or by a vector's change of sign.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.rotations import RotationGroup
from motionpiece.sources.profile import Profile
from motionpiece.tokenizer.signals import SIGNAL_PER_DEGREE

_MOST_FRAMES = 4096
_ROUNDING, _SLACK, _SLACK_IF_NAMED = 1e-6, 2e-3, 0.05  # of a squared length
_FEWEST_POSES = 10  # One-hot columns have unit length too.
_SMALL_TURN = 0.15  # a quaternion's vector part, at about 17 degrees
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNSPELLABLE = re.compile(r"[,=:\s*?\[]")
_DELTA_WORDS = {"delta", "deltas", "droll", "drx", "dqw"}
_RATE_WORDS = {"vel", "velocity", "speed", "rate", "twist", "torque", "acc", "acceleration"}
_ROTATION_WORDS = {"rot", "rotation", "orientation", "ori", "orn"}
_POSE_WORDS = _ROTATION_WORDS | {"euler", "rpy", "ee", "eef", "tcp", "pose", "cartesian"}
_NOUNS = {"6d": "6-D rotation", "matrix": "rotation matrix", "rotvec": "rotation vector"}
_STATED_KINDS = {"axis_angle": "rotvec", "rotation_6d": "6d", "matrix": "matrix"}
_STATED_EULER = re.compile(r"euler_angles_(rpy|ryp|pry|pyr|yrp|ypr)")
_FLIP = 0.95  # Some part of a unit quaternion is at least 0.5, and changes by twice that.


class StatedRotation(NamedTuple):
    type: str  # As GR00T's modality.json spells it.
    columns: tuple[int, ...]


@dataclass(frozen=True)
class LikelyRotation:
    kind: str  # As `Rotation` takes it.
    columns: tuple[int, ...]
    delta: bool = False
    degrees: bool = False
    guess: str | None = None  # What neither the values nor the names settle.
    known: str | None = None  # Why it is beyond doubt that it must be coded as a rotation.

    @property
    def constrained(self) -> bool:
        """Whether sums and differences of such values are no rotations at all."""
        return len(self.columns) > 3

    @property
    def noun(self) -> str:
        if self.kind.startswith("euler"):
            return "set of Euler angles"
        return _NOUNS.get(self.kind, "quaternion")

    def patterns(self, names: Sequence[str]) -> list[str]:
        """What picks its columns in a flag. A name that one cannot spell is given by place."""
        prefix = re.sub(r"\d+$|.$", "", names[self.columns[0]])
        picked = tuple(place for place, name in enumerate(names) if name.startswith(prefix))
        if (
            len(picked) > 1
            and prefix
            and picked == self.columns
            and not _UNSPELLABLE.search(prefix)
        ):
            return [f"{prefix}*"]
        return [str(p) if _UNSPELLABLE.search(names[p]) else names[p] for p in self.columns]

    def text(self, names: Sequence[str]) -> str:
        """The value of --rotation."""
        return f"{self.kind}{',degrees' * self.degrees}:{','.join(self.patterns(names))}"

    def group(self) -> RotationGroup:
        """Returns it as a tokenizer of these columns alone would hold it."""
        places, unit = tuple(range(len(self.columns))), "degrees" if self.degrees else "radians"
        return RotationGroup(self.kind, places, self.delta, "world", unit)

    def paths(self, motions: Sequence[Floats]) -> list[Floats]:
        """Returns how each valid motion turns about three axes, in degrees."""
        group, paths = self.group(), []
        for motion in motions:
            values = motion.take(self.columns, axis=1)
            poses = group.to_quaternions(values)
            if np.isfinite(poses).all():
                own = group if self.delta else replace(group, reference=tuple(poses[0].tolist()))
                signals = own.to_native().to_signals(values[None])[0, :, :3] / SIGNAL_PER_DEGREE
                paths.append(signals.cumsum(axis=0) if self.delta else signals)
        return paths


def stated_rotation(stated: StatedRotation, frames: Floats) -> LikelyRotation | None:
    """Returns None if the type is not known, or the values are not of that type."""
    values, guess = frames[:, list(stated.columns)], None
    if euler := _STATED_EULER.fullmatch(stated.type):
        kind = "euler-" + euler[1].translate(str.maketrans("rpy", "xyz"))
        guess = "that the axes are fixed, and not moving, is a guess"
    elif stated.type == "quaternion" and len(stated.columns) == 4:
        kind = "wxyz" if _scalar_comes_first(values) else "xyzw"
        guess = "the order, wxyz or xyzw, is a guess"
    elif not (kind := _STATED_KINDS.get(stated.type, "")):
        return None
    degrees = len(stated.columns) == 3 and bool(np.abs(values).max() > 1.01 * math.tau)
    found = LikelyRotation(
        kind, stated.columns, False, degrees, guess, "meta/modality.json says so"
    )
    if found.group().form.width != len(stated.columns):
        return None
    return found if np.isfinite(found.group().to_quaternions(values)).mean() > 0.95 else None


def flips_sign(found: LikelyRotation, profile: Profile) -> bool:
    """Tells whether a quaternion is stored as q in some frames and as nearly -q in others."""
    if len(found.columns) != 4:
        return False
    values = profile.sample[:, list(found.columns)].astype(float)
    along = values @ np.linalg.eigh(values.T @ values)[1][:, -1]
    jumps = profile.largest_step[list(found.columns)].max() > _FLIP
    return bool(jumps or (along.min() < -0.7 and along.max() > 0.7))


def flipping_vectors(profile: Profile, taken: Collection[int]) -> list[LikelyRotation]:
    """Finds rotation vectors that pass half a turn, where all three numbers change their sign.

    An Euler angle that passes its seam jumps alone.
    """
    if profile.largest_step.max() <= math.pi:
        return []
    frames = profile.motion
    jumps = np.abs(np.diff(frames, axis=0)) > math.pi
    jumps[np.cumsum(profile.excerpts.lengths)[:-1] - 1] = False
    steps = np.unique(np.flatnonzero(jumps) // frames.shape[1])
    before, after, jumps = frames[steps], frames[steps + 1], jumps[steps]
    free, found = set(range(before.shape[1])) - set(taken), []
    for group in _windows(before.shape[1], 3):
        if not free >= set(group) or not (rows := jumps[:, group].any(axis=1)).any():
            continue
        first, second = before[rows][:, group], after[rows][:, group]
        lengths = np.linalg.norm([first, second], axis=2) / math.pi
        kept, changed = (np.median(np.abs(first + sign * second), axis=0) for sign in (1, -1))
        half_turns = ((lengths > 0.85) & (lengths < 1.001)).all()
        flipped = (kept < 0.3 * changed) & (changed > 0.1)
        if half_turns and flipped.sum() >= 2 and (kept <= 3 * changed).all():
            free -= set(group)
            found.append(LikelyRotation("rotvec", group, known="its sign flips at half a turn"))
    return found


def find_rotations(
    frames: Floats, names: Sequence[str], taken: Collection[int] = ()
) -> list[LikelyRotation]:
    """Groups of neighbouring columns, apart from the `taken` ones. `frames` are in their order."""
    if not len(frames):
        return []
    values = np.clip(frames[:: -(-len(frames) // _MOST_FRAMES)].astype(float), -1e6, 1e6)
    words = [[word.lower() for word in _WORD.findall(name)] for name in names]
    free, found = set(range(len(names))) - set(taken), []
    for group in (
        *_matrices(values, words),
        *_quaternions(values, words),
        *_triples(values, words),
    ):
        if free >= set(group.columns):
            free -= set(group.columns)
            named = any(_DELTA_WORDS & set(words[place]) for place in group.columns)
            found.append(replace(group, delta=named or _turns_by_steps(group, frames)))
    return sorted(found, key=lambda group: group.columns)


def _windows(width: int, size: int) -> Iterator[tuple[int, ...]]:
    return (tuple(range(first, first + size)) for first in range(width - size + 1))


def _miss(errors: Floats) -> float:
    """The size of nearly all the errors. A log may hold a few frames of zeros."""
    rank = (errors.size - 1) * 95 // 100
    return float(np.partition(np.abs(errors).ravel(), rank)[rank])


def _varied(values: Floats) -> bool:
    return len(np.unique(values, axis=0)) >= _FEWEST_POSES


def _all_say(words: Sequence[list[str]], group: Sequence[int], said: Callable[[str], bool]) -> bool:
    return all(any(map(said, words[place])) for place in group)


def _matrices(values: Floats, words: Sequence[list[str]]) -> Iterator[LikelyRotation]:
    """Best first: near the identity, a window that is one column off is nearly right too."""
    candidates = list(_windows(values.shape[1], 9))
    for group in _windows(values.shape[1], 6):
        candidates += [group, group[::2] + group[1::2]]
    ranked = []
    squares = np.square(values[:: -(-len(values) // 64)]).T
    for group in candidates:
        if np.mean(abs(squares[list(group[:3])].sum(axis=0) - 1) > _SLACK_IF_NAMED) > 0.5:
            continue  # A few frames rule out most groups.
        first, second = values[:, group[:3]], values[:, group[3:6]]
        products = ((first, first, 1), (second, second, 1), (first, second, 0))
        miss = max(_miss((a * b).sum(axis=1) - wanted) for a, b, wanted in products)
        named = _all_say(words, group, lambda word: word.startswith(("rot", "ori")))
        slack = _SLACK_IF_NAMED if named else _SLACK
        if miss > slack or not (named or _varied(values[:, group])):
            continue
        if len(group) == 6 or _miss(np.cross(first, second) - values[:, group[6:]]) < slack:
            ranked.append((-len(group), not named, miss, group))
    for *_, group in sorted(ranked):
        guess = "taken as rows of the matrix; columns would look the same"
        yield LikelyRotation("matrix" if len(group) == 9 else "6d", group, guess=guess)


def _quaternions(values: Floats, words: Sequence[list[str]]) -> Iterator[LikelyRotation]:
    """Best first: beside small deltas, a w near 1 gives several windows nearly unit length."""
    ranked = []
    for group in _windows(values.shape[1], 4):
        squares = np.square(values[:, group])
        miss = _miss(squares.sum(axis=1) - 1)
        axes = "".join(_axis(words[place]) for place in group)
        named = axes in ("wxyz", "xyzw") or _all_say(words, group, lambda w: w.startswith("quat"))
        if miss > (_SLACK_IF_NAMED if named else _SLACK):
            continue
        # Each column that varies must have its part in keeping the length at 1.
        spread = np.ptp(np.percentile(squares, [1, 99], axis=0), axis=0)
        bound = spread.max() > 4 * miss and (miss < _ROUNDING or 2 * miss < np.sort(spread)[1])
        if named or (bound and _varied(values[:, group])):
            ranked.append((not named, miss, group, axes))
    for _, _, group, axes in sorted(ranked):
        stated = {axes, *words[group[0]]} & {"wxyz", "xyzw"}
        if stated:
            yield LikelyRotation(min(stated), group)
        else:
            kind = "wxyz" if _scalar_comes_first(values[:, group]) else "xyzw"
            yield LikelyRotation(kind, group, guess="the order, wxyz or xyzw, is a guess")


def _axis(words: list[str]) -> str:
    """The x of quat_x, qx or ee.qx.pos."""
    axes = [word[-1] for word in words if re.fullmatch(r"d?q?[wxyz]", word)]
    return axes[-1] if axes else "?"


def _scalar_comes_first(quaternions: Floats) -> bool:
    """Writers often keep w from being negative, and near the identity it is the largest."""
    first, last = (((end >= 0).all(), np.abs(end).mean()) for end in quaternions.T[[0, 3]])
    return bool(first >= last)


def _triples(values: Floats, words: Sequence[list[str]]) -> Iterator[LikelyRotation]:
    for group in _windows(values.shape[1], 3):
        own = [words[place] for place in group]
        shared = set(own[0]).intersection(*own[1:])
        marks = ["".join(word for word in one if word not in shared) for one in own]
        if shared & _RATE_WORDS:
            continue
        after_xyz = group[0] >= 3 and [_axis(words[p - 3]) for p in group] == list("xyz")
        degrees = bool(np.abs(values[:, group]).max() > 1.01 * math.tau)
        if [mark.removeprefix("d") for mark in marks] == ["roll", "pitch", "yaw"]:
            # The joints of a wrist have these names too, and each needs its own bound.
            if not (after_xyz or shared & _POSE_WORDS or shared <= {"action", "delta"}):
                continue
            kind, guess = "euler-xyz", "the axes and their order are a guess"
        elif not _whole_vector(words, group, marks):
            continue
        elif shared & {"euler", "rpy"}:
            kind, guess = "euler-xyz", "the axes and their order are a guess"
        elif "rotvec" in shared or {"axis", "angle"} <= shared or {"rot", "vec"} <= shared:
            kind, guess = "rotvec", None
        elif shared & _ROTATION_WORDS or marks[0].endswith("rx"):
            lengths = np.linalg.norm(values[:, group], axis=1) / (180 if degrees else math.pi)
            kind = "euler-xyz" if lengths.max() > 1.001 else "rotvec"
            guess = "rotation vector or Euler angles, and in which order, is a guess"
        else:
            continue
        yield LikelyRotation(kind, group, degrees=degrees, guess=guess)


def _whole_vector(words: Sequence[list[str]], group: Sequence[int], marks: list[str]) -> bool:
    """Whether the three are all there is of one vector, and not a part of a longer one."""
    if marks == ["0", "1", "2"]:
        fourth = ["3" if word == "2" else word for word in words[group[2]]]
        return fourth not in words
    if [mark.removeprefix("d").removeprefix("r") for mark in marks] != list("xyz"):
        return False
    return [re.sub(r"^(d?r?)x$", r"\1w", word) for word in words[group[0]]] not in words


def _turns_by_steps(group: LikelyRotation, frames: Floats) -> bool:
    """Whether it stays near the identity and changes much between frames, as a delta does.

    A smooth delta fails this test. That is the safer mistake: it is still bounded frame by frame.
    """
    values = frames[: 16 * _MOST_FRAMES, list(group.columns)].astype(float)
    if group.kind in ("wxyz", "xyzw"):
        scalar = group.kind.index("w")
        turn = np.delete(values, scalar, axis=1) * np.sign(values[:, [scalar]])
    elif group.constrained:
        turn = (values[:, :6] - [1, 0, 0, 0, 1, 0]) / 2
    else:
        turn = (np.radians(values) if group.degrees else values) / 2
    if len(turn) < 2 or _miss(turn) > _SMALL_TURN:
        return False
    spread = np.linalg.norm(turn.std(axis=0))
    step = np.median(np.linalg.norm(np.diff(turn, axis=0), axis=1))
    return bool(np.linalg.norm(turn.mean(axis=0)) < spread / 2 and step > spread / 4)
