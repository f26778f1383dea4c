"""From what is said about each dataset of a mixture to the options of one fit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from motionpiece.errors import DatasetError, MotionPieceError
from motionpiece.fit.options import FitRequest
from motionpiece.quantize import rules
from motionpiece.quantize.chunks import Windowing
from motionpiece.quantize.rotations import Rotation
from motionpiece.sources.scanned import Scanned
from motionpiece.tokenizer.robots import ColumnNames, Robot


def with_mixture(
    request: FitRequest, datasets: Sequence[Scanned], layouts: Sequence[Robot]
) -> FitRequest:
    """The request that flags would have made of all that the mixture files say."""
    rates = sorted({rate for dataset in datasets if (rate := dataset.source.listed.fps)})
    if len(rates) > 1:
        raise DatasetError(f"the mixture files differ in fps: {rates[0]:g} and {rates[1]:g}")
    if rates and request.fps not in (None, *rates):
        raise DatasetError(
            f"--fps says {request.fps:g} and the mixture file {rates[0]:g}; drop one of them"
        )
    request = replace(request, fps=rates[0] if rates else request.fps)
    known = ColumnNames.of(layouts)
    pooled = [[known.names[index] for index in known.match(layout)] for layout in layouts]
    said = _Statements(datasets, pooled)
    if tolerances := said.about("tolerance", unnamed=None):
        request = replace(request, tolerance=_tolerances(request.tolerance, tolerances, known))
    if deltas := said.about("delta", unnamed=False):
        request = replace(request, delta=[*rules.patterns_of(request.delta), *deltas])
    if plain := said.about("plain", unnamed=None):
        request = replace(request, plain=[*rules.patterns_of(request.plain), *plain])
    if periods := said.about("angle", unnamed=False):
        flagged = request.angles
        if not isinstance(flagged, Mapping):
            flagged = dict.fromkeys(rules.patterns_of(flagged), math.tau)
        request = replace(request, angles=_joined("--angle", flagged, periods, known))
    if absolute := [*said.about("absolute", unnamed=False), *said.without_state()]:
        request = replace(request, absolute=[*rules.patterns_of(request.absolute), *absolute])
    if rotations := said.rotations():
        request = replace(request, rotations=_rotations(request.rotations, rotations, known))
    return request


def weights_of(datasets: Sequence[Scanned], windowing: Windowing) -> list[float]:
    """How many times each dataset's chunks count."""
    weights = [dataset.source.weight or 1.0 for dataset in datasets]
    if not any(dataset.source.equal_share for dataset in datasets):
        return weights
    chunks = [windowing.count(dataset.lengths) for dataset in datasets]
    return [weight * max(chunks) / count for weight, count in zip(weights, chunks, strict=True)]


