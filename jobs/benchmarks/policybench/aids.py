"""Ways to get more from the same tokens. FAST can take each of them too."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
from benchlib.corpus import TOLERANCE, Array
from scipy.fft import idct

from motionpiece import Tokenizer
from policybench.generation import generate
from policybench.network import Network
from policybench.tokenizations import Fast, Ours, Tokenization
from policybench.training import Rows, SoftTargets

_SAMPLES, _TEMPERATURE = 8, 0.7
_ENCODINGS, _DITHERED_WAVES, _DITHER = 8, 5, 1.7 * TOLERANCE
_NEIGHBOURS = 16

Meaning = tuple[Hashable, dict[Hashable, float]]
"""What a token must share with its neighbours, and the steps that it adds to each coefficient."""


def by_agreement(network: Network, tokenization: Tokenization, observations: Array) -> Array:
    """For each observation, the chunk nearest to the others among a few samples."""
    rows = generate(network, tokenization, observations.repeat(_SAMPLES, axis=0), _TEMPERATURE)
    groups = [rows[first : first + _SAMPLES] for first in range(0, len(rows), _SAMPLES)]
    return tokenization.decode([group[_most_agreed(tokenization, group)] for group in groups])


def _most_agreed(tokenization: Tokenization, rows: Rows) -> int:
    if isinstance(tokenization, Ours) and tokenization.tokenizer.basis == "cosine":
        return tokenization.tokenizer.most_agreed(rows)
    chunks = tokenization.decode(rows)
    return int(np.abs(chunks[:, None] - chunks).sum(axis=(1, 2, 3)).argmin())


def dithered(tokenization: Tokenization, chunks: Array) -> list[Rows]:
    """More encodings of each chunk, its slowest waves moved by up to a step before rounding."""
    rng, encodings = np.random.default_rng(0), list[Rows]()
    for _ in range(_ENCODINGS - 1):
        waves = np.zeros(chunks.shape)
        waves[:, :_DITHERED_WAVES] = rng.uniform(
            -_DITHER, _DITHER, waves[:, :_DITHERED_WAVES].shape
        )
        encodings.append(tokenization.encode(chunks + idct(waves, axis=1, norm="ortho")))
    return encodings


def soft_targets(tokenization: Tokenization) -> SoftTargets:
    """Each token shares its probability with those of its shape, by a Gaussian of one step."""
    if isinstance(tokenization, Fast):
        texts = map(tokenization.fast.bpe.id_to_token, range(tokenization.vocab_size))
        meanings: Sequence[Meaning] = [(len(t), dict(enumerate(map(ord, t)))) for t in texts]
    else:
        assert isinstance(tokenization, Ours), "bins take no aids"
        meanings = _our_meanings(tokenization.tokenizer)
    places = list({place for _, steps in meanings for place in steps})
    points = np.array([[steps.get(place, 0) for place in places] for _, steps in meanings], float)
    distances = np.array([np.square(points - point).sum(axis=1) for point in points])
    distances[np.array([[a != b for a, _ in meanings] for b, _ in meanings])] = np.inf
    ids = np.argsort(distances, axis=1, kind="stable")[:, :_NEIGHBOURS]
    weights = np.exp(-np.take_along_axis(distances, ids, 1) / 2)
    return ids, weights / weights.sum(axis=1, keepdims=True)


def _our_meanings(tokenizer: Tokenizer) -> list[Meaning]:
    slots: list[tuple[int, bool, Array]] = []  # the column, is it a level?, and each cell's steps
    for index, column in enumerate(tokenizer.columns):
        if column.states_level:
            slots.append(
                (index, True, np.array(column.levels) / (column.step if column.kind.exact else 1))
            )
        units = np.cumprod([1, *column.bases[:-1]])
        digits = [
            (index, False, u * (np.arange(b) - b // 2))
            for u, b in zip(units, column.bases, strict=True)
        ]
        slots += digits[::-1] if tokenizer.basis == "cosine" else digits
    slots.append((-1, True, np.zeros(1)))  # the end of a tier

    meanings: list[Meaning] = []
    for atoms in map(tokenizer.codec.spell, range(tokenizer.vocab_size)):
        steps: dict[Hashable, float] = {}
        for tier, slot, cell in atoms:
            place = tier, slots[slot][0]
            steps[place] = steps.get(place, 0) + slots[slot][2][cell]
        meanings.append((tuple((tier, slot) for tier, slot, _ in atoms if slots[slot][1]), steps))
    return meanings
