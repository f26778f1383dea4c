"""How `version-2/` was written, by the commit that added it: format 1's cases, in the cosine basis.

python -m tests.formats.write_version_2 NEW_FOLDER
"""

import os
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from motionpiece import Tokenizer
from motionpiece.cluster import InProcess
from motionpiece.pipeline import encode_datasets, fit_datasets
from tests.formats.cases import CASES, GOLDEN, ROBOTS, fit_arguments
from tests.formats.test_stored_files import REQUEST
from tests.pipeline.conftest import read_folder


def write_tokenizers():
    for name in CASES:
        arguments = fit_arguments(name, np.load(GOLDEN / "episodes.npz"))
        tokenizer = Tokenizer.fit(**arguments, basis="cosine")
        tokenizer.save(f"{name}.json")
        for robot in range(len(ROBOTS[name])):
            file = f"{name}.robot-{robot}.npz"
            stored = dict(np.load(GOLDEN / file))
            used = stored["columns"].tolist()
            tokens, offsets = tokenizer.encode_flat(stored["chunks"], columns=used)
            decoded = tokenizer.decode_flat(tokens, offsets, columns=used)
            stored.update(tokens=tokens, offsets=offsets, decoded=decoded)
            np.savez_compressed(file, **stored)


def write_jobs():
    def interrupt(stage, done, total):
        if stage == "merging" and done:
            raise KeyboardInterrupt

    dataset = [shutil.copy(GOLDEN.parent / "simulated.parquet", ".")]
    request = replace(REQUEST, basis="cosine")
    tokenizer = fit_datasets(dataset, "tokenizer.json", request, InProcess()).tokenizer
    encode_datasets(dataset, tokenizer, "encoded", InProcess())
    manifest = Path("encoded/_manifest.json")
    manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
    np.save("chunks.npy", tokenizer.decode(read_folder("encoded")["tokens"].to_pylist()))
    with suppress(KeyboardInterrupt):
        fit_datasets(dataset, "interrupted.json", request, InProcess(), observe=interrupt)


if __name__ == "__main__":
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    write_tokenizers()
    write_jobs()
