"""Each stated limit, just inside and just outside, in a process with capped memory and time."""

import os
import resource
import subprocess
import sys

import pytest

PRELUDE = """
import numpy as np
from motionpiece import Tokenizer, cells
rng = np.random.default_rng(0)

def fit(frames=8, columns=2, horizon=4, **options):
    episode = rng.normal(size=(frames, columns)).cumsum(axis=0)
    tok = Tokenizer.fit([episode], horizon, **options)
    tok.save("t.json")
    tok, chunk = Tokenizer.load("t.json"), episode[:horizon]
    assert (abs(tok.decode(tok.encode(chunk)) - chunk) <= tok.tolerance).all()
    assert tok.stream().allowed().any()
    return tok

def train(slots=1, lookahead=8):
    given = rng.integers(2, size=(4, 40, slots))
    codec = cells.train(given, [2] * slots, [0] * slots, slots + 20, lookahead)
    assert (codec.decode(codec.encode(given), 40) == given).all()

def load(size):
    fit()
    with open("t.json", "ab") as file:
        file.write(b" " * (size - file.tell()))
    Tokenizer.load("t.json")

def spell(count):
    # One token of 1,024 atoms, and then many tokens that each hold it and one atom more.
    merges = [(0, 1, 0), *((1025 + n, n + 2, 0) for n in range(1022))]
    merges += [(2047, n % 1024, 1 + n // 1024) for n in range(count)]
    cells.CellCodec([2] * 1024, [0] * 1024, (), 32, merges)
"""

LIMITS = {
    "columns": ("fit(columns=N, vocab_size=8192)", 128),
    "horizon": ("fit(1100, 64, N, stride=500)", 1024),
    "vocabulary": ("assert fit(9000, 3, 20, tolerance=0.2, vocab_size=N).vocab_size == N", 65536),
    "slots": ("train(slots=N)", 1024),
    "lookahead": ("train(lookahead=N)", 32),
    "file size": ("load(N)", 16 * 2**20),
    "atoms in all tokens": ("spell(N)", (2**24 - 1024 - sum(range(2, 1025))) // 1025),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_reachable_and_one_more_is_refused(name, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (90, 90))

    statement, limit = LIMITS[name]
    program = f"""{PRELUDE}
N = {limit}
{statement}
N += 1
try:
    {statement}
except ValueError as error:
    print("refused:", error)
"""
    result = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        preexec_fn=cap,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    assert result.stdout.startswith("refused:"), result.stderr
