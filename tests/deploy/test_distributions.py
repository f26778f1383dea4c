"""The distribution for policy code is the same package, with NumPy as its only requirement."""

import subprocess
import sys

import pytest

from motionpiece import __version__
from tests.shared_data import ROOT

tomllib = pytest.importorskip("tomllib")

POLICY_CODE = """
import sys
allowed = {*sys.stdlib_module_names, "numpy", "motionpiece"}

class NumPyAlone:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in allowed:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, NumPyAlone())
import numpy as np
import motionpiece.adapters
from motionpiece import Tokenizer

episode = np.sin(np.arange(100)[:, None] / [5, 9])
Tokenizer.fit([episode], 10, basis="cosine").save("tokenizer.json")
for tok in (Tokenizer.load("tokenizer.json"), Tokenizer.pretrained(10, 2)):
    row = tok.encode(episode[:10])
    assert tok.stream().allowed()[row[0]]
    print((abs(tok.decode(row) - episode[:10]) <= tok.tolerance).all())
"""


def test_the_two_distributions_agree():
    folders = ROOT, ROOT / "runtime"
    full, runtime = (tomllib.loads((folder / "pyproject.toml").read_text()) for folder in folders)
    assert runtime["build-system"] == full["build-system"]
    assert runtime["project"]["version"] == full["project"]["version"] == __version__
    assert runtime["project"]["requires-python"] == full["project"]["requires-python"]
    (numpy,) = runtime["project"]["dependencies"]
    assert numpy.startswith("numpy") and numpy in full["project"]["dependencies"]


def test_policy_code_needs_numpy_alone(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", POLICY_CODE], cwd=tmp_path, text=True)
    assert printed.split() == ["True", "True"]
