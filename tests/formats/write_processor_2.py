"""Wrote `processor-2/`, an export with every field of format version 2. Never run it again."""

import json
from pathlib import Path

import numpy as np

from motionpiece import Limits, Tokenizer
from motionpiece.adapters import MotionPieceProcessor, Normalization

FOLDER = Path(__file__).parent / "processor-2"


def main():
    time = np.arange(60)[:, None] / 6
    episodes = [np.sin(time * [1, 2] + phase) for phase in range(3)]
    tokenizer = Tokenizer.fit(episodes, 4, "5%", vocab_size=160, columns=["lift", "turn"])
    normalization = Normalization((0.1, -0.2), (0.5, 0.8), (1,), (0.25, 0.8))
    limits = Limits(low={"lift": -0.5}, high=0.9, max_step={"turn": 0.2})
    max_ids = len(tokenizer.codec.atom_ids) + 8
    processor = MotionPieceProcessor(tokenizer, normalization, None, 3, limits, max_ids, True)
    processor.save_pretrained(FOLDER / "exported")
    given = normalization.normalize(episodes[0][:24].reshape(-1, 4, 2))
    rows = processor(given)
    text = [ord(character) for character in processor.bpe_tokenizer.decode(rows[-1])]
    calls = {"given": given.tolist(), "rows": rows, "decoded": processor.decode(rows).tolist()}
    (FOLDER / "calls.json").write_text(json.dumps({**calls, "text": text}) + "\n")


if __name__ == "__main__":
    main()
