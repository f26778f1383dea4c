"""HDF5: a group for each episode (robomimic, LIBERO, Isaac Lab), or arrays at the top (ALOHA)."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from motionpiece.datasets import names
from motionpiece.datasets.readers.from_arrays import (
    ArraysByEpisode,
    Header,
    LongArrays,
    count_rows,
    stated_rate,
)
from motionpiece.datasets.readers.protocol import Reader, library
from motionpiece.datasets.readers.stored import StoredFile

_MAGIC = b"\x89HDF\r\n\x1a\n"
_DEEPEST = 5  # A link may lead back to its own group.


def recognizes(file: StoredFile) -> bool:
    return file.head.startswith(_MAGIC)


def open_hdf5(file: StoredFile) -> Reader:
    h5py = library("h5py", "hdf5", "HDF5")
    # Only by its path can the library follow links to other files.
    by_path = file.location.is_local
    root = h5py.File(file.location.path if by_path else file.buffered(), "r", locking=False)
    file.on_close(root.close)
    top = root["data"] if _is_group(root.get("data")) else root
    fps = stated_rate(root.attrs, top.attrs, _environment(top.attrs))
    members = sorted(top, key=names.natural_order)
    if names.likeliest_action(members) is None and (demos := _demos(top, members)):
        return _by_episode(file, top, demos, fps)
    return LongArrays(file, file.signature(), _headers(root), root.__getitem__, fps)


def _is_group(item: Any) -> bool:
    return hasattr(item, "keys")


def _demos(top: Any, members: list[str]) -> list[str]:
    """The groups that are episodes: those named like demo_7, or else those with an action."""
    numbered = [name for name in members if name[-1].isdigit()]
    if numbered and top.name == "/data" and _is_group(top.get(numbered[0])):
        return [name for name in members if name[-1].isdigit() or _has_action(top.get(name))]
    return [name for name in members if _has_action(top.get(name))]


def _has_action(item: Any) -> bool:
    return _is_group(item) and names.likeliest_action(item) is not None


def _headers(group: Any, prefix: str = "") -> dict[str, Header]:
    found: dict[str, Header] = {}
    for name in sorted(group, key=names.natural_order):
        item = group.get(name)
        if _is_group(item) and prefix.count("/") < _DEEPEST:
            found |= _headers(item, f"{prefix}{name}/")
        elif getattr(item, "shape", None):
            found[prefix + name] = Header(item.shape, item.dtype)
    return found


def _by_episode(file: StoredFile, top: Any, demos: list[str], fps: float | None) -> Reader:
    # A recording that failed may leave a demo without arrays.
    headers = _headers(top[next((name for name in demos if _has_action(top.get(name))), demos[0])])
    action, lengths = names.likeliest_action(headers), {}
    for demo in demos:
        item: Any = top.get(f"{demo}/{action}") if action else None
        if action and getattr(item, "shape", None):
            length, known = item.shape[0], headers[action]
            headers[action] = known._replace(dtype=np.promote_types(known.dtype, item.dtype))
        elif (group := top.get(demo)) is None or action:
            # At least one frame, so that the demo is reported, unless it says that it has none.
            length = int(getattr(group, "attrs", {}).get("num_samples", 1))
        else:
            length = count_rows(_headers(group))
        lengths[f"{top.name}/{demo}".lstrip("/")] = length

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        items = {path: top.get(f"{demos[episode]}/{path}") for path in paths}
        return {path: item[...] for path, item in items.items() if item is not None}

    return ArraysByEpisode(file, headers, lengths, fetch, fps)


def _environment(attributes: Any) -> dict[str, Any]:
    """The simulator's settings, as robosuite and Isaac Lab record them."""
    try:
        stated = json.loads(attributes["env_args"])
        if simulation := stated.get("sim_args"):
            return {"fps": round(1 / (simulation["dt"] * simulation["decimation"]), 6)}
        return dict(stated["env_kwargs"])
    except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        return {}
