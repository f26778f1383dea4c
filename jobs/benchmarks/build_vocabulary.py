"""Rebuilds the pretrained vocabulary or, with --leave-out, measures it on robots that it never saw.

MATERIAL holds the public datasets that docs/vocabulary.md lists, in data/ and formats/.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import TOLERANCE, Split, load_split
from benchlib.pretraining import SOURCES, Corpus, learn_vocabulary, load_corpus

from motionpiece import Tokenizer
from motionpiece.cli import main
from motionpiece.tokenizer.vocabularies import check_model, vocabulary_bytes


def tokens(tokenizer: Tokenizer, split: Split) -> float:
    flat = tokenizer.encode_flat(split.held)
    if (tokenizer.largest_errors(split.held, *flat) > TOLERANCE).any():
        raise AssertionError(f"{split.name} decodes outside its tolerance")
    return len(flat[0]) / len(split.held)


def measure(corpus: Corpus, material: Path, datasets: Sequence[str]) -> None:
    print("| Dataset | Own fit | Never seen | Shipped | FAST, refitted |\n|---|--:|--:|--:|--:|")
    ratios = []
    for argument in datasets:
        split = load_split(str(material / "data" / argument), stride=3)
        robot = next(s.robot for s in SOURCES if s.path == f"data/{argument.rpartition(':')[0]}")
        shipped = Tokenizer.pretrained(split.horizon, split.held.shape[2], TOLERANCE)
        merges = learn_vocabulary([part for part in corpus if part[0] != robot])
        fast = peers.Fast(split, peers.fast_scale(split.held, peers.largest, TOLERANCE))
        own = tokens(split.fit("cosine"), split)
        others = [
            tokens(Tokenizer(replace(shipped._model, codec=check_model(merges).codec)), split)
        ]
        others += [
            tokens(shipped, split),
            np.mean([len(row) for row in fast.encode(split.held)]).item(),
        ]
        ratios.append([count / own for count in others])
        cells = " | ".join(f"{count:.1f} ({count / own:.2f})" for count in others)
        print(f"| {argument} | {own:.1f} | {cells} |", flush=True)
    means = " | ".join(f"({mean:.3f})" for mean in np.exp(np.log(ratios).mean(axis=0)))
    print(f"| Geometric mean | | {means} |")


@click.command(help=__doc__)
@click.argument("material", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The file to write.")
@click.option("--leave-out", multiple=True, metavar="DATASET:HORIZON", help="A dataset in data/.")
def build(material: Path, output: Path | None, leave_out: Sequence[str]) -> None:
    if not output and not leave_out:
        raise click.UsageError("give --output or --leave-out")
    corpus = load_corpus(material)
    if output:
        output.write_bytes(vocabulary_bytes(learn_vocabulary(corpus)))
    if leave_out:
        measure(corpus, material, leave_out)


if __name__ == "__main__":
    main(command=build)
