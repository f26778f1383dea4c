"""Training the policy. Every tokenizer gets the same chunks, steps and learning rates."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from benchlib.corpus import Array

from motionpiece.tokenizer.stream import HeadPlace
from policybench.network import Network, Shelves

Rows = Sequence[Sequence[int]]
_ROUND = 64  # tokens; a product of a new shape has to be compiled first


@dataclass(frozen=True)
class Budget:
    steps: int
    batch: int  # chunks, however many tokens they take
    width: int
    pretrained: bool = False  # whether the backbone is the language model


def train(
    observations: Array,
    encodings: Sequence[Rows],
    vocab_size: int,
    budget: Budget,
    seed: int,
    heads: Sequence[Sequence[HeadPlace]] | None = None,
) -> Network:
    """`encodings` has one or more rows for each observation; each batch draws from one of them.

    With the `heads` of each observation's robot, the targets in a head are soft.
    """
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    longest = 1 + max(len(row) for rows in encodings for row in rows)
    network = Network(observations, vocab_size, longest, budget.width)
    old = network.adopt_language_model() if budget.pretrained else []
    new = [p for p in network.parameters() if not any(p is other for other in old)]
    groups, rates = [{"params": new}, {"params": old}], [1e-3 if old else 3e-3, 2e-4]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rates, budget.steps, pct_start=0.05)

    for step in range(budget.steps):
        picked = rng.integers(len(observations), size=budget.batch)
        rows = [encodings[step % len(encodings)][index] for index in picked.tolist()]
        count = sum(map(len, rows)) + len(rows)
        rows += [()] * (-count % _ROUND)
        lengths = np.array([len(row) + 1 for row in rows])
        targets = torch.tensor([token for row in rows for token in (*row, network.end)])
        owners = np.repeat(np.arange(len(rows)), lengths)
        positions = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        observed = network.observe(observations[picked])
        logits = network(
            observed.index_select(0, torch.from_numpy(owners % len(picked))),
            targets.roll(1),  # each row follows the end of another, which also serves as its start
            torch.from_numpy(positions),
            [Shelves.of(lengths)] * len(network.blocks),
        )
        optimizer.zero_grad()
        # The gradient of the mean cross-entropy, without the passes that its value would take.
        pull = logits.detach().softmax(1)
        soft = np.zeros((len(targets), 3))
        for index, first in zip(picked, np.flatnonzero(positions == 0), strict=False):
            if heads and heads[index]:
                soft[first : first + len(heads[index])] = _spreads(heads[index])
        ids, shares = _soft_targets(targets, *torch.from_numpy(soft).T)
        pull.scatter_add_(1, ids, -shares.bfloat16())
        pull.div_(count)[count:] = 0
        logits.backward(pull)
        optimizer.step()
        schedule.step()
    network.eval()
    return network


@functools.cache
def _spreads(head: Sequence[HeadPlace]) -> Array:
    return np.array([(place.spread, place.first, place.last) for place in head])


def _soft_targets(
    targets: torch.Tensor, spread: torch.Tensor, first: torch.Tensor, last: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the ids around each target, and their shares. A spread of 0 gives the target all."""
    reach = int(3 * spread.max())
    offsets = torch.arange(-reach, reach + 1)
    shares = (-((offsets / spread[:, None].clamp(1e-9)) ** 2) / 2).softmax(1)
    near = (targets[:, None] + offsets).clamp(first[:, None], last[:, None]).long()
    return torch.where(spread[:, None] > 0, near, targets[:, None]), shares
