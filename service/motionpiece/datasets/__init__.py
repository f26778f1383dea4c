"""Robot datasets as whole episodes of actions, whatever format they are stored in.

`scan` finds the files (places, listing), has workers learn where each episode's rows lie
(file_index, then grouping), and decides which values to take (choosing, then columns). The dataset
hands out segments, which any process can read. Only `readers` knows file formats.
"""

from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.description import Description, describe, suggest_fit
from motionpiece.datasets.scanning import open_dataset, open_datasets, scan
from motionpiece.datasets.segments import Episodes, Segment, Skipped
from motionpiece.datasets.selection import Selection
from motionpiece.sources.guesses import ColumnSummary

__all__ = [
    "ColumnSummary",
    "Dataset",
    "Description",
    "Episodes",
    "Segment",
    "Selection",
    "Skipped",
    "describe",
    "open_dataset",
    "open_datasets",
    "scan",
    "suggest_fit",
]
