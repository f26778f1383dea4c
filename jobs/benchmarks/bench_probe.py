"""The probe's two figures for each tokenizer, to hold against the policy benchmark's ranking."""

from __future__ import annotations

from collections.abc import Sequence

import click
import numpy as np
from benchlib.corpus import Array, Split, load_split
from policybench.tokenizations import Mask, Tokenization, tokenization_of

from motionpiece.cells.arguments import flatten_rows
from motionpiece.cli import main
from motionpiece.evaluation.imitation import Imitation, waypoints
from motionpiece.probe import run_probe
from motionpiece.probe.corpus import Rows
from motionpiece.quantize.kinds import Position

TOKENS = ("cosine", "fast-bounded", "fast")


class MaskedRow:
    """One row of a Mask, as the probe follows it."""

    def __init__(self, mask: Mask, row: int) -> None:
        self._mask, self._row = mask, row

    @property
    def complete(self) -> bool:
        return bool(self._mask.allowed(np.array([self._row]))[0, -1])

    def allowed(self) -> Array:
        return np.asarray(self._mask.allowed(np.array([self._row]))[0, :-1])

    def push(self, token: int) -> None:
        self._mask.push(self._row, token)


def figures(split: Split, tokens: Tokenization, seeds: Sequence[int]) -> str:
    kinds, size = [Position()] * split.train.shape[2], tokens.vocab_size
    known, held = (flatten_rows(tokens.encode(chunks)) for chunks in (split.train, split.held))
    imitation = Imitation(kinds, waypoints(kinds, split.train), waypoints(kinds, split.held))
    errors, count = [], len(imitation.generated)
    for seed in seeds:
        mask = tokens.mask(count)
        errors.append(
            imitation.error(
                Rows.checked(*known, size, "training"),
                size,
                [MaskedRow(mask, row) for row in range(count)],
                lambda rows: waypoints(kinds, tokens.decode(rows)),
                seed=seed,
            )
        )
    bits = run_probe(*known, *held, size, device="cpu").bits_per_chunk
    return f"{bits:.0f} bits, {' '.join(f'{error:.1%}' for error in errors)}"


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET:HORIZON...")
@click.option("--seed", "seeds", multiple=True, default=(0,), help="For the generated chunks.")
def bench(datasets: tuple[str, ...], seeds: tuple[int, ...]) -> None:
    print(f"| Dataset | {' | '.join(TOKENS)} |\n|---|--:|--:|--:|")
    for split in (load_split(argument, stride=1) for argument in datasets):
        cells = [figures(split, tokenization_of(name, split.train), seeds) for name in TOKENS]
        print(f"| {split.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(command=bench)
