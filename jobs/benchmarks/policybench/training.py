"""Training the policy. Every tokenizer gets the same chunks, steps and learning rates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from benchlib.corpus import Array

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
    soft: Sequence[Array] | None = None,
) -> Network:
    """`encodings` has one or more rows for each observation; each batch draws from one of them.

    `soft` has the weights that `adapters.soft_targets` gives the first tokens of each row.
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
    reach = max(weights.shape[1] for weights in soft) // 2 if soft else 0
    offsets = torch.arange(-reach, reach + 1)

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
        shares = np.tile(offsets.numpy() == 0, (len(targets), 1)).astype(np.float32)
        starts = np.flatnonzero(positions == 0)
        for weights, first in zip([soft[n] for n in picked] if soft else (), starts, strict=False):
            margin = reach - weights.shape[1] // 2
            shares[first : first + len(weights), margin : len(offsets) - margin] = weights
        near = (targets[:, None] + offsets).clamp(0, network.end)
        pull.scatter_add_(1, near, -torch.from_numpy(shares).bfloat16())
        pull.div_(count)[count:] = 0
        logits.backward(pull)
        optimizer.step()
        schedule.step()
    network.eval()
    return network
