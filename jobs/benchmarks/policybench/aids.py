"""Ways to get more from the same tokens. FAST is given each of them that it can take."""

from __future__ import annotations

import numpy as np
from benchlib.corpus import TOLERANCE, Array
from scipy.fft import idct

from motionpiece.quantize.bases.cosine.column import Rounding
from motionpiece.tokenizer.dithering import STEPS
from policybench.generation import generate
from policybench.network import Network
from policybench.tokenizations import Ours, Tokenization
from policybench.training import Rows

_SAMPLES, _TEMPERATURE = 8, 0.7
_ENCODINGS, _DITHERED_WAVES = 8, 3
_DITHER = STEPS * Rounding().unit * TOLERANCE / 2  # as large as ours; our grid is half a tolerance


def dithered(tokenization: Tokenization, chunks: Array) -> list[Rows]:
    """Several encodings of each chunk. FAST's slowest waves get their noise before rounding."""
    rng = np.random.default_rng(0)
    if isinstance(tokenization, Ours):
        rows = tokenization.encode(chunks)
        return [tokenization.dither(rows, rng) for _ in range(_ENCODINGS)]
    is_slow = np.arange(chunks.shape[1])[:, None] < _DITHERED_WAVES
    waves = (rng.normal(0, _DITHER, chunks.shape) * is_slow for _ in range(_ENCODINGS))
    return [tokenization.encode(chunks + idct(noise, axis=1, norm="ortho")) for noise in waves]


def by_agreement(network: Network, tokenization: Tokenization, observations: Array) -> Array:
    """For each observation, the chunk nearest to the others among a few samples.

    This is `Tokenizer.most_agreed`, in a form that serves FAST too.
    """
    rows = generate(network, tokenization, observations.repeat(_SAMPLES, axis=0), _TEMPERATURE)
    chunks = tokenization.decode(rows)
    groups = chunks.reshape(-1, _SAMPLES, *chunks.shape[1:])
    return np.array([g[np.abs(g[:, None] - g).sum(axis=(1, 2, 3)).argmin()] for g in groups])
