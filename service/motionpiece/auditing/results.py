"""What an audit finds."""

from __future__ import annotations

from dataclasses import dataclass

from motionpiece.sources.source import episode_text


@dataclass(frozen=True)
class Finding:
    """One thing that is worth a look in one episode."""

    dataset: str
    episode: int
    kind: str
    score: float  # at least 1, which is the threshold; higher is worse
    reason: str
    columns: tuple[str, ...] = ()  # none if it is about the whole robot
    first_frame: int | None = None  # None if it is about the whole episode
    last_frame: int | None = None
    position: int | None = None  # among the dataset's episodes, of which several may share an id
    copy_of: tuple[str, int] | None = None  # the dataset and episode that a duplicate copies

    @property
    def frames(self) -> str:
        """The frames in question, such as "40-55"."""
        ends = dict.fromkeys([self.first_frame, self.last_frame])
        return "all" if self.first_frame is None else "-".join(map(str, ends))


@dataclass(frozen=True)
class DatasetAudit:
    name: str
    episode_count: int
    episodes: list[int]  # the ids with a finding, worst first
    keep: list[int]  # the other ids, rising
    note: str | None  # what could not be checked

    @property
    def keep_text(self) -> str:
        """`keep` as --episodes takes it, such as "0-39,45"."""
        return (episode_text(self.keep) if self.keep else None) or ""
