"""HDF5: a group for each episode (robomimic, LIBERO, Isaac Lab), or arrays at the top (ALOHA)."""

from __future__ import annotations

import json
import re
from typing import Any

from motionpiece.datasets import names
from motionpiece.datasets.readers.from_arrays import (
    ArraysByEpisode,
    Header,
    count_rows,
    stated_rate,
    widened,
)
from motionpiece.datasets.readers.named_arrays import open_arrays
from motionpiece.datasets.readers.protocol import Reader, library
from motionpiece.datasets.readers.stored import StoredFile
from motionpiece.errors import DatasetError

_MAGIC = b"\x89HDF\r\n\x1a\n"
_CONTAINERS = ("data", "episodes", "demos", "trajectories")
_DEMO = re.compile(names.EPISODE_NAME)
_DEEPEST = 5  # A link may lead back to its own group.


def recognizes(file: StoredFile) -> bool:
    return file.head.startswith(_MAGIC)


def open_hdf5(file: StoredFile) -> Reader:
    h5py = library("h5py", "hdf5", "HDF5")
    # Given a path, the library would lock the file, and share it with the user's own handles.
    root = h5py.File(file.buffered(), "r")
    file.on_close(root.close)
    if _refers_to_other_files(root):
        if not file.location.is_local:
            raise DatasetError(f"{file.location} links to other files; download them all first")
        root = h5py.File(file.location.path, "r")
        file.on_close(root.close)
    top = next((root[name] for name in _CONTAINERS if _is_group(root.get(name))), root)
    fps = stated_rate(root.attrs, top.attrs, _environment(top.attrs))
    members = sorted(top, key=names.natural_order)
    if not names.likeliest_action([*root, *members]) and (demos := _demos(top, members)):
        return _by_episode(file, top, demos, fps)
    return open_arrays(file, file.signature(), _headers(root), root.__getitem__, fps)


def _is_group(item: Any) -> bool:
    return hasattr(item, "keys")


def _refers_to_other_files(group: Any, depth: int = 0) -> bool:
    """Of the demos, only the first is looked into."""
    members = list(group)
    if any(hasattr(group.get(name, getlink=True), "filename") for name in members):
        return True
    for name in members[:1] if all(map(_DEMO.fullmatch, members)) else members:
        item = group.get(name)
        if _is_group(item) and depth < _DEEPEST:
            if _refers_to_other_files(item, depth + 1):
                return True
        elif getattr(item, "is_virtual", False):
            return True
    return False


def _demos(top: Any, members: list[str]) -> list[str]:
    """The groups that are episodes. At the top, left/action and right/action would not be."""
    numbered = list(filter(_DEMO.fullmatch, members))
    if numbered and hasattr(top.get(numbered[0]), "shape"):
        return []
    if top.name == "/":
        return numbered
    return [name for name in members if _DEMO.fullmatch(name) or _has_action(top.get(name))]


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
            length, headers[action] = item.shape[0], widened(headers[action], item)
        elif (group := top.get(demo)) is None or action:
            # At least one frame, so that the demo is reported, unless it says that it has none.
            length = int(getattr(group, "attrs", {}).get("num_samples", 1))
        else:
            length = count_rows(_headers(group))
        lengths[f"{top.name}/{demo}".lstrip("/")] = length

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        items = {path: top.get(f"{demos[episode]}/{path}") for path in paths}
        return {path: item[...] for path, item in items.items() if item is not None}

    return ArraysByEpisode(file, file.signature(), headers, lengths, fetch, fps)


def _environment(attributes: Any) -> dict[str, Any]:
    """The simulator's settings, as robosuite and Isaac Lab record them."""
    try:
        stated = json.loads(attributes["env_args"])
        if simulation := stated.get("sim_args"):
            return {"fps": round(1 / (simulation["dt"] * simulation["decimation"]), 6)}
        return dict(stated["env_kwargs"])
    except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        return {}
