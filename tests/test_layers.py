"""Imports run one way, and the heavy libraries each stay in their own place."""

import ast
from graphlib import TopologicalSorter

from tests.shared_data import ROOT

PACKAGE = ROOT / "service" / "motionpiece"
# `tokenizer.tokenizer` is the public class. It can fit, so it comes after `fit`, which knows only
# the core in the rest of its folder.
ORDER = """errors progress _native stores storage shell documents cells quantize tokenizer sources
loss execution datasets outputs fit tokenizer.tokenizer tokenizer.comparison fitting inspecting
encoded ray probe evaluation auditing adapters torch cli __main__"""
HOMES = {"ray": "execution", "cupy": "loss"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def rank(parts):
    stages = ORDER.split()
    return next((stages.index(s) for s in (".".join(parts[:2]), parts[0]) if s in stages), 0)


def test_each_stage_imports_only_earlier_ones():
    for file in sorted({*PACKAGE.rglob("*.py")} - {PACKAGE / "__init__.py"}):
        own = file.relative_to(PACKAGE).with_suffix("").parts
        assert own[0] in ORDER.split()
        for top, *rest in imports(file):
            assert HOMES.get(top, own[0]) == own[0], f"{file} imports {top}"
            if top == "motionpiece" and rest:
                assert rank(rest) <= rank(own), f"{file} imports {'.'.join(rest)}"


def test_no_module_imports_itself_through_others():
    names = {
        file: ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        )
        for file in PACKAGE.rglob("*.py")
    }
    del names[PACKAGE / "__init__.py"]  # `from motionpiece import _native` names it
    modules = set(names.values())

    def module_of(parts):
        return ".".join(parts) if ".".join(parts) in modules else ".".join(parts[:-1])

    graph = {
        name: {module_of(parts) for parts in imports(file)} & modules
        for file, name in names.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == modules
