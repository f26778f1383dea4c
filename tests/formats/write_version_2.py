"""How `version-2/` was written, by the commit that added it: format 1's cases in the cosine basis,
and one tokenizer for each thing that only format 2 can hold.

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
from tests.encoded.conftest import read_folder
from tests.formats.cases import ARM, CASES, GOLDEN, LEFT, ROBOTS, WRIST, fit_arguments
from tests.formats.test_stored_files import REQUEST
from tests.motions import windows
from tests.rotating import ALL_KINDS, rotating_episodes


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


def write_newer_tokenizers():
    for name, (tokenizer, used, chunks) in newer_cases().items():
        tokenizer.save(f"{name}.json")
        tokens, offsets = tokenizer.encode_flat(chunks, columns=used)
        decoded = tokenizer.decode_flat(tokens, offsets, columns=used)
        names = [tokenizer.column_names[index] for index in used]
        robot = {"columns": used, "names": names, "named": True, "chunks": chunks}
        np.savez_compressed(
            f"{name}.robot-0.npz", **robot, tokens=tokens, offsets=offsets, decoded=decoded
        )


def newer_cases():
    """Each is a tokenizer, the columns of a robot, and chunks that float32 holds exactly."""
    recorded = np.load(GOLDEN / "episodes.npz")

    def episodes(names):
        return list(np.stack([recorded[name] for name in names], axis=-1))

    def case(tokenizer, chunks, names=None):
        used = tokenizer.match_columns(names or tokenizer.column_names)
        return tokenizer, list(used), chunks.astype(np.float32)

    arm, left, wrist = episodes(ARM), episodes(LEFT), episodes(WRIST)
    chunks = windows(arm, 12, 41)
    far = chunks[:12].copy()
    far[:, 5:8] *= -(1e3 ** np.arange(12))[:, None, None]
    cases = {
        "far": case(Tokenizer.load("schemes.json"), far),
        "pretrained": case(Tokenizer.pretrained(12, 5, delta=1), np.concatenate([chunks, far[:3]])),
        "wide": case(Tokenizer.pretrained(12, 11), windows(episodes(ARM + WRIST), 12, 90) / 9),
        "universal": case(Tokenizer.fit(arm, 12, columns=ARM, vocabulary="universal"), chunks),
    }
    for basis in ("time", "cosine"):
        old = Tokenizer.fit(left, 8, vocab_size=250, columns=LEFT, basis=basis)
        new = Tokenizer.fit(wrist, vocab_size=600, columns=WRIST, vocabulary=old)
        cases[f"extended-{basis}"] = case(new, windows(wrist, 8, 41), WRIST)
    poses, rotations = rotating_episodes(ALL_KINDS)
    fitted = Tokenizer.fit(
        poses, 8, vocab_size=1200, rotations=rotations, delta=rotations[1].columns
    )
    return cases | {"rotations": case(fitted, windows(poses, 8, 31))}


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
    write_newer_tokenizers()
    write_jobs()
