"""What a dataset states of its columns, and what their values show, for `inspect` and `fit`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds import Angle
from motionpiece.sources import noise
from motionpiece.sources.profile import Profile
from motionpiece.sources.rotations import (
    LikelyRotation,
    find_rotations,
    flipping_vectors,
    flips_sign,
    stated_rotation,
)
from motionpiece.sources.scanned import Scanned
from motionpiece.sources.wraps import Wrap, find_spikes, find_wrap


@dataclass(frozen=True)
class Evidence:
    """Columns go by their place in the dataset."""

    profile: Profile
    rotations: tuple[LikelyRotation, ...]
    wraps: dict[int, Wrap]
    spikes: dict[int, float]  # Deltas of an angle, with the turn by which some are off.
    notes: tuple[str, ...]  # What is wrong with the data or with what is stated of it.

    @classmethod
    def of(cls, dataset: Scanned) -> Evidence:
        profile, names, deltas = dataset.profile, dataset.own_columns, dataset.stated_deltas
        rotations, notes = _rotations(dataset)
        known = {
            place for one in rotations if one.known or one.constrained for place in one.columns
        }
        spikes = {p: turn for p in range(len(names)) if (turn := find_spikes(profile, p))}
        free = [p for p in range(len(names)) if not (p in known or p in spikes or deltas[p])]
        wraps = {place: wrap for place in free if (wrap := find_wrap(profile, place))}
        notes += [
            f"{names[place]} has spikes of a whole turn among small steps, as if angles were "
            "subtracted across their seam; they are encoded as they are, and set no tolerance"
            for place in spikes
        ]
        return cls(profile, tuple(rotations), wraps, spikes, tuple(notes))

    def values(self, place: int, most: int | None = None) -> list[Floats]:
        """Returns a column's values in each excerpt, without its spikes."""
        own = [motion[:, place] for motion in self.profile.motions[:most]]
        return list(map(Angle(self.spikes[place]).shortest, own)) if place in self.spikes else own

    def spans(self, place: int, period: float | None) -> Floats:
        """Returns how far a column goes in the episode of each excerpt."""
        if period or place in self.spikes:
            paths = self.values(place)
            return noise.spans(list(map(Angle(period).path, paths)) if period else paths)
        return self.profile.excerpts.spans[:, place]


def _rotations(dataset: Scanned) -> tuple[list[LikelyRotation], list[str]]:
    profile, names = dataset.profile, dataset.own_columns
    frames, found, notes = profile.motion, [], []
    for stated in dataset.stated_rotations:
        if group := stated_rotation(stated, frames):
            found.append(group)
        else:
            notes.append(
                f"meta/modality.json calls {names[stated.columns[0]]} to "
                f"{names[stated.columns[-1]]} a rotation of type {stated.type!r:.40}, "
                "which they are not read as"
            )
    found += flipping_vectors(profile, _places(found))
    for group in find_rotations(frames, names, _places(found)):
        found.append(
            replace(group, known="its sign flips") if flips_sign(group, profile) else group
        )
    for number, group in enumerate(found):
        if (delta := dataset.stated_deltas[group.columns[0]]) is not None:
            found[number] = replace(group, delta=delta)
    return sorted(found, key=lambda group: group.columns), notes


def _places(groups: Sequence[LikelyRotation]) -> set[int]:
    return {place for group in groups for place in group.columns}
