"""What the names of columns and files say about them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

EPISODE_COLUMNS = ("episode_index", "episode_id", "episode_idx", "episode")
EPISODE, FRAME, INDEX, TIMESTAMP = EPISODE_COLUMNS[0], "frame_index", "index", "timestamp"
# Where a reader counts the frames itself, what the recorder stored shows which were dropped.
RECORDED_FRAME, RECORDED_TIME = "recorded_frame_index", "recorded_timestamp"
BOOKKEEPING = {*EPISODE_COLUMNS, FRAME, INDEX, TIMESTAMP, "task_index"}
ACTION_COLUMNS = ("action", "actions")

_ACTION_WORDS = {*ACTION_COLUMNS, "act", "acts"}
# With one of these words, a column is about the action, or a copy of it, and no part of it.
_ABOUT_THE_ACTION = {
    *("annotation", "description", "language", "text", "pad", "mask", "valid", "dim", "horizon"),
    *("obs", "observation", "observations", "prev", "previous", "last", "next"),
    *("mean", "std", "min", "max", "time", "timestamp"),
}
_OTHER_NAMES = {
    TIMESTAMP: {"time", "timestamps", "t", "time_s", "t_s", "time_sec", "timestamp_s", "seconds"},
    "episode": {
        *("episode_ids", "episode_indices", "episode_number", "episode_no", "ep", "ep_id"),
        *("demo", "demo_id", "traj_id", "trajectory_id", "trial"),
    },
}
EPISODE_NAME = r"(?i:(?:ep|episode|demo|traj|trajectory|rollout|run|trial)?[ _-]?[0-9]+)"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+")


def words(name: str) -> list[str]:
    """The words of "leftArm.action_0", in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def plain(name: str) -> str:
    """One spelling for "Episode ID", "episodeId" and "/episode/id"."""
    return "_".join(words(name))


def looks_like_action(name: str) -> bool:
    own = set(words(name))
    return bool(own & _ACTION_WORDS) and not own & _ABOUT_THE_ACTION


def likeliest_action(names: Iterable[str]) -> str | None:
    return min(
        filter(looks_like_action, names),
        key=lambda name: (name not in ACTION_COLUMNS, not name.startswith("action")),
        default=None,
    )


def stand_ins(columns: Collection[str]) -> dict[str, str]:
    """For the time and the episode, where no column has our name for it, the one that holds it."""
    found = {}
    for ours, others in _OTHER_NAMES.items():
        taken = EPISODE_COLUMNS if ours in EPISODE_COLUMNS else (ours,)
        theirs = [name for name in columns if plain(name) in others]
        if theirs and not any(name in columns for name in taken):
            found[ours] = theirs[0]
    return found


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that sorts part-2 before part-10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def numbers_of(names: Iterable[str]) -> list[int] | None:
    """The N of each name like demo_N, if all have one and no two the same."""
    found = [re.fullmatch(r"\D*([0-9]{1,18})", name) for name in names]
    numbers = [int(match[1]) for match in found if match]
    return numbers if len(set(numbers)) == len(found) else None
