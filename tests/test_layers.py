"""Imports run one way, and the heavy libraries each stay in their own place."""

import ast
from graphlib import TopologicalSorter

from tests.shared_data import ROOT

PACKAGE = ROOT / "service" / "motionpiece"
ORDER = """errors progress _native stores storage shell documents cells quantize tokenizer sources
datasets outputs loss execution fit pipeline probe evaluation auditing
adapters notebook cli __main__"""
FITS_ITSELF = PACKAGE / "tokenizer" / "tokenizer.py"  # `Tokenizer.fit` calls on a later stage
HOMES = {"ray": "execution", "cupy": "loss"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if file == FITS_ITSELF and getattr(node, "module", "") == "motionpiece.notebook.fitting":
            continue  # imported when `fit` is called
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_each_stage_imports_only_earlier_ones():
    rank = {stage: place for place, stage in enumerate(ORDER.split())}
    for file in sorted({*PACKAGE.rglob("*.py")} - {PACKAGE / "__init__.py"}):
        stage = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for top, *rest in imports(file):
            assert HOMES.get(top, stage) == stage, f"{file} imports {top}"
            if top == "motionpiece" and rest and (file, rest[0]) != (FITS_ITSELF, "fit"):
                assert rank.get(rest[0], 0) <= rank[stage], f"{file} imports {rest[0]}"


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
