"""Aids that serve any tokens. Soft targets and the median need a head, so FAST gets these."""

from __future__ import annotations

import numpy as np
from benchlib.corpus import TOLERANCE, Array
from scipy.fft import idct

from policybench.generation import generate
from policybench.network import Network
from policybench.tokenizations import Tokenization
from policybench.training import Rows

_SAMPLES, _TEMPERATURE = 8, 0.7
_ENCODINGS, _DITHERED_WAVES = 8, 3
_DITHER = 1.2 * TOLERANCE


def dithered(tokenization: Tokenization, chunks: Array) -> list[Rows]:
    """Several encodings of each chunk, its slowest waves moved by noise before rounding.

    This stands in for soft targets where ids have no order, as with FAST.
    """
    rng = np.random.default_rng(0)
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
