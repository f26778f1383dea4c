"""What the user asks to read from a dataset."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from motionpiece.errors import DatasetError


@dataclass(frozen=True)
class Selection:
    """Columns and episodes to read.

    `columns` are read in order, each like "action", "action[0:6]" or "action.left_arm"; with none,
    the dataset's action is read. `state` has the same form, and is matched by name or position.
    `episodes` is like "0-39,45". `skip_bad` leaves out, and lists, what would stop the job.

    The rest tell the datasets of a mixture apart, and are written as their flags are: `robots` like
    ("franka",) or ("pick=franka", "pour=ur5"), `weights` like ("equal", "pick=2"), and
    `source_fps`, the rate at which a dataset was recorded, like ("pick=30",).
    """

    columns: tuple[str, ...] = ()
    state: tuple[str, ...] = ()
    episode_column: str | None = None
    episodes: str | None = None
    skip_bad: bool = False
    robots: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    source_fps: tuple[str, ...] = ()

    def episode_ranges(self) -> list[tuple[int, int]] | None:
        """The chosen episode ids as ranges with both ends included, or None for all."""
        if self.episodes is None:
            return None
        ranges = []
        for item in self.episodes.split(","):
            match = re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", item)
            if match is None or int(match[2] or match[1]) < int(match[1]):
                raise DatasetError(
                    f"--episodes {self.episodes!r}: {item.strip()!r} is not an id or a rising "
                    "range; write it like 0-39,45"
                )
            ranges.append((int(match[1]), int(match[2] or match[1])))
        return ranges


def some(items: Iterable[object], limit: int = 3) -> str:
    """The first few items and a count of the rest, for a one-line message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest
