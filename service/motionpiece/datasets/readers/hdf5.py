"""HDF5: a group for each episode (robomimic, LIBERO, Isaac Lab), or arrays at the top (ALOHA)."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from motionpiece.datasets import names
from motionpiece.datasets.readers.episode_ends import tells_of_episodes
from motionpiece.datasets.readers.from_arrays import (
    ArraysByEpisode,
    Header,
    count_rows,
    lead_action,
    stated_rate,
    widened,
)
from motionpiece.datasets.readers.hdf5_links import BrokenLinkError, Files, Node
from motionpiece.datasets.readers.named_arrays import open_arrays
from motionpiece.datasets.readers.protocol import BadFileError, Notes, Reader
from motionpiece.datasets.readers.stored import PointerError, StoredFile

SUFFIXES = (".hdf5", ".h5", ".hdf")
_MAGIC = b"\x89HDF\r\n\x1a\n"
_CONTAINERS = ("data", "episodes", "demos", "trajectories")
_DEMO = re.compile(names.EPISODE_NAME)
_DEEPEST = 5  # A link may lead back to its own group.


def recognizes(file: StoredFile) -> bool:
    return file.head.startswith(_MAGIC) or (
        file.location.name.lower().endswith(SUFFIXES) and has_user_block(file)
    )


def has_user_block(file: StoredFile) -> bool:
    """The magic bytes may follow 512, 1,024, 2,048, ... bytes of anything."""
    # MATLAB's files are of this kind, but have their axes in reverse.
    if file.is_folder or file.head.startswith(b"MATLAB"):
        return False
    offsets = (1 << power for power in range(9, (file.size - 1).bit_length()))
    return any(file.stream.read_at(len(_MAGIC), offset) == _MAGIC for offset in offsets)


def open_hdf5(file: StoredFile) -> Reader:
    root = Files(file).root(file.location)
    top = next((node for node in map(root.get, _CONTAINERS) if node and node.is_group), root)
    notes = Notes(fps=stated_rate(root.item.attrs, top.item.attrs, _environment(top.item.attrs)))
    members = sorted(top.item, key=names.natural_order)
    if not names.likeliest_action([*root.item, *members]) and (
        demos := _demos(top, members, top is root)
    ):
        return _by_episode(root, top, demos, notes)
    headers = _headers(root)
    actions = [root.get(path) for path in headers if names.looks_like_action(path)]
    return open_arrays(file, file.signature(), headers, root.get, _with_links(notes, root, actions))


def _sound(group: Node, path: str) -> Node | None:
    """Returns None for a broken link too. Reading its episode will report it."""
    with suppress(BadFileError):
        return group.get(path)
    return None


def _demos(top: Node, members: list[str], at_root: bool) -> list[str]:
    """Returns the groups that are episodes. At the root, left/action would not be one."""
    numbered = list(filter(_DEMO.fullmatch, members))
    if numbered and (first := _sound(top, numbered[0])) and not first.is_group:
        return []
    if at_root:
        return numbered
    return [name for name in members if _DEMO.fullmatch(name) or _has_action(top.get(name))]


def _has_action(node: Node | None) -> bool:
    if node is None or not node.is_group:
        return False
    action = names.likeliest_action(node.item)
    return action is not None and _sound(node, action) is not None


def _headers(group: Node, prefix: str = "") -> dict[str, Header]:
    found: dict[str, Header] = {}
    for name in sorted(group.item, key=names.natural_order):
        try:
            node = group.get(name)
        except (BrokenLinkError, PointerError) as error:
            path = prefix + name
            if names.looks_like_action(path) or tells_of_episodes(path) or _DEMO.fullmatch(name):
                raise
            # Pictures are often kept in files of their own, and left behind.
            group.files.first.warnings[f"{path!r} cannot be chosen: {error.reason}"] = None
            continue
        if node and node.is_group and prefix.count("/") < _DEEPEST:
            found |= _headers(node, f"{prefix}{name}/")
        elif node and getattr(node.item, "shape", None):
            found[prefix + name] = Header(node.item.shape, node.item.dtype)
    return found


def _by_episode(root: Node, top: Node, demos: list[str], notes: Notes) -> Reader:
    # A recording that failed may leave a demo without arrays.
    first = top.get(next((name for name in demos if _has_action(_sound(top, name))), demos[0]))
    assert first is not None
    headers = _headers(first)
    action, lengths, actions = lead_action(headers), {}, []
    for demo in demos:
        group = _sound(top, demo)
        node = _sound(group, action) if group and action else None
        if action and node and getattr(node.item, "shape", None):
            length, headers[action] = node.item.shape[0], widened(headers[action], node.item)
            # An open array takes memory, so only those that may lie elsewhere are kept.
            actions += [node] if node.location != root.location or node.is_virtual else []
        elif group is None or action:
            # At least one frame, so that the demo is reported, unless it says that it has none.
            length = int(group.item.attrs.get("num_samples", 1)) if group else 1
        else:
            length = count_rows(_headers(group))
        lengths[f"{top.item.name}/{demo}".lstrip("/")] = length

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        group = top.get(demos[episode])
        nodes = {path: group and group.get(path) for path in paths}
        return {path: node[...] for path, node in nodes.items() if node}

    file = root.files.first
    ids = dict(zip(demos, names.numbers_of(lengths) or range(len(demos)), strict=True))
    notes = _with_links(_with_splits(notes, root, ids), root, actions)
    return ArraysByEpisode(file, file.signature(), headers, lengths, fetch, notes)


def _with_splits(notes: Notes, root: Node, ids: dict[str, int]) -> Notes:
    """robomimic lists the demos of each split under mask/."""
    masks, splits = _sound(root, "mask"), {}
    for name in masks.item if masks and masks.is_group else ():
        node = _sound(root, f"mask/{name}")
        if node and not node.is_group and node.item.ndim == 1 and node.item.dtype.kind in "SO":
            listed = (bytes(demo).decode(errors="replace") for demo in node[...])
            splits[name] = tuple(sorted({ids[demo] for demo in listed if demo in ids}))
    return replace(notes, splits=splits)


def _with_links(notes: Notes, root: Node, actions: Iterable[Node | None]) -> Notes:
    files = set()
    for node in filter(None, actions):
        with suppress(BadFileError):
            files |= {one.location for one in (node, *node.sources())}
    return replace(notes, linked=tuple(sorted(map(str, files - {root.location}))))


def _environment(attributes: Any) -> dict[str, Any]:
    """The simulator's settings, as robosuite and Isaac Lab record them."""
    try:
        stated = json.loads(attributes["env_args"])
        if simulation := stated.get("sim_args"):
            return {"fps": round(1 / (simulation["dt"] * simulation["decimation"]), 6)}
        return dict(stated["env_kwargs"])
    except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        return {}
