"""The rival without tokens: the same transformer, trained by flow matching on a chunk's frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from benchlib.corpus import Array
from torch import Tensor, nn

from policybench.network import Network, Shelves, quick_products
from policybench.training import Budget

EULER_STEPS = 10
_FREQUENCIES = torch.logspace(0, 2, 16)  # radians over the flow's time, which goes from 0 to 1


class FlowHead(nn.Module):  # type: ignore[misc]
    """Each frame is one position and sees all others. Narrow robots are padded to the widest."""

    def __init__(self, observations: Array, robots: Sequence[Array], width: int) -> None:
        super().__init__()
        self.horizon, self.columns = robots[0].shape[1], max(r.shape[2] for r in robots)
        self.scales = [(r.mean(axis=(0, 1)), r.std(axis=(0, 1)) + 1e-3) for r in robots]
        self.backbone = Network(observations, 0, self.horizon, width)
        self.frames = nn.Linear(self.columns, width)
        self.time = nn.Linear(2 * len(_FREQUENCIES), width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, self.columns))

    def forward(self, observed: Tensor, noisy: Tensor, times: Tensor) -> Tensor:
        """Returns the velocity that leads from noise to a chunk."""
        count, angles = len(noisy), times[:, None] * _FREQUENCIES
        given = observed + self.time(torch.cat([angles.sin(), angles.cos()], 1))
        hidden = self.frames(noisy) + self.backbone.positions.weight + given[:, None]
        hidden = hidden.flatten(0, 1).bfloat16()
        blocked = hidden.new_zeros(count, 1, self.horizon, self.horizon)
        with quick_products():
            for block in self.backbone.blocks:
                hidden = block(hidden, Shelves(torch.arange(len(hidden)), blocked))
        return self.head(hidden.float()).view(noisy.shape)

    def sample(self, observations: Array, robot: int) -> Array:
        mean, spread = self.scales[robot]
        chunks = torch.randn(len(observations), self.horizon, self.columns)
        with torch.no_grad():
            observed = self.backbone.observe(observations)
            for step in range(EULER_STEPS):
                chunks[..., len(mean) :] = 0
                times = torch.full((len(chunks),), step / EULER_STEPS)
                chunks += self(observed, chunks, times) / EULER_STEPS
        return np.asarray(chunks[..., : len(mean)].numpy() * spread + mean)


def train_flow(observations: Array, robots: Sequence[Array], budget: Budget, seed: int) -> FlowHead:
    """`robots` has each robot's chunks, in the order of the observations."""
    torch.manual_seed(seed)
    rng, head = np.random.default_rng(seed), FlowHead(observations, robots, budget.width)
    padded = [
        np.pad((r - mean) / spread, [(0, 0), (0, 0), (0, head.columns - len(mean))], "constant")
        for r, (mean, spread) in zip(robots, head.scales, strict=True)
    ]
    chunks = torch.tensor(np.concatenate(padded), dtype=torch.float32)
    widths = np.repeat([r.shape[2] for r in robots], [len(r) for r in robots])
    present = torch.from_numpy(np.arange(head.columns) < widths[:, None, None])
    optimizer = torch.optim.AdamW(head.parameters(), 3e-3, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, budget.steps, pct_start=0.05)

    for _ in range(budget.steps):
        picked = rng.integers(len(observations), size=budget.batch)
        wanted, used = chunks[picked], present[picked]
        noise, times = torch.randn_like(wanted) * used, torch.rand(budget.batch)
        noisy = torch.lerp(noise, wanted, times[:, None, None])
        velocity = head(head.backbone.observe(observations[picked]), noisy, times)
        optimizer.zero_grad()
        ((velocity - (wanted - noise)) * used).square().mean().backward()
        optimizer.step()
        schedule.step()
    return head
