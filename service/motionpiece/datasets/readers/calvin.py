"""CALVIN and TACO: an npz file for each frame, and a list of each episode's first and last."""

from __future__ import annotations

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np

from motionpiece.datasets.readers import numpy_files
from motionpiece.datasets.readers.from_arrays import ArraysByEpisode, Header
from motionpiece.datasets.readers.protocol import BadFileError, Notes, Reader
from motionpiece.datasets.readers.stored import StoredFile
from motionpiece.shell import some
from motionpiece.storage import Location

MARKER = "ep_start_end_ids.npy"
_FRAME = re.compile(r"[a-z]+_([0-9]{1,18})\.npz")
_REMOTE_THREADS = 16


def recognizes(file: StoredFile) -> bool:
    return file.is_folder and (file.location / MARKER).exists()


def open_calvin(folder: StoredFile) -> Reader:
    entries = [entry for entry in folder.location.list() if _FRAME.fullmatch(entry.name)]
    files = {int(_FRAME.sub(r"\1", entry.name)): entry.name for entry in entries}
    spans = _spans(folder)
    if not files or len(files) < len(entries):
        reason = f"it has {MARKER}, but not one file like episode_0000000.npz for each frame"
        raise BadFileError(folder.location, reason)

    def frame(number: int, paths: list[str]) -> dict[str, Any]:
        try:
            with closing(StoredFile(folder.location / files[number])) as file, file.reading():
                return {path: numpy_files.npz_array(file, path) for path in paths}
        except BadFileError as error:
            raise BadFileError(folder.location, f"{files[number]}: {error.reason}") from None

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        if (absent := next((n for n in spans[episode] if n not in files), None)) is not None:
            raise BadFileError(folder.location, f"the file of frame {absent} is missing")
        with ThreadPoolExecutor(1 if folder.location.is_local else _REMOTE_THREADS) as pool:
            frames = list(pool.map(lambda number: frame(number, paths), spans[episode]))
        return {path: np.stack([one[path] for one in frames]) for path in paths}

    with closing(StoredFile(folder.location / files[min(files)])) as first, first.reading():
        stored = numpy_files.npz_headers(first)
    headers = {path: Header((1, *shape), dtype) for path, (shape, dtype) in stored.items()}
    lengths = {f"frames {span[0]}-{span[-1]}": len(span) for span in spans}
    edges = np.searchsorted(sorted(files), [(span.start, span.stop) for span in spans])
    outside = len(files) - int(np.diff(edges).sum())
    notes = Notes(counted=True, left_out={f"{MARKER} puts them in no episode": outside})
    listed = repr((spans, [(entry.name, entry.size) for entry in entries]))
    signature = hashlib.sha256(listed.encode()).hexdigest()[:32]
    return ArraysByEpisode(folder, signature, headers, lengths, fetch, notes)


def review_folders(folders: list[Location]) -> tuple[list[Location], list[str]]:
    together = f"{some(f.name for f in folders)} are read together; for one split, give its folder"
    return folders, [together] if len(folders) > 1 else []


def _spans(folder: StoredFile) -> list[range]:
    pairs = numpy_files.npy_array(folder.other(folder.location / MARKER))
    if pairs.shape[1:] == (2,) and pairs.dtype.kind in "iu":
        first, last = pairs[np.argsort(pairs[:, 0])].T
        if (first <= last).all() and (first[1:] > last[:-1]).all() and (last - first < 10**7).all():
            return [range(start, end + 1) for start, end in pairs.tolist()]
    reason = f"{MARKER} does not list a first and a last frame for each of some separate episodes"
    raise BadFileError(folder.location, reason)
