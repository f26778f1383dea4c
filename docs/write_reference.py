"""Writes docs/api.md from the docstrings.

python docs/write_reference.py
"""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
# The names to describe of each module. None stands for all that it exports.
MODULES = {
    "": None,
    ".adapters": None,
    ".torch": None,
    ".ray": None,
    ".datasets": ("open_dataset", "Selection"),
    ".evaluation": ("Evaluation", "TokenizerResult", "score_logits"),
    ".loss": None,
    ".probe": ("run_probe",),
    ".cells": ("CellCodec", "train"),
}
# Users get these from calls, and never construct them.
RETURNED = {"Tokenizer", "Stream", "RowStatus", "RepairError", "Evaluation", "TokenizerResult"}
# Members that serve the package's other modules or a host, and no user.
UNLISTED = {
    *("apply", "parse", "split", "episode_ranges", "rules", "match_columns", "columns_of"),
    *("windowing", "state_columns", "register_for_auto_class", "bpe_tokenizer", "scale"),
    *("resized", "applied_to", "Selection.of", "Encoder.encode", "atom_ids"),
}
_INTRODUCTION = """# Python reference

Generated from the docstrings by `python docs/write_reference.py`. In shapes, B is a batch, H the
horizon, T an episode's frames and D the columns. [The algorithm](algorithm.md) defines atoms, tiers
and merges.
"""
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?: {4}.*\n?)+)", re.MULTILINE)


class _Text(str):
    """A default that a signature shows without quotes."""

    __repr__ = str.__str__


def parameters(function: Any) -> str:
    """The signature without `self` and without types."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # An exception's constructor has none.
        return ""
    shown = [
        parameter.replace(annotation=parameter.empty, default=_default(parameter))
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(signature.replace(parameters=shown, return_annotation=signature.empty))


def _default(parameter: inspect.Parameter) -> Any:
    plain = isinstance(parameter.default, (str, int, float, tuple, type(None)))
    return parameter.default if plain or parameter.default is parameter.empty else _Text("...")


def prose(thing: Any) -> str:
    """The docstring, with its sections as Markdown."""

    def section(found: re.Match[str]) -> str:
        items = re.split(r"\n(?=\S)", textwrap.dedent(found[2]).strip())
        if found[1] == "Returns":
            return f"**Returns** {' '.join(found[2].split())}\n"
        lines = (re.sub(r"^([\w*, ]+):", r"- `\1`:", " ".join(item.split())) for item in items)
        return "**Raises**\n\n" * (found[1] == "Raises") + "\n".join(lines) + "\n"

    text = inspect.cleandoc(thing.__doc__ or "")
    made_up = inspect.isclass(thing) and text.startswith(f"{thing.__name__}(")
    return "" if made_up else _SECTION.sub(section, text).strip()


def members(owner: type) -> Iterator[str]:
    """The members that have a docstring. Those that no other text shows are only named."""
    named = []
    if dataclasses.is_dataclass(owner) and owner.__name__ in RETURNED:
        named = [field.name for field in dataclasses.fields(owner)]
    described = []
    ours = [base for base in owner.__mro__ if base.__module__.startswith("motionpiece")]
    for name, member in (item for base in ours for item in vars(base).items()):
        is_property = isinstance(member, (property, cached_property))
        is_method = inspect.isfunction(member) or isinstance(member, (classmethod, staticmethod))
        unlisted = name.startswith("_") or {name, f"{owner.__name__}.{name}"} & UNLISTED
        if unlisted or not (is_property or is_method):
            continue
        if text := prose(member):
            call = "" if is_property else parameters(getattr(owner, name))
            described.append(f"**`.{name}{call}`** {text}")
        elif is_property:
            named.append(name)
    if named := [f"`{name}`" for name in named if f"`{name}`" not in prose(owner)]:
        yield f"It has {', '.join(named)}."
    yield from described


def blocks() -> Iterator[str]:
    yield _INTRODUCTION.strip()
    for suffix, names in MODULES.items():
        module = importlib.import_module(f"motionpiece{suffix}")
        yield f"## `{module.__name__}`"
        # The class that matters most comes first.
        for name in sorted(names or module.__all__, key=lambda name: name != "Tokenizer"):
            thing = getattr(module, name)
            if not callable(thing) or thing.__name__ != name:  # A constant, or a second name.
                continue
            yield f"### `{name}`"
            if name not in RETURNED and (call := parameters(thing)):
                yield f"`{name}{call}`"
            yield prose(thing)
            if inspect.isclass(thing):
                yield from members(thing)


def page() -> str:
    return "\n\n".join(filter(None, blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
