"""Writes `version-3/`: a tokenizer of each layout, for the C library's tests and the fuzzers.

Format 3 is not released yet, so run this again whenever it changes:
python -m tests.formats.write_version_3
"""

import numpy as np

from motionpiece import Tokenizer
from tests.formats.cases import FITS_3, GOLDEN, GOLDEN_3, fit_arguments
from tests.motions import windows
from tests.rotating import rotating_episodes


def write(name, tokenizer, episodes):
    tokenizer.save(GOLDEN_3 / f"{name}.json", overwrite=True)
    chunks = windows(episodes, tokenizer.horizon, 61).astype(np.float32)
    tokens, offsets = tokenizer.encode_flat(chunks)
    names = {"columns": range(tokenizer.action_dim), "names": tokenizer.column_names, "named": True}
    answers = {
        "tokens": tokens,
        "offsets": offsets,
        "decoded": tokenizer.decode_flat(tokens, offsets),
    }
    np.savez_compressed(GOLDEN_3 / f"{name}.robot-0.npz", chunks=chunks, **names, **answers)


def main():
    recorded = np.load(GOLDEN / "episodes.npz")
    for name, (case, options) in FITS_3.items():
        arguments = fit_arguments(case, recorded) | options
        write(name, Tokenizer.fit(**arguments), arguments["episodes"])
    episodes, rotations = rotating_episodes(["wxyz", "euler-xyz"])
    write("rotations", Tokenizer.fit(episodes, 6, vocab_size=400, rotations=rotations), episodes)


if __name__ == "__main__":
    main()
