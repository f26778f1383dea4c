"""The policy: a causal transformer that writes a row of tokens for an observation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from benchlib.corpus import Array
from torch import Tensor, nn
from torch.nn import functional

LAYERS = 2
LANGUAGE_MODEL = "distilbert/distilgpt2"
_OBSERVER_WIDTH = 256
_SHELF_STEP = 16  # attention is quickest on a multiple of this many tokens


def quick_products() -> torch.autocast:
    """Activations are bfloat16, which a recent CPU multiplies five times as quickly."""
    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)


def _heads(width: int) -> int:
    return max(4, width // 64)


@dataclass(frozen=True)
class Shelves:
    """Rows of tokens laid end to end on shelves of one length, so that little is padding."""

    places: Tensor  # of each token, counting through all shelves
    blocked: Tensor  # (shelves, 1, length, length): -inf where a token may not attend

    @classmethod
    def of(cls, lengths: Array) -> Shelves:
        size = -(-int(lengths.max()) // _SHELF_STEP) * _SHELF_STEP
        starts, filled = np.empty_like(lengths), np.zeros_like(lengths)
        for row in np.argsort(-lengths, kind="stable").tolist():
            shelf = (filled + lengths[row] <= size).argmax()
            starts[row] = shelf * size + filled[shelf]
            filled[shelf] += lengths[row]
        places = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
        places += np.arange(len(places))
        owner = np.full(np.count_nonzero(filled) * size, -1)
        owner[places] = np.repeat(np.arange(len(lengths)), lengths)
        rows = owner.reshape(-1, 1, size, 1)
        visible = (rows == rows.swapaxes(2, 3)) & np.tri(size, dtype=bool)
        blocked = np.where(visible, np.float32(0), np.float32(-np.inf))
        return cls(torch.from_numpy(places), torch.from_numpy(blocked).bfloat16())

    def attend(self, projected: Tensor) -> Tensor:
        """(tokens, 3 * width) queries, keys and values to (tokens, width)."""
        count, _, size, _ = self.blocked.shape
        laid = projected.new_zeros(count * size, projected.shape[1])
        heads = _heads(projected.shape[1] // 3)
        laid = laid.index_copy_(0, self.places, projected).view(count, size, 3, heads, -1)
        query, key, value = laid.permute(2, 0, 3, 1, 4).contiguous()
        # On a CPU this is several times as quick as `scaled_dot_product_attention`.
        scores = torch.add(self.blocked, query @ key.mT, alpha=query.shape[-1] ** -0.5)
        mixed = scores.softmax(-1) @ value
        return mixed.transpose(1, 2).reshape(count * size, -1).index_select(0, self.places)


class Memory:
    """One layer's keys and values so far, while a batch of rows is generated."""

    def __init__(self, rows: int, longest: int, width: int) -> None:
        self._stored = torch.empty(2, rows, _heads(width), longest, width // _heads(width))
        self._length = 0

    def attend(self, projected: Tensor) -> Tensor:
        parts = projected.view(len(projected), 3, self._stored.shape[2], -1).transpose(0, 1)
        self._stored[:, :, :, self._length] = parts[1:]
        self._length += 1
        key, value = self._stored[:, :, :, : self._length]
        with torch.autocast("cpu", enabled=False):
            mixed = functional.scaled_dot_product_attention(
                parts[0, :, :, None].float(), key, value
            )
        return mixed.flatten(1)

    def keep(self, rows: Tensor) -> None:
        kept = self._stored.new_empty(2, len(rows), *self._stored.shape[2:])
        kept[:, :, :, : self._length] = self._stored[:, rows, :, : self._length]
        self._stored = kept


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.combine = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width)
        )

    def forward(self, hidden: Tensor, context: Shelves | Memory) -> Tensor:
        hidden = hidden + self.combine(context.attend(self.project(hidden)))
        return hidden + self.mlp(hidden)


class Network(nn.Module):  # type: ignore[misc]
    """The id after the tokenizer's last one starts a row on the way in, and ends it on the way out.

    The embedded observation is added at every position.
    """

    def __init__(self, observations: Array, vocab_size: int, longest: int, width: int) -> None:
        super().__init__()
        self.end, self.longest, self.width = vocab_size, longest, width
        self.mean = torch.tensor(observations.mean(axis=0), dtype=torch.float32)
        self.spread = torch.tensor(observations.std(axis=0) + 1e-3, dtype=torch.float32)
        self.observer = nn.Sequential(
            nn.Linear(observations.shape[1], _OBSERVER_WIDTH),
            nn.GELU(),
            nn.Linear(_OBSERVER_WIDTH, _OBSERVER_WIDTH),
            nn.GELU(),
            nn.Linear(_OBSERVER_WIDTH, width),
        )
        self.tokens = nn.Embedding(vocab_size + 1, width)
        self.positions = nn.Embedding(longest, width)
        for table in (self.tokens, self.positions):
            nn.init.normal_(table.weight, std=0.02)
        self.blocks = nn.ModuleList(Block(width, 2 * width) for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocab_size + 1))

    def adopt_language_model(self) -> list[nn.Parameter]:
        """Takes the pretrained model's blocks, positions and last norm. Returns their weights."""
        from transformers import GPT2Model

        model = GPT2Model.from_pretrained(LANGUAGE_MODEL)
        self.positions = nn.Embedding.from_pretrained(model.wpe.weight[: self.longest], False)
        self.blocks = nn.ModuleList(Block(self.width, 4 * self.width) for _ in model.h)
        self.head[0] = model.ln_f
        for own, old in zip(self.blocks, model.h, strict=True):
            own.project[0], own.mlp[0] = old.ln_1, old.ln_2
            ours = own.project[1], own.combine, own.mlp[1], own.mlp[3]
            theirs = old.attn.c_attn, old.attn.c_proj, old.mlp.c_fc, old.mlp.c_proj
            for layer, given in zip(ours, theirs, strict=True):
                layer.load_state_dict({"weight": given.weight.T, "bias": given.bias})
        return [*self.positions.parameters(), *self.blocks.parameters(), *model.ln_f.parameters()]

    def observe(self, observations: Array) -> Tensor:
        given = torch.as_tensor(observations, dtype=torch.float32)
        first = self.observer[0]((given - self.mean) / self.spread)  # in full precision
        with quick_products():
            return self.observer[1:](first)

    def forward(
        self,
        observed: Tensor,
        previous: Tensor,
        positions: Tensor,
        contexts: list[Shelves] | list[Memory],
    ) -> Tensor:
        """The logits of the token after each of `previous`."""
        hidden = observed + (self.tokens(previous) + self.positions(positions)).bfloat16()
        with quick_products():
            for block, context in zip(self.blocks, contexts, strict=True):
                hidden = block(hidden, context)
            return self.head(hidden)
