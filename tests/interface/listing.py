"""Lists what users can import, call and type, as {name: facts about it}.

`python -m tests.interface.listing` prints the list of the motionpiece that is installed. Each
release stores that output in this folder.
"""

import importlib.util
import inspect
import pkgutil

import click

import motionpiece
from motionpiece.adapters import MotionPieceProcessor
from motionpiece.cli.program import command_line
from motionpiece.execution import InProcess
from tests.formats.cases import GOLDEN

# Users get these classes from calls and never construct them, so only their members are listed.
RETURNED = {
    *("Tokenizer", "Stream", "RowStatus", "Executor", "ShardSpec"),
    *("Dataset", "Unit", "Episodes", "Skipped", "Description", "ColumnSummary"),
    *("Evaluation", "TokenizerResult", "Score", "ProbeResult"),
}
# Members without an underscore that no page names and only the package's own modules use.
INTERNAL = {
    *("native", "to_native", "to_json", "from_json", "Limits.apply"),
    *("Column.origin", "Column.step", "Column.states_level", "Column.atom_count"),
    *("Executor.shards", "InProcess.shards", "ShardSpec.make", "ShardSpec.label"),
    *("Dataset.index", "Dataset.listing", "Dataset.recipe", "Dataset.data_files"),
    *("Unit.pieces", "Unit.recipe", "Unit.data_files", "Episodes.file_of_row"),
}

_PLAIN = (str, int, float, type(None))


def current_interface():
    return dict(sorted(_python_names())) | dict(sorted(_command_line()))


def to_text(interface):
    return "".join(
        f"{name}{': ' if facts else ''}{'; '.join(facts)}\n" for name, facts in interface.items()
    )


def from_text(text):
    lines = (line.partition(": ") for line in text.splitlines() if not line.startswith("#"))
    return {name: facts.split("; ") if facts else [] for name, _, facts in lines}


def _python_names():
    tokenizer = motionpiece.Tokenizer.load(GOLDEN / "schemes.json")
    # Attributes that a constructor sets show only on an instance.
    samples = [tokenizer, tokenizer.stream(), tokenizer.codec, MotionPieceProcessor(tokenizer)]
    instances = {type(sample): sample for sample in [*samples, InProcess()]}
    folders = [found.name for found in pkgutil.iter_modules(motionpiece.__path__) if found.ispkg]
    if not importlib.util.find_spec("torch"):
        folders.remove("torch")

    yield "motionpiece.__version__", []
    for package in ["motionpiece", *(f"motionpiece.{folder}" for folder in folders)]:
        module = importlib.import_module(package)
        for name in getattr(module, "__all__", ()):
            value = getattr(module, name)
            yield f"{package}.{name}", _facts(name, value)
            if inspect.isclass(value) and not issubclass(value, Exception):
                yield from _members(f"{package}.{name}", instances.get(value, value))
    # The classes of these have no documented import, so they are free to move.
    yield from _members("motionpiece.Tokenizer.columns[0]", tokenizer.columns[0])


def _facts(name, value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return [f"is a {base.__name__}" for base in value.__mro__[1:-3]]
    if callable(value):
        return [] if name in RETURNED else [_signature(value)]
    return [f"equals {value!r}"] if isinstance(value, _PLAIN) else []


def _members(path, owner):
    kind = owner if inspect.isclass(owner) else type(owner)
    fields = {name for base in kind.__mro__ for name in inspect.get_annotations(base)}
    for name in {*dir(owner), *fields}:
        hidden = name.startswith("_") and name != "__call__"
        if hidden or INTERNAL & {name, f"{kind.__name__}.{name}"}:
            continue
        member = getattr(kind, name, None)
        if name in fields:  # the class holds its default
            member = None
        yield f"{path}.{name}", [_signature(member)] if callable(member) else []


class _Object:
    """Stands for a default that is no literal."""

    def __repr__(self):
        return "..."


def _signature(function):
    def shown(default):
        literal = isinstance(default, _PLAIN) or default in ((), inspect.Parameter.empty)
        return default if literal else _Object()

    parameters = [
        parameter.replace(annotation=parameter.empty, default=shown(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _command_line():
    for name, command in {"": command_line, **command_line.commands}.items():
        path = f"motionpiece {name}".strip()
        yield path, ["command"]
        arguments = [given for given in command.params if isinstance(given, click.Argument)]
        for given in command.params:
            spellings = [*given.opts, *given.secondary_opts]
            if given in arguments:
                spellings = [f"<argument {arguments.index(given) + 1}>"]
            yield from ((f"{path} {spelling}", _option_facts(given)) for spelling in spellings)


def _option_facts(option):
    """Each fact is something that a user's script may rely on, so gaining one breaks nothing."""
    flag = getattr(option, "is_flag", False)
    facts = ["flag" if flag else "takes a value"]
    if not option.required:
        facts.append("optional")
    if option.multiple or option.nargs == -1:
        facts.append("repeats")
    if isinstance(option.default, str | int | float) and option.default is not False:
        facts.append(f"default {option.default!r}")
    return facts + [f"accepts {choice}" for choice in getattr(option.type, "choices", ())]


if __name__ == "__main__":
    print(f"# What motionpiece {motionpiece.__version__} offers. Written by listing.py.")
    print(to_text(current_interface()), end="")
