"""Where the table lies in a CSV file, and how its numbers are written, by its first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan|inf|infinity))"
_LOOKS_NUMERIC = re.compile(r"[-+(\u2212]?[\d.,'\s]*\d[\d.,]*(?:[eE][-+]?\d+)?[-)%]?")
_OTHER_VALUES = {"true", "false", "nan", "inf", "-inf"}
_LIST = re.compile(r"\[[\d\s,.eE+-]*\d[\d\s,.eE+-]*\]|\([\d\s.eE+-]+,[\d\s,.eE+-]*\)")
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d+,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_NO_NUMBERS = "it has no rows of numbers"
_SEPARATORS = ("\t", ";", ",", "|", " ")  # The first of equally good ones is taken.

Row = tuple[int, list[str]]  # The number of a line, and its cells.


@dataclass(frozen=True)
class Layout:
    separator: str
    first_line: int  # Of the data, counted from 1.
    header: list[str] | None
    kinds: list[str]  # Of each column: "number", "list", "text" or "empty".
    decimal_comma: bool
    sample: list[list[str]]  # The first rows of data.


def rows_of(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank."""
    if separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))


def is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith(("# ", "//", "```")) or (cells[0][:1] == "#" and len(cells) == 1)


def find_layout(lines: Sequence[str]) -> Layout:
    """A ValueError says why there is no table."""
    # The wrong separator leaves few cells that are numbers, or cuts numbers in two and so leaves
    # cells such as "5;12".
    separator = max(_SEPARATORS, key=lambda one: _merit(lines[-20:], one))
    rows = list(rows_of(lines, separator))
    filled = [sum(map(_is_value, cells)) for _, cells in rows]
    if not any(filled):
        raise ValueError(_NO_NUMBERS)
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    start = next(
        place
        for place, (_, cells) in enumerate(rows)
        if filled[place] == usual or (2 * filled[place] > usual and not is_comment(cells))
    )
    start += _numbers_the_columns(rows[start][1]) and start == 0 and len(rows) > 1
    sample = [cells for _, cells in rows[start:] if not is_comment(cells)]
    if not sample:
        raise ValueError(_NO_NUMBERS)
    width = Counter(map(_width, sample)).most_common(1)[0][0]
    header = _header([cells for _, cells in rows[:start]], width)
    if header is None and start and not filled[start - 1]:
        line, cells = rows[start - 1]
        if (
            not is_comment(cells)
            and not cells[0].startswith("sep=")
            and _width(cells) >= min(2, width - 1)
        ):
            raise ValueError(f"the header in line {line} is too short for rows of {width} cells")
    columns = [*zip_longest(*sample, fillvalue=""), *[()] * len(header or ())]
    kinds = list(map(_kind, columns[: max(width, len(header or ()))]))
    numbers = (cell for row in sample for cell, k in zip(row, kinds, strict=False) if k == "number")
    return Layout(separator, rows[start][0], header, kinds, _has_decimal_commas(numbers), sample)


def _is_value(cell: str) -> bool:
    cell = cell.strip()
    return bool(_LOOKS_NUMERIC.fullmatch(cell) or _LIST.fullmatch(cell)) or (
        cell.lower() in _OTHER_VALUES
    )


def _merit(lines: Sequence[str], separator: str) -> tuple[bool, int]:
    """Whether a separator cuts most lines into several cells, and how many are then numbers."""
    rows = [cells for _, cells in rows_of(lines, separator)]
    values = [cell for cells in rows if len(cells) > 1 for cell in cells if _is_value(cell)]
    cuts = 2 * sum(len(cells) > 1 for cells in rows) >= len(rows) and bool(values)
    # A tab or a semicolon is never part of a number. A comma or a space may be.
    return cuts, len(values) * (100 if separator in "\t;|" else 10 if separator == "," else 1)


def _width(cells: Sequence[str]) -> int:
    return max(place for place, cell in enumerate(cells, 1) if cell.strip())


def _numbers_the_columns(cells: list[str]) -> bool:
    """pandas gives an array's columns the header 0,1,2, after an empty name for its index."""
    own = cells[1:] if cells[0] == "" else cells
    return len(own) > 1 and own == list(map(str, range(len(own))))


def _header(above: list[list[str]], width: int) -> list[str] | None:
    """Of the rows above the data, the one with the most different names.

    Titles have fewer cells, and rows of units or of groups repeat themselves.
    """
    options = []
    for cells in above:
        own = [cells[0].lstrip("#% "), *cells[1:]]  # np.savetxt writes "# x,y" or "# x y".
        own = [cell.strip() for cell in (own[1:] if cells[0] in ("#", "%") else own)]
        if len(own) >= width and 2 * sum(map(bool, own[:width])) >= width:
            options.append(own)
    return max(options, key=_names_in, default=None)


def _names_in(cells: Sequence[str]) -> int:
    return len({cell for cell in cells if cell and cell[0] not in "[(" and not _is_value(cell)})


def _kind(column: Sequence[str]) -> str:
    cells = [cell.strip() for cell in column if cell.strip()]
    if not cells:
        return "empty"
    if 2 * sum(bool(_LIST.fullmatch(cell)) for cell in cells) >= len(cells):
        return "list"
    return "number" if 2 * sum(map(_is_value, cells)) >= len(cells) else "text"


def _has_decimal_commas(cells: Iterable[str]) -> bool:
    """Only if some cell, such as 0,5, cannot mean anything else. 1,234 alone is refused later."""
    return any(
        _DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)
        for cell in map(str.strip, cells)
    )
