"""Imports run one way, and the heavy libraries each stay in their own place."""

import ast

from tests.shared_data import ROOT

PACKAGE = ROOT / "service" / "motionpiece"
ORDER = """errors _native storage documents cells quantize tokenizer datasets cluster pipeline loss
probe evaluation adapters cli __main__"""
HOMES = {"ray": "cluster", "cupy": "loss"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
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
            if top == "motionpiece" and rest:
                assert rank.get(rest[0], 0) <= rank[stage], f"{file} imports {rest[0]}"
