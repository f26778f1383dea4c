"""What the `Notes` of a dataset's files come to, taken together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from motionpiece.datasets.file_index import Scan
from motionpiece.datasets.readers.named_arrays import JOIN_FRAMES
from motionpiece.errors import DatasetError
from motionpiece.shell import some
from motionpiece.storage import Location


def about_left_out(scans: Sequence[Scan]) -> list[str]:
    """Returns a warning for each reason why stored frames are not read."""
    counts = Counter[str]()
    for scan in scans:
        counts.update(scan.notes.left_out)
    return [
        f"{count:,} {'frame is' if count == 1 else 'frames are'} left out: {reason}"
        for reason, count in counts.items()
    ]


def about_splits(scans: Sequence[Scan]) -> list[str]:
    found = _split_names(scans)
    if not found:
        return []
    return [f"the splits {some(found, 6)} are read together; for one, pass --episodes {found[0]}"]


def require_split(scans: Sequence[Scan], split: str) -> None:
    for scan in scans:
        if split not in scan.notes.splits:
            known = some(_split_names([scan]), 30)
            advice = f"choose from: {known}" if known else "give ids, written like 0-39,45"
            raise DatasetError(f"--episodes: {scan.location} has no split {split!r}; {advice}")


def refuse_unclear(scans: Sequence[Scan], assumed_chunks: Collection[str]) -> None:
    """Refuses files whose axes would be read in a way that is likely to be wrong."""
    rows = {scan.rows if scan.notes.may_be_a_frame else len(scans) for scan in scans}
    if len(rows) == 1 and max(rows) < len(scans):
        raise DatasetError(
            f"{scans[0].location} and {len(scans) - 1:,} more files each seem to hold one frame, "
            f"of {max(rows)} values; {JOIN_FRAMES}"
        )
    for scan in scans:
        for column in scan.notes.unclear.keys() & assumed_chunks:
            raise DatasetError(f"{scan.location}: {scan.notes.unclear[column]}")


def linked_files(scans: Sequence[Scan]) -> set[Location]:
    """Returns the files whose actions others link to, and which would so be read twice."""
    targets = {file for scan in scans for file in scan.notes.linked}
    linked = [scan for scan in scans if str(scan.location) in targets]
    linking = [scan for scan in scans if scan.notes.linked and str(scan.location) not in targets]
    if sum(scan.rows for scan in linked) > sum(scan.rows for scan in linking):
        raise DatasetError(
            f"other files link to some of the actions in {linked[0].location}, which would be read "
            "twice; give the files to read, or a glob"
        )
    return {scan.location for scan in linked}


def _split_names(scans: Sequence[Scan]) -> list[str]:
    found = {name for scan in scans for name in scan.notes.splits}
    return sorted(found, key=lambda name: (name not in ("train", "valid"), name))
