"""Speed on one thread, as ratios to FAST in the same run. Run it on an idle machine."""

from __future__ import annotations

import gc
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import Array, load_split

from motionpiece import Tokenizer
from motionpiece.adapters import MotionPieceProcessor, Normalization
from motionpiece.cli import main
from motionpiece.fit.options import DEFAULT_BASIS

Work = Callable[[], object]


def race(name: str, ours: Work, other: Work, repeats: int, items: int = 0) -> None:
    """Takes turns after one to warm up, and compares the mean times."""
    ours(), other()
    gc.freeze()  # Each side pays for collecting its own objects, and not the libraries'.
    seconds = np.empty((repeats, 2))
    for repeat in range(repeats):
        for side, work in enumerate((ours, other)):
            started = time.perf_counter()
            work()
            seconds[repeat, side] = time.perf_counter() - started
    mine, theirs = seconds.mean(axis=0)
    shown = [f"{s / items * 1e6:.1f} µs" if items else f"{s:.2f} s" for s in (mine, theirs)]
    print(f"| {name} | {shown[0]} | {shown[1]} | {theirs / mine:.1f}x |", flush=True)


def race_batches(ours: Tokenizer, fast: peers.Fast, chunks: Array) -> None:
    encode, other = partial(ours.encode, chunks), partial(fast.encode, chunks)
    race("Encode a batch", encode, other, 15, len(chunks))
    decode, other_decode = partial(ours.decode, encode()), partial(fast.decode_batch, other())
    race("Decode a batch", decode, other_decode, 25, len(chunks))


def race_processors(ours: Tokenizer, fast: peers.FastProcessor, chunks: Array) -> None:
    """One chunk a call, as hosts make them. The processor has a normalization to undo."""
    width = ours.action_dim
    with tempfile.TemporaryDirectory() as folder:
        normalization = Normalization((0.1,) * width, (0.9,) * width)
        MotionPieceProcessor(ours, normalization).save_pretrained(folder)
        processor = MotionPieceProcessor.from_pretrained(folder)
    normalized = normalization.normalize(chunks).astype(np.float32)

    def each(call: Callable[[Any], Any], inputs: Iterable[Any]) -> Callable[[], list[Any]]:
        listed = list(inputs)
        return lambda: [call(given) for given in listed]

    encode, other = each(processor, normalized[:, None]), each(fast, chunks[:, None])
    race("Encode one chunk through the processor", encode, other, 7, len(chunks))
    decode, other_decode = each(processor.decode, encode()), each(fast.decode, other())
    race("Decode one chunk through the processor", decode, other_decode, 9, len(chunks))


@click.command(help=__doc__)
@click.option("--calls", metavar="DATASET:HORIZON", help="Encode and decode its held-out chunks.")
@click.option(
    "--fit",
    "fits",
    type=(str, int),
    multiple=True,
    metavar="DATASET:HORIZON STRIDE",
    help="Fit on its training chunks at this stride.",
)
def bench(calls: str | None, fits: tuple[tuple[str, int], ...]) -> None:
    print("| | MotionPiece | FAST | Ratio |\n|---|--:|--:|--:|")
    if calls:
        split = load_split(calls, 3)
        ours, chunks = split.fit(DEFAULT_BASIS), split.held.astype(np.float32)
        race_batches(ours, peers.Fast(split, scale=10), chunks)
        race_processors(ours, peers.FastProcessor(split, scale=10), chunks)
    for split in itertools.starmap(load_split, fits):
        name = f"Fit on {len(split.train):,} chunks of {split.name}"
        race(name, partial(split.fit, DEFAULT_BASIS), partial(peers.Fast, split, scale=10), 5)


if __name__ == "__main__":
    main(command=bench)
