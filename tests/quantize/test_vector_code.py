"""Tokens and decoded values depend neither on the instructions nor on a chunk's neighbours."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from motionpiece import Tokenizer, _native
from motionpiece.cells import CellCodec
from tests.motions import LAYOUTS, smooth_episodes, windows
from tests.reference.random_cases import random_cells, random_layout, random_rules

PLAIN_RUN = """
import pickle, sys
from motionpiece import _native
found = []
for codec, given, options in pickle.load(sys.stdin.buffer):
    rows = codec.encode(given)
    found.append((rows, codec.decode(rows, **options).tobytes()))
pickle.dump((_native.USES_AVX2, found), sys.stdout.buffer)
"""


def lively_case(layout, horizon):
    """Smooth chunks, and ones whose noise and jumps need the search and corrections."""
    rng = np.random.default_rng(horizon)
    episodes = smooth_episodes(horizon, 2, horizon + 40)
    tokenizer = Tokenizer.fit(episodes, horizon, 0.01, 2048, 20, delta=[2], **LAYOUTS[layout])
    chunks = windows(episodes, horizon)
    chunks += rng.normal(size=chunks.shape) * rng.choice([0, 0.003, 0.03], (len(chunks), 1, 3))
    chunks[::5, horizon // 2 :] += 0.2
    return tokenizer, chunks.astype(np.float32 if horizon % 2 else float), {}


def cell_case(seed, chunks, horizon):
    rng = np.random.default_rng(seed)
    bins, zero = random_layout(rng, rng.integers(1, 5), most_bins=3)
    codec = CellCodec(bins, zero, (), 8, random_rules(rng, bins, zero, 8, 60))
    cells = random_cells(rng, bins, zero, chunks, horizon).astype(np.int32 if seed % 2 else int)
    return codec, cells, {"horizon": horizon, "active": cells[:, 0] >= 0}


@pytest.mark.skipif(not _native.USES_AVX2, reason="this process runs the plain code too")
def test_the_plain_code_gives_the_same_tokens_and_values():
    cases = [lively_case(layout, horizon) for layout in LAYOUTS for horizon in (3, 45, 130)]
    cases += [cell_case(seed, 20, 37) for seed in range(4)]
    plain = subprocess.run(
        [sys.executable, "-c", PLAIN_RUN],
        input=pickle.dumps(cases),
        stdout=subprocess.PIPE,
        env={**os.environ, "MOTIONPIECE_PLAIN_CODE": "1"},
        check=True,
    )
    used_avx2, found = pickle.loads(plain.stdout)
    assert not used_avx2
    for (codec, given, options), (rows, values) in zip(cases, found, strict=True):
        assert codec.encode(given) == rows
        assert codec.decode(rows, **options).tobytes() == values


# At 1,024 frames a batch ends early.
@pytest.mark.parametrize("horizon", [5, 64, 65, 1024])
@pytest.mark.parametrize("seed", range(4))
def test_a_row_is_the_same_in_a_batch_as_alone(seed, horizon):
    codec, cells, _ = cell_case(seed, 150, horizon)
    assert codec.encode(cells) == [codec.encode(chunk[None])[0] for chunk in cells]
