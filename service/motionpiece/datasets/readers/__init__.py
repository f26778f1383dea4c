"""The file formats that a dataset can be stored in. Nothing outside this folder tells them apart.

To add a format, write a module with a class that follows `Reader`, and add a row to `FORMATS`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from motionpiece.datasets.readers import (
    arrow,
    calvin,
    csv_log,
    foreign,
    hdf5,
    lance_table,
    numpy_files,
    parquet,
    rlds,
    zarr_store,
)
from motionpiece.datasets.readers.protocol import BadFileError, Reader
from motionpiece.datasets.readers.stored import StoredFile, refuse_pointer
from motionpiece.storage import Location

# A folder with files of several formats is read as those of the lowest rank.
TABLES, RECORDINGS, LOOSE_FILES = range(3)


@dataclass(frozen=True)
class Format:
    name: str  # As `inspect` shows it.
    suffixes: tuple[str, ...]  # Files with these endings are picked from a folder or a glob.
    recognizes: Callable[[StoredFile], bool]  # Decides the reader, whatever the file's ending.
    open: Callable[[StoredFile], Reader]
    markers: tuple[str, ...] = ()  # A folder with a file of such a name is read as one table.
    rank: int = TABLES
    self_contained: bool = True  # Whether what is read depends on the file's own bytes alone.
    # Of this format's files in a folder or a glob, those that make up the dataset, and warnings.
    pick: Callable[[list[Location]], tuple[list[Location], list[str]]] | None = None
    # Of the files that are not picked, those that are read along with the picked ones.
    companions: Callable[[list[Location], set[Location]], set[Location]] | None = None


# The first format that recognizes a file reads it. Those that go by its name come last.
FORMATS: tuple[Format, ...] = (
    Format(
        "Parquet",
        (".parquet", ".parq", ".pq"),
        parquet.recognizes,
        parquet.ParquetReader,
    ),
    Format(
        "Arrow",
        (".arrow", ".arrows", ".feather", ".ipc"),
        arrow.recognizes,
        arrow.ArrowReader,
    ),
    Format(
        "HDF5",
        hdf5.SUFFIXES,
        hdf5.recognizes,
        hdf5.open_hdf5,
        rank=RECORDINGS,
        self_contained=False,
    ),
    Format(
        "Lance",
        (),
        lance_table.recognizes,
        lance_table.LanceReader,
        (lance_table.MARKER,),
        self_contained=False,
    ),
    Format(
        "CALVIN",
        (),
        calvin.recognizes,
        calvin.open_calvin,
        (calvin.MARKER,),
        rank=RECORDINGS,
        self_contained=False,
        pick=calvin.review_folders,
    ),
    Format(
        "zarr",
        (".zarr.zip",),
        zarr_store.recognizes,
        zarr_store.open_zarr,
        zarr_store.MARKERS,
        rank=RECORDINGS,
        self_contained=False,
    ),
    Format("npz", (".npz",), numpy_files.is_npz, numpy_files.open_npz, rank=LOOSE_FILES),
    Format(
        "npy",
        (".npy",),
        numpy_files.is_npy,
        numpy_files.open_npy,
        rank=LOOSE_FILES,
        pick=numpy_files.pick_actions,
        companions=numpy_files.companions,
    ),
    Format(
        "RLDS",
        (".tfrecord", ".tfrecords"),
        rlds.recognizes,
        rlds.open_rlds,
        pick=rlds.review_shards,
        rank=RECORDINGS,
        self_contained=False,
    ),
    Format("CSV", csv_log.SUFFIXES, csv_log.recognizes, csv_log.CsvReader, rank=LOOSE_FILES),
)
_SHARD_NUMBER = re.compile(r"(?<=\.tfrecord)-\d+(-of-\d+)?$")


def open_reader(source: Location | StoredFile) -> tuple[Format, Reader]:
    """The file's format, and a reader that the caller must close."""
    file = source if isinstance(source, StoredFile) else StoredFile(source)
    try:
        with file.reading():
            found = _format_of(file)
            return found, found.open(file)
    except BaseException:
        file.close()
        raise


def _format_of(file: StoredFile) -> Format:
    if not file.is_folder and file.size == 0:
        raise BadFileError(file.location, "the file is empty")
    refuse_pointer(file.location, file.head)
    found = next((known for known in FORMATS if known.recognizes(file)), None)
    if found is None and hdf5.has_user_block(file):
        return next(known for known in FORMATS if known.open is hdf5.open_hdf5)
    # A workbook that was renamed to .csv is still a workbook.
    if found is None or found.open is csv_log.CsvReader:
        verdict = foreign.by_content(file) or foreign.by_name(file.location.name)
        if verdict or found is None:
            raise BadFileError(file.location, f"it is {verdict or f'not a {format_names()} file'}")
    return found


def format_by_name(name: str) -> Format | None:
    name = _SHARD_NUMBER.sub("", name.lower())
    return next((known for known in FORMATS if name.endswith(known.suffixes)), None)


def format_of_folder(contents: Collection[str]) -> Format | None:
    """The format of a folder with these names in it, if it is one table and not several."""
    return next((known for known in FORMATS if any(m in contents for m in known.markers)), None)


def is_table_file(name: str) -> bool:
    return format_by_name(name) is not None


def format_names() -> str:
    """For a message: "Parquet, Arrow or CSV"."""
    *others, last = (known.name for known in FORMATS if known.suffixes)
    return f"{', '.join(others)} or {last}"
