"""How decoded chunks move: smoothness, frozen joints, and what the start of a row is worth."""

from __future__ import annotations

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import BASES, TOLERANCE, Array, Split, load_split

from motionpiece import Tokenizer
from motionpiece.cli import main

SHARES = (0.25, 0.5, 0.75, 1)
_SLOW = 0.5, 2  # a slow joint travels between these many tolerances in a chunk


def acceleration(chunks: Array) -> float:
    return float(np.percentile(np.abs(np.diff(chunks, 2, axis=1)), 99))


def frozen_share(chunks: Array, decoded: Array) -> str:
    """Of the slow joints, the share that decode to no motion at all."""
    travel = np.ptp(chunks, axis=1) / TOLERANCE
    slow = (travel >= _SLOW[0]) & (travel <= _SLOW[1])
    return f"{(np.ptp(decoded, axis=1)[slow] < 1e-9).mean():.0%}" if slow.any() else "-"


def motion_row(split: Split, tokenizers: list[Tokenizer]) -> list[str]:
    chunks = split.held
    scales = 10, peers.fast_scale(chunks, peers.largest, TOLERANCE)
    decoded = [tokenizer.decode(tokenizer.encode(chunks)) for tokenizer in tokenizers]
    decoded += [chunks + peers.fast_errors(chunks, scale) for scale in scales]
    return [
        " / ".join(f"{acceleration(back) / acceleration(chunks):.2f}" for back in decoded),
        " / ".join(frozen_share(chunks, back) for back in decoded),
    ]


def prefix_errors(tokenizer: Tokenizer, chunks: Array) -> str:
    """RMS errors as shares of the range. The fallback is the chunk's first frame."""
    rows, errors = tokenizer.encode(chunks), []
    for share in SHARES:
        prefixes = [row[: round(share * len(row))] for row in rows]
        back = tokenizer.decode(prefixes, True, fallback=chunks[:, 0])
        errors.append(f"{peers.rms(back - chunks) / 2:.1%}")
    return " / ".join(errors)


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET:HORIZON...")
def bench(datasets: tuple[str, ...]) -> None:
    print(f"The first two columns give {' / '.join(BASES)} / FAST / FAST at our largest error.\n")
    prefixes = [f"Error of prefixes, {basis}" for basis in BASES]
    print(f"| Dataset | Acceleration | Frozen | {' | '.join(prefixes)} |\n|---|--:|--:|--:|--:|")
    for split in (load_split(argument, stride=3) for argument in datasets):
        tokenizers = [split.fit(basis) for basis in BASES]
        cells = motion_row(split, tokenizers) + [prefix_errors(t, split.held) for t in tokenizers]
        print(f"| {split.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(command=bench)
