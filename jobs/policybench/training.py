"""Training the policy. Every tokenizer gets the same chunks, steps and learning rates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from benchlib.corpus import Array
from torch.nn import functional

from policybench.network import LAYERS, Network, Shelves

Rows = Sequence[Sequence[int]]
SoftTargets = tuple[Array, Array]
"""For each id, the ids that share its probability and their shares: both (ids, neighbours)."""


@dataclass(frozen=True)
class Budget:
    steps: int
    batch: int  # chunks, however many tokens they take
    width: int


def train(
    observations: Array,
    encodings: Sequence[Rows],
    vocab_size: int,
    budget: Budget,
    seed: int,
    soft: SoftTargets | None = None,
) -> Network:
    """`encodings` has one or more rows for each observation; each batch draws from one of them."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    longest = 1 + max(len(row) for rows in encodings for row in rows)
    network = Network(observations, vocab_size, longest, budget.width)
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, budget.steps, pct_start=0.05)
    loss_of = _soft_loss(soft) if soft else functional.cross_entropy

    for step in range(budget.steps):
        picked = rng.integers(len(observations), size=budget.batch)
        rows = [encodings[step % len(encodings)][index] for index in picked.tolist()]
        lengths = np.array([len(row) + 1 for row in rows])
        targets = torch.tensor([token for row in rows for token in (*row, network.end)])
        owners = np.repeat(np.arange(len(rows)), lengths)
        positions = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        logits = network(
            network.observe(observations[picked]).index_select(0, torch.from_numpy(owners)),
            targets.roll(1),  # each row follows the end of another, which also serves as its start
            torch.from_numpy(positions),
            [Shelves.of(lengths)] * LAYERS,
        )
        optimizer.zero_grad()
        loss_of(logits, targets).backward()
        optimizer.step()
        schedule.step()
    network.eval()
    return network


def _soft_loss(soft: SoftTargets) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    ids, shares = soft
    end = np.full((1, ids.shape[1]), len(ids))
    neighbours = torch.as_tensor(np.vstack([ids, end]), dtype=torch.int64)
    weights = torch.as_tensor(np.vstack([shares, np.eye(1, ids.shape[1])]), dtype=torch.float32)

    def loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        picked = logits.log_softmax(1).gather(1, neighbours[targets])
        return -(picked * weights[targets]).sum(1).mean()

    return loss
