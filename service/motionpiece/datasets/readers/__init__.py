"""The file formats that a dataset can be stored in. Nothing outside this folder tells them apart.

To add a format, write a module with a class that follows `Reader`, and add a row to `FORMATS`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from motionpiece.datasets.readers import arrow, parquet
from motionpiece.datasets.readers.protocol import BadFileError, Reader
from motionpiece.datasets.readers.stored import StoredFile
from motionpiece.storage import Location


@dataclass(frozen=True)
class Format:
    name: str  # As `inspect` shows it.
    full_name: str
    suffixes: tuple[str, ...]  # Files with these endings are picked from a folder or a glob.
    recognizes: Callable[[StoredFile], bool]  # Decides the reader, whatever the file's ending.
    open: Callable[[StoredFile], Reader]
    markers: tuple[str, ...] = ()  # A folder with a file of such a name is read as one table.


# The first format that recognizes a file reads it. One that is stored as a folder must come before
# those that look at a file's first bytes.
FORMATS: tuple[Format, ...] = (
    Format(
        "Parquet",
        "Parquet",
        (".parquet", ".parq", ".pq"),
        parquet.recognizes,
        parquet.ParquetReader,
    ),
    Format(
        "Arrow",
        "Arrow IPC",
        (".arrow", ".arrows", ".feather", ".ipc"),
        arrow.recognizes,
        arrow.ArrowReader,
    ),
)


def open_reader(location: Location) -> tuple[Format, Reader]:
    """The file's format, and a reader that the caller must close."""
    file = StoredFile(location)
    try:
        for candidate in FORMATS:
            if candidate.recognizes(file):
                return candidate, candidate.open(file)
        raise BadFileError(location, f"not a {' or '.join(f.full_name for f in FORMATS)} file")
    except BaseException:
        file.close()
        raise


def is_table_file(name: str) -> bool:
    return any(name.lower().endswith(known.suffixes) for known in FORMATS)


def is_table_folder(contents: Collection[str]) -> bool:
    """Whether a folder with these names in it is one table, and not a folder of tables."""
    return any(marker in contents for known in FORMATS for marker in known.markers)


def format_names() -> str:
    """For a message: "Parquet or Arrow"."""
    return " or ".join(known.name for known in FORMATS)
