"""Robot datasets as whole episodes of actions, whatever format they are stored in.

`open_dataset` finds the files (listing), learns where each episode's rows lie (scanning, then
grouping) and which values to take (choosing, then columns). The dataset hands out segments, which
any process can read. Only `readers` knows file formats, and `description` is what `inspect` shows.
"""

from motionpiece.datasets.dataset import Dataset, open_dataset, open_datasets
from motionpiece.datasets.description import ColumnSummary, Description, describe, suggest_fit
from motionpiece.datasets.segments import Episodes, Segment, Skipped
from motionpiece.datasets.selection import Selection

Unit = Segment  # Its name in release 0.1.

__all__ = [
    "ColumnSummary",
    "Dataset",
    "Description",
    "Episodes",
    "Segment",
    "Selection",
    "Skipped",
    "Unit",
    "describe",
    "open_dataset",
    "open_datasets",
    "suggest_fit",
]
