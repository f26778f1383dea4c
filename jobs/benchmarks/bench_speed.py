"""Speed on one machine, as ratios to peers in the same run. Run it on an idle Linux machine."""

from __future__ import annotations

import gc
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import BASES, TOLERANCE, Array, Split, StepCells, load_split, normalizing

from motionpiece import Tokenizer, cells, fill_masks
from motionpiece.adapters import MotionPieceProcessor, Normalization
from motionpiece.cells.shards import local_shards
from motionpiece.cells.trainer import CellShard, TrainingPlan, cell_shards, learn_merges
from motionpiece.cli import main
from motionpiece.datasets.simulate import varied_motion

VOCABULARY = 4096
Work = Callable[[], object]


def race(name: str, ours: Work, other: Work, repeats: int, items: int = 0) -> None:
    """Takes turns, and compares the total times and also the fastest turn of each."""
    gc.freeze()  # Each side pays for collecting its own objects, and not the libraries'.
    seconds = np.empty((repeats, 2))
    for repeat in range(repeats):
        for side, work in enumerate((ours, other)):
            started = time.perf_counter()
            work()
            seconds[repeat, side] = time.perf_counter() - started
    (mine, theirs), fastest = seconds.mean(axis=0), seconds.min(axis=0)
    shown = [f"{s / items * 1e6:.2f} µs" if items else f"{s:.2f} s" for s in (mine, theirs)]
    ratios = f"{theirs / mine:.2f}x | {fastest[1] / fastest[0]:.2f}x"
    print(f"| {name} | {shown[0]} | {shown[1]} | {ratios} |", flush=True)


def training_memory(corpus: StepCells) -> float:
    """The megabytes that training adds at its peak. Needs a fresh process."""

    def megabytes(field: str) -> float:
        return (
            int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 976.6
        )

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    cells.train(corpus.train, corpus.bins, corpus.zero, VOCABULARY)
    return megabytes("VmHWM") - before


def race_lossless(corpus: StepCells) -> str:
    first = np.cumsum([0, *corpus.bins[:-1]])
    texts, held_texts = (peers.as_text(split + first) for split in (corpus.train, corpus.held))
    trained = []
    race(
        "`cells.train` against the yardstick",
        partial(cells.train, corpus.train, corpus.bins, corpus.zero, VOCABULARY),
        lambda: trained.append(peers.train_text_bpe(texts, VOCABULARY)),
        repeats=3,
    )
    plan = TrainingPlan(corpus.bins, corpus.zero, VOCABULARY)
    with local_shards(cell_shards(plan, corpus.train, 1), 1) as shards:
        shards.run(CellShard.load)
        codec = learn_merges(shards, plan)

    count, horizon, _ = corpus.held.shape
    encode, yardstick = (
        partial(codec.encode_flat, corpus.held),
        partial(trained[0].encode_batch_fast, held_texts),
    )
    race("`encode_flat` against the yardstick", encode, yardstick, 5, count)
    race(
        "Decoding against `encode_flat`",
        partial(codec.decode_flat, *encode(), horizon),
        encode,
        9,
        count,
    )
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        memory = pool.apply(training_memory, (corpus,))
    mine = len(encode()[0]) / count
    return (
        f"{len(corpus.train):,} training chunks; {mine:.2f} held-out tokens per "
        f"chunk (the yardstick: {sum(map(len, yardstick())) / count:.2f}); "
        f"{len(shards.log.rounds)} rounds; training adds {memory:.0f} MB"
    )


def race_batches(name: str, ours: Tokenizer, fast: peers.Fast, chunks: Array) -> None:
    encode, other = partial(ours.encode, chunks), partial(fast.encode, chunks)
    race(f"`Tokenizer.encode`, {name}, against FAST", encode, other, 15, len(chunks))
    decode, other_decode = partial(ours.decode, encode()), partial(fast.decode_batch, other())
    race(f"`Tokenizer.decode`, {name}, against FAST", decode, other_decode, 25, len(chunks))


