"""Tokens per held-out chunk, for MotionPiece and for FAST at the same error."""

from __future__ import annotations

from pathlib import Path

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import TOLERANCE, Array, Split, load_split, pretrained

from motionpiece import Tokenizer
from motionpiece.cli import main

_SLOW = 0.5, 2  # A slow joint travels between so many tolerances in a chunk.
_HEAD = """\
| Dataset | Chunk | Own fit | Pretrained | FAST, same largest error | FAST, same RMSE | Frozen |
|---|---|--:|--:|--:|--:|--:|"""


def ours(split: Split, tokenizer: Tokenizer) -> tuple[float, Array]:
    """Returns the tokens per chunk, and the decoded chunks."""
    tokens, offsets = tokenizer.encode_flat(split.held)
    decoded = tokenizer.decode_flat(tokens, offsets)
    if peers.largest(decoded - split.held) > TOLERANCE:
        raise AssertionError(f"{split.name} decodes outside its tolerance")
    return len(tokens) / len(split.held), decoded


def frozen_share(chunks: Array, decoded: Array) -> str:
    """Returns the share of the slow joints that decode to no motion at all."""
    travel = np.ptp(chunks, axis=1) / TOLERANCE
    slow = (travel >= _SLOW[0]) & (travel <= _SLOW[1])
    return f"{(np.ptp(decoded, axis=1)[slow] < 1e-9).mean():.0%}" if slow.any() else "-"


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET:HORIZON...")
@click.option("--stride", default=3, show_default=True)
@click.option("--train-episodes", type=int, help="Train on only this many, as on a small dataset.")
@click.option("--vocabulary", type=Path, help="A pretrained vocabulary in place of the latest.")
def bench(
    datasets: tuple[str, ...], stride: int, train_episodes: int | None, vocabulary: Path | None
) -> None:
    print(_HEAD)
    ratios = []
    for split in (load_split(argument, stride, train_episodes) for argument in datasets):
        chunks, (tokens, decoded) = split.held, ours(split, split.fit("cosine"))
        unfitted = ours(split, pretrained(split.horizon, chunks.shape[2], vocabulary))[0]
        scales = [
            peers.fast_scale(chunks, peers.largest, TOLERANCE),
            peers.fast_scale(chunks, peers.rms, peers.rms(decoded - chunks)),
        ]
        fast = [sum(map(len, peers.Fast(split, s).encode(chunks))) / len(chunks) for s in scales]
        ratios.append(np.array([unfitted, *fast]) / tokens)
        counts = " | ".join(f"{count:.1f}" for count in (tokens, unfitted, *fast))
        shape = " x ".join(map(str, chunks.shape[1:]))
        print(
            f"| {split.name} | {shape} | {counts} | {frozen_share(chunks, decoded)} |", flush=True
        )
    means = " | ".join(f"{mean:.2f}" for mean in np.exp(np.log(ratios).mean(axis=0)))
    print(f"| Over the own fit, geometric mean | | | {means} | |")


if __name__ == "__main__":
    main(command=bench)
