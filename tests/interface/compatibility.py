"""Decides whether code that was written for one listed interface still works with another."""

import ast
import re
from typing import NamedTuple


class Parameter(NamedTuple):
    position: int | None  # None if it can only be given by name
    default: str | None  # None if it is required


def breaks(released, current):
    """One message for each thing in `released` that `current` no longer offers."""
    for name, facts in released.items():
        if name not in current:
            yield f"{name} is gone"
            continue
        for fact in facts:
            if not any(_covers(offered, fact) for offered in current[name]):
                yield f"{name} had `{fact}` and now has `{'; '.join(current[name])}`"
    for name, facts in current.items():
        required = "takes a value" in facts and "optional" not in facts
        command = " ".join(name.split()[:2])
        if required and name not in released and command in released:
            yield f"{name} is new and required"


def unannounced(released, current, changes):
    """The breaks whose name, or that of a module or class that is gone, is not in `changes`."""
    named = set(re.findall(r"`([^`]+)`", changes))

    def announced(name):
        return any(name == one or name.endswith((f".{one}", f" {one}")) for one in named)

    def is_gone(name):
        return not any(other == name or other.startswith(f"{name}.") for other in current)

    for message in breaks(released, current):
        parts = re.split(" is gone| had `| is new", message)[0].split(".")
        name, *owners = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
        if not (announced(name) or any(is_gone(one) and announced(one) for one in owners)):
            yield message


def _covers(offered, promised):
    if not (offered.startswith("(") and promised.startswith("(")):
        return offered == promised
    old, new = _parameters(promised), _parameters(offered)
    kept = all(
        name in new
        and parameter.position in (None, new[name].position)
        and parameter.default in (None, new[name].default)
        for name, parameter in old.items()
    )
    return kept and all(new[name].default is not None for name in new.keys() - old.keys())


def _parameters(signature):
    given = ast.parse(f"def f{signature}: pass").body[0].args
    ordered = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(ordered) - len(given.defaults)) + given.defaults + given.kw_defaults
    parameters = {
        argument.arg + "/" * (argument in given.posonlyargs): Parameter(
            place if argument in ordered else None, default and ast.unparse(default)
        )
        for place, (argument, default) in enumerate(
            zip(ordered + given.kwonlyargs, defaults, strict=True)
        )
    }
    rests = {"*": given.vararg, "**": given.kwarg}
    return parameters | {stars: Parameter(None, "()") for stars in rests if rests[stars]}
