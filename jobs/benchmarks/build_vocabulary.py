"""Rebuilds the pretrained vocabulary.

MATERIAL holds the public datasets that docs/vocabulary.md lists, in data/ and formats/.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click
from benchlib.pretraining import SOURCES, learn_vocabulary, load_corpus

from motionpiece.cli import main
from motionpiece.tokenizer.vocabularies import vocabulary_bytes


@click.command(help=__doc__)
@click.argument("material", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
@click.option(
    "--leave-out",
    multiple=True,
    type=click.Choice(sorted({source.robot for source in SOURCES})),
    help="Learn without this robot, for a test on it.",
)
def build(material: Path, output: Path, leave_out: Sequence[str]) -> None:
    corpus = [part for part in load_corpus(material) if part[0] not in leave_out]
    output.write_bytes(vocabulary_bytes(learn_vocabulary(corpus)))


if __name__ == "__main__":
    main(command=build)