class _Statements:
    """A mixture file's patterns are about one dataset's own columns, and positions count in it."""

    def __init__(self, datasets: Sequence[Scanned], pooled: Sequence[Sequence[str]]) -> None:
        self._members = list(zip(datasets, pooled, strict=True))

    def about(self, key: str, unnamed: Any) -> dict[str, Any]:
        """The value that the key gives to each of the tokenizer's columns that it names.

        `unnamed` is what a dataset with this key says of its other columns; None is nothing.
        """
        said: dict[str, tuple[Any, Scanned]] = {}
        for dataset, names, option in self._with(key):
            if isinstance(option, tuple):
                option = dict.fromkeys(option, True)
            try:
                values = rules.per_column(option, dataset.own_columns, unnamed, "it")
            except MotionPieceError as error:
                raise _blame(dataset, key, error) from None
            for name, value in zip(names, values, strict=True):
                if value is None:
                    continue
                earlier, other = said.setdefault(name, (value, dataset))
                if not _same(earlier, value):
                    raise _contradiction(key, name, other, dataset)
        return {name: value for name, (value, _) in said.items() if value is not False}

    def rotations(self) -> list[Rotation]:
        """With the tokenizer's names for their columns. One that datasets share comes once."""
        said: dict[str, tuple[Rotation | None, Scanned]] = {}
        for dataset, names, texts in self._with("rotation"):
            own: dict[str, Rotation | None] = dict.fromkeys(names)
            for text in texts:
                try:
                    rotation = _by_names(Rotation.parse(text), dataset.own_columns, names)
                    if any(own[str(name)] for name in rotation.columns):
                        raise MotionPieceError(f"a column of {text} is in two rotations")
                except MotionPieceError as error:
                    raise _blame(dataset, "rotation", error) from None
                own.update(dict.fromkeys(map(str, rotation.columns), rotation))
            for name, found in own.items():
                earlier, other = said.setdefault(name, (found, dataset))
                if earlier != found:
                    raise _contradiction("rotation", name, other, dataset)
        return list(dict.fromkeys(rotation for rotation, _ in said.values() if rotation))

    def without_state(self) -> list[str]:
        """Beside datasets that are relative to a state, the columns of those that are not."""
        relative = {
            name: dataset
            for dataset, names in self._members
            if dataset.source.relative_to
            for name in names
        }
        others = [
            (d, name) for d, names in self._members if not d.source.relative_to for name in names
        ]
        for dataset, name in others:
            if name in relative:
                raise _contradiction("relative_to", name, relative[name], dataset)
        return [name for _, name in others] if relative else []

    def _with(self, key: str) -> Iterator[tuple[Scanned, Sequence[str], Any]]:
        for dataset, names in self._members:
            if key in dataset.source.listed.column_options:
                yield dataset, names, dataset.source.listed.column_options[key]


def _tolerances(flagged: Any, filed: dict[str, Any], known: ColumnNames) -> dict[Any, Any]:
    """One amount for all columns is a default, for those that the file leaves open."""
    if isinstance(flagged, Iterable) and not isinstance(flagged, (str, Mapping)):
        amounts = rules.per_column(flagged, known.names, None, "tolerance")
        flagged = dict(zip(known.names, amounts, strict=True))
    by_pattern = flagged if isinstance(flagged, Mapping) else {"*": flagged}
    return _joined("--tolerance", by_pattern, filed, known)


def _rotations(flagged: rules.RotationsOption, filed: list[Rotation], known: ColumnNames) -> Any:
    """A flag may repeat the file. The plan refuses any other overlap."""
    given = [flagged] if isinstance(flagged, (str, Rotation)) else flagged
    parsed = [one if isinstance(one, Rotation) else Rotation.parse(one) for one in given]
    return [one for one in parsed if _by_names(one, known.names, known.names) not in filed] + filed


def _by_names(rotation: Rotation, own: Sequence[str], names: Sequence[str]) -> Rotation:
    places = [place for pattern in rotation.columns for place in rules.matching(pattern, own)]
    return replace(rotation, columns=[names[place] for place in places])


def _joined(
    flag: str, flagged: Mapping[Any, Any], filed: dict[str, Any], known: ColumnNames
) -> dict[Any, Any]:
    named: dict[str, Any] = {}
    for pattern, value in flagged.items():
        with suppress(MotionPieceError):  # The plan reports a pattern that matches nothing.
            picked = rules.matching(pattern, known.names) if pattern != "*" else []
            named.update({known.names[index]: value for index in picked})
    for name, value in filed.items():
        if not _same(named.get(name, value), value):
            raise DatasetError(
                f"{flag} says {named[name]} for {name}, and the mixture file {value}; "
                "drop one of them"
            )
    return {**{p: value for p, value in flagged.items() if p not in filed}, **filed}


def _same(first: Any, second: Any) -> bool:
    """A flag gives "0.01" where a file gives 0.01."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(first) == float(second)
    return bool(first == second)


def _blame(dataset: Scanned, key: str, error: Exception) -> DatasetError:
    return DatasetError(f"{dataset.source.listed.file}: the {key} of {dataset.name}: {error}")


def _contradiction(key: str, column: str, first: Scanned, second: Scanned) -> DatasetError:
    return DatasetError(
        f"{first.name} and {second.name} share the column {column} and differ in its {key}; "
        'make them agree, or give each its own "robot"'
    )
