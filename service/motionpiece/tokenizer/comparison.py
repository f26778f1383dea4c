"""What differs between two tokenizers, and whether a policy trained on one can use the other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from motionpiece.quantize.column import Column
from motionpiece.tokenizer.envelope import in_own_units
from motionpiece.tokenizer.lineage import descends_from
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.tokenizer import Tokenizer


@dataclass(frozen=True)
class Comparison:
    usable: bool  # Can a policy that was trained on the first tokenizer decode with the second?
    verdict: str  # That answer as a sentence, with its reason.
    differences: list[str]


def compare(first: Tokenizer, second: Tokenizer) -> Comparison:
    old, new = first._model, second._model
    differences = list(_differences(old, new))
    if old.fingerprint == new.fingerprint and old.spans == new.spans:
        return Comparison(True, "They are the same tokenizer.", differences)
    if not (descends_from(new, old.fingerprint, [old.state_columns]) or _same_ids(old, new)):
        verdict = "Their ids mean different motions, so a policy trained on A cannot use B."
        return Comparison(False, verdict, differences)
    verdict = "Every id of A means the same in B, so a policy trained on A can use B."
    if (added := new.codec.vocab_size - old.codec.vocab_size) > 0:
        verdict += f" B also writes {added:,} new ids, which the policy has yet to learn."
    if len(new.columns) > len(old.columns):
        verdict += " B has more columns, so say which are in use when you decode."
    if old.spans != new.spans[: len(old.spans)]:
        verdict += " B holds its chunks within another envelope."
    return Comparison(True, verdict, differences)


def _same_ids(old: Model, new: Model) -> bool:
    """Says whether they differ in their envelope alone."""
    unrelated = {"envelope": None, "ancestors": None}
    return {**old.content(), **unrelated} == {**new.content(), **unrelated}


def _differences(old: Model, new: Model) -> Iterator[str]:
    yield from _changed("", _facts(old), _facts(new))
    before, after = _columns(old), _columns(new)
    for side, own, other in (("A", before, after), ("B", after, before)):
        if alone := [name for name in own if name not in other]:
            yield f"only {side} has {', '.join(alone)}"
    shared = [name for name in before if name in after]
    if shared != [name for name in after if name in before]:
        yield "the columns are in another order"
    for name in shared:
        yield from _changed(f"{name}: ", before[name], after[name])
    merges = old.codec.temporal_merges
    if merges != new.codec.temporal_merges[: len(merges)]:
        yield "the merges differ"


def _changed(prefix: str, before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    for what, value in before.items():
        if value != after[what]:
            yield f"{prefix}{what} is {value} in A and {after[what]} in B"


def _facts(model: Model) -> dict[str, Any]:
    return {
        "the format": model.content()["format_version"],
        "the basis": model.version.basis.name,
        "the horizon": model.horizon,
        "the rate": f"{model.fps:g} Hz" if model.fps else "not set",
        "the number of ids": model.codec.vocab_size,
    }


def _columns(model: Model) -> dict[str, dict[str, str]]:
    def facts(column: Column, low: float, high: float) -> dict[str, str]:
        return {
            "the kind": ", ".join(column.labels) or column.kind.name,
            "the tolerance": f"{column.tolerance:.4g}",
            "the envelope": f"{low:.4g} to {high:.4g}",
        }

    ends = zip(model.columns, *in_own_units(model.columns, model.spans), strict=True)
    return {column.name: facts(column, low, high) for column, low, high in ends}
