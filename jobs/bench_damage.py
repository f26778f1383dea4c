"""The error after one substituted, dropped or inserted token, beside FAST's."""

from __future__ import annotations

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import TOLERANCE, Array, load_split

from motionpiece.cli import main

KINDS = {"substituted": (1, 1), "dropped": (1, 0), "inserted": (0, 1)}  # tokens out, tokens in


def damaged(rows: list[list[int]], kind: str, vocab_size: int) -> list[list[int]]:
    """The place and the new id are uniformly random."""
    rng, (removed, added) = np.random.default_rng(0), KINDS[kind]
    places = [int(rng.integers(max(1, len(row) + 1 - removed))) for row in rows]
    return [
        [*row[:at], *rng.integers(vocab_size, size=added).tolist(), *row[at + removed :]]
        for row, at in zip(rows, places, strict=True)
    ]


def describe(name: str, kind: str, noticed: list[bool], errors: Array) -> None:
    worst = np.abs(errors).max(axis=(1, 2)) / 2  # as a share of the range
    median, tail = np.percentile(worst, [50, 95])
    print(f"| {kind} | {name} | {np.mean(noticed):.0%} | {median:.0%} | {tail:.0%} |")


@click.command(help=__doc__)
@click.argument("dataset", metavar="DATASET:HORIZON")
def bench(dataset: str) -> None:
    split = load_split(dataset, stride=3)
    ours, chunks = split.fit(), split.held
    fast = peers.Fast(split, peers.fast_scale(chunks, peers.largest, TOLERANCE))
    print("| One token | Decoder | Noticed | Median | 95th percentile |\n|---|---|--:|--:|--:|")
    for kind in KINDS:
        rows = damaged(ours.encode(chunks), kind, ours.vocab_size)
        back, statuses = ours.decode(rows, repair=True, fallback=chunks[:, 0], return_status=True)
        describe("MotionPiece, `repair=True`", kind, [not s.ok for s in statuses], back - chunks)

        rows = damaged(fast.encode(chunks), kind, fast.vocab_size)
        strict = [fast.decode(row) for row in rows]
        noticed = [chunk is None for chunk in strict]
        zeros = [np.zeros(fast.shape) if chunk is None else chunk for chunk in strict]
        describe("FAST, zeros on failure", kind, noticed, np.array(zeros) - chunks)
        lenient = [fast.decode(row, lenient=True) for row in rows]
        describe("FAST, cut or padded", kind, noticed, np.array(lenient) - chunks)


if __name__ == "__main__":
    main(command=bench)