def race_processors(name: str, ours: Tokenizer, fast: peers.FastProcessor, chunks: Array) -> None:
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
    against = f"{name}, against FAST's processor"
    race(f"The processor, encoding, {against}", encode, other, 7, len(chunks))
    rows, other_rows = encode(), other()
    decode, other_decode = each(processor.decode, rows), each(fast.decode, other_rows)
    race(f"The processor, decoding, {against}", decode, other_decode, 9, len(chunks))
    race(
        f"`Tokenizer.decode`, {against}",
        partial(ours.decode, [row for (row,) in rows]),
        partial(fast.decode, [row for (row,) in other_rows]),
        9,
        len(chunks),
    )


def race_fast(split: Split) -> list[str]:
    fit_fast, chunks = partial(peers.Fast, split, scale=10), split.held.astype(np.float32)
    fitted = {basis: split.fit(basis) for basis in BASES}
    pretrained = Tokenizer.pretrained(split.horizon, chunks.shape[2], TOLERANCE)
    fast, processor = fit_fast(), peers.FastProcessor(split, scale=10)
    for name, ours in {**fitted, "pretrained": pretrained}.items():
        race_batches(name, ours, fast, chunks)
        race_processors(name, ours, processor, chunks)
    for basis in BASES:
        race(f"`Tokenizer.fit`, {basis}, against FAST's", partial(split.fit, basis), fit_fast, 3)
    return [time_masks(ours, chunks) for ours in fitted.values()]


def time_masks(ours: Tokenizer, chunks: Array) -> str:
    streams = []
    for row in ours.encode(chunks):
        stream = ours.stream(max_tokens=256)
        for token in row:
            streams.append(stream.copy())
            stream.push(token)
    masks = np.empty((len(streams), -(-ours.vocab_size // 32)), np.int32)
    started = time.perf_counter()
    fill_masks(streams, masks)
    each = (time.perf_counter() - started) / len(streams) * 1e6
    return f"`fill_masks` takes {each:.2f} µs a row at {ours.vocab_size:,} ids, {ours.basis}"


def race_large_fits(frames: int, horizon: int = 30) -> None:
    """On so many chunks that our fit adds no copies, so both sides learn from the same ones."""
    episodes = varied_motion(frames, 6)
    windows = [e[i : i + horizon] for e in episodes for i in range(0, len(e) - horizon + 1, 2)]
    chunks = normalizing(episodes)(np.stack(windows))
    split = Split("simulated", chunks, chunks[:1])
    for basis in BASES:
        name = f"`Tokenizer.fit`, {basis}, against FAST's, on {len(chunks):,} simulated chunks"
        race(name, partial(split.fit, basis), partial(peers.Fast, split, scale=10), 3)


def race_threads(frames: int) -> None:
    episodes = varied_motion(frames, 6)
    fit = partial(Tokenizer.fit, episodes, 30)
    race("`Tokenizer.fit`, two threads against one", partial(fit, threads=2), fit, 9)
    with ThreadPoolExecutor(2) as pool:
        race(
            "The machine's limit: two unrelated fits at once against in turn",
            lambda: list(pool.map(lambda _: fit(), range(2))),
            lambda: [fit(), fit()],
            5,
        )
    chunks = np.stack([e[i : i + 30] for e in episodes[:300] for i in range(len(e) - 29)])
    encode = partial(fit(stride=10).encode_flat, chunks)
    race(
        "`Tokenizer.encode_flat`, two threads against one",
        partial(encode, threads=2),
        encode,
        5,
        len(chunks),
    )


@click.command(help=__doc__)
@click.option(
    "--cells", "lossless", required=True, metavar="DATASET:HORIZON", help="For the codec."
)
@click.option("--actions", required=True, metavar="DATASET:HORIZON", help="For the race with FAST.")
@click.option("--frames", default=200_000, help="Simulated frames for the last races.")
def bench(lossless: str, actions: str, frames: int) -> None:
    print("| | MotionPiece | Peer | Ratio | Of the fastest turns |\n|---|--:|--:|--:|--:|")
    notes = [
        race_lossless(StepCells.of(load_split(lossless, 1))),
        *race_fast(load_split(actions, 3)),
    ]
    race_large_fits(frames)
    race_threads(frames)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main(command=bench)
