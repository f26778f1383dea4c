"""Running a trained policy: observations in, chunks of actions out."""

from __future__ import annotations

import numpy as np
import torch
from benchlib.corpus import Array

from motionpiece.adapters.choosing import choose
from policybench.network import Memory, Network
from policybench.tokenizations import Tokenization


def generate(
    network: Network,
    tokenization: Tokenization,
    observations: Array,
    temperature: float = 0,
    median: bool = False,
) -> list[list[int]]:
    """A row for each observation, under the tokenizer's mask.

    A temperature of 0 is greedy or, with `median`, takes that at the head's graded places.
    """
    rows: list[list[int]] = [[] for _ in observations]
    mask = tokenization.mask(len(rows))
    memories = [Memory(len(rows), network.longest, network.width) for _ in network.blocks]
    writing = np.arange(len(rows))
    with torch.no_grad():
        observed, tokens = network.observe(observations), torch.full((len(rows),), network.end)
        for position in range(network.longest - 1):
            logits = network(observed, tokens, torch.tensor(position), memories).float().numpy()
            logits[~mask.allowed(writing)] = -np.inf
            if median and any(place.graded for place in tokenization.head[position:][:1]):
                tokens = choose(torch.from_numpy(logits).softmax(1), True)
            else:
                tokens = torch.from_numpy(_choose(logits, temperature))
            going = torch.nonzero(tokens != network.end)[:, 0]
            if len(going) < len(tokens):
                writing, observed, tokens = writing[going.numpy()], observed[going], tokens[going]
                for memory in memories:
                    memory.keep(going)
            if not len(going):
                break
            for index, token in zip(writing.tolist(), tokens.tolist(), strict=True):
                rows[index].append(token)
                mask.push(index, token)
    return rows


def _choose(logits: Array, temperature: float) -> Array:
    if not temperature:
        return np.asarray(logits.argmax(axis=1))
    summed = torch.from_numpy(logits / temperature).softmax(1).cumsum(1)
    drawn = (1 - torch.rand(len(summed), 1)) * summed[:, -1:]
    return np.asarray(torch.searchsorted(summed, drawn)[:, 0].numpy())
