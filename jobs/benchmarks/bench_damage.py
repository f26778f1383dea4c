"""The error after one substituted, dropped or inserted token, beside FAST's."""

from __future__ import annotations

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import TOLERANCE, Array, load_split

from motionpiece import Tokenizer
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


def with_legal_mistake(tokenizer: Tokenizer, rows: list[list[int]]) -> list[list[int]]:
    """One token of each row is replaced by a random one that the mask allows there."""
    rng, changed = np.random.default_rng(0), []
    for row in rows:
        at, stream = int(rng.integers(len(row))), tokenizer.stream()
        for token in row[:at]:
            stream.push(token)
        changed.append(
            [*row[:at], int(rng.choice(np.flatnonzero(stream.allowed()))), *row[at + 1 :]]
        )
    return changed


def describe(name: str, kind: str, noticed: list[bool], errors: Array) -> None:
    worst = np.abs(errors).max(axis=(1, 2)) / 2  # as a share of the range
    median, tail = np.percentile(worst, [50, 95])
    print(f"| {kind} | {name} | {np.mean(noticed):.0%} | {median:.0%} | {tail:.0%} |")


@click.command(help=__doc__)
@click.argument("dataset", metavar="DATASET:HORIZON")
def bench(dataset: str) -> None:
    split = load_split(dataset, stride=3)
    ours = split.fit("cosine")
    chunks = split.held[ours.within_envelope(split.held)]  # which a policy can write
    fast = peers.Fast(split, peers.fast_scale(chunks, peers.largest, TOLERANCE))
    print("| One token | Decoder | Noticed | Median | 95th percentile |\n|---|---|--:|--:|--:|")

    def describe_ours(kind: str, rows: list[list[int]]) -> None:
        back, statuses = ours.decode(rows, repair=True, fallback=chunks[:, 0], return_status=True)
        describe("MotionPiece", kind, [not s.ok for s in statuses], back - chunks)

    describe_ours("substituted, within the mask", with_legal_mistake(ours, ours.encode(chunks)))
    for kind in KINDS:
        describe_ours(kind, damaged(ours.encode(chunks), kind, ours.vocab_size))
        rows = damaged(fast.encode(chunks), kind, fast.vocab_size)
        strict = [fast.decode(row) for row in rows]
        noticed = [chunk is None for chunk in strict]
        zeros = [np.zeros(fast.shape) if chunk is None else chunk for chunk in strict]
        describe("FAST, zeros on failure", kind, noticed, np.array(zeros) - chunks)
        lenient = [fast.decode(row, lenient=True) for row in rows]
        describe("FAST, cut or padded", kind, noticed, np.array(lenient) - chunks)


if __name__ == "__main__":
    main(command=bench)
