"""Where the table lies in a CSV file, and how its numbers are written, by its first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

# Patterns for a whole cell or line. Python and Arrow both understand them.
_DIGITS = "[\\d.,'\u2019\\s\u00a0\u202f]*\\d[\\d.,]*"  # with any locale's marks for thousands
VALUE = f"[-+(\u2212]?{_DIGITS}(?:[eE][-+]?\\d+)?[-)%]?|(?i:true|false|nan|-?inf)"
LIST = r"\[[\s,.eE+-]*\d[\d\s,.eE+-]*\]|\([\d\s.eE+-]+,[\d\s,.eE+-]*\)"
GAP = r"(?i:|none|null|nil|#?n/?a|<na>|-+|\?)"
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d+,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_NO_NUMBERS = "it has no rows of numbers"
_SEPARATORS = ("\t", ";", ",", "|", " ")  # The first of equally good ones is taken.

_Row = tuple[int, list[str]]  # The number of the line in which a row begins, and its cells.
is_value = re.compile(rf"\s*(?:{VALUE}|{LIST})\s*").fullmatch
_is_gap = re.compile(rf"\s*{GAP}\s*").fullmatch
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # A cell may hold a picture.


@dataclass(frozen=True)
class Layout:
    separator: str
    first_line: int  # Of the data, counted from 1.
    header: list[str] | None
    headings: list[list[str]]  # The rows that the header is made of.
    width: int
    decimal_comma: bool
    sample: list[list[str]]  # The first rows of data.


def find_layout(lines: Sequence[str]) -> Layout:
    """Judges the first lines of a file. A ValueError says why there is no table, or no sure one."""
    # The wrong separator leaves few cells that are numbers, or cuts numbers in two and so leaves
    # cells such as "5;12".
    separator = max(_SEPARATORS, key=lambda one: _merit(lines[-20:], one))
    rows = _rows(lines, separator)
    start = _first_row(rows)
    sample = [cells for _, cells in rows[start:] if not _is_comment(cells)]
    if not sample:
        raise ValueError(_NO_NUMBERS)
    width = Counter(map(_width, sample)).most_common(1)[0][0]
    headings = _headings([cells for _, cells in rows[:start]], width)
    if not headings:
        _refuse_a_lost_header(rows[start - 1] if start else None, width)
        if separator == ",":
            _refuse_split_numbers(rows[start:], lines)
        width = max(width, Counter(map(len, sample)).most_common(1)[0][0])
    header = _joined(headings) if headings else None
    width = max(width, len(header or ()))
    commas = _has_decimal_commas(zip_longest(*sample, fillvalue=""))
    return Layout(separator, rows[start][0], header, headings, width, commas, sample)


def _rows(lines: Iterable[str], separator: str) -> list[_Row]:
    """Returns the rows that are not blank."""
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = pairwise([(0, []), *((reader.line_num, cells) for cells in reader)])
    return [(end + 1, cells) for (end, _), (_, cells) in rows if any(map(str.strip, cells))]


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith(("# ", "//", "```")) or (cells[0][:1] == "#" and len(cells) == 1)


def _count_values(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if is_value(cell))


def _merit(lines: Sequence[str], separator: str) -> tuple[bool, int]:
    """Returns whether a separator cuts most lines into cells, and how many are then numbers."""
    rows = [cells for _, cells in _rows(lines, separator)]
    values = sum(_count_values(cells) for cells in rows if len(cells) > 1)
    cuts = 2 * sum(len(cells) > 1 for cells in rows) >= len(rows) and bool(values)
    # A tab or a semicolon is never part of a number. A comma or a space may be.
    return cuts, values * (100 if separator in "\t;|" else 10 if separator == "," else 1)


def _width(cells: Sequence[str]) -> int:
    return max(place for place, cell in enumerate(cells, 1) if cell.strip())


def _first_row(rows: list[_Row]) -> int:
    """Returns the position of the first row of data."""
    filled = [_count_values(cells) for _, cells in rows]
    if not any(filled):
        raise ValueError(_NO_NUMBERS)
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    start = next(
        place
        for place, (_, cells) in enumerate(rows)
        if filled[place] == usual or (2 * filled[place] > usual and not _is_comment(cells))
    )
    width = _width(rows[start][1])
    if not _headings([cells for _, cells in rows[:start]], width) and _is_numbering(rows[start:]):
        return start + 1
    # The first rows may be mostly gaps. They are data all the same, and no titles.
    while start and len(cells := rows[start - 1][1]) >= width:
        pairs = zip(cells, rows[start][1], strict=False)
        if not all(is_value(a) or _is_gap(a) or not (is_value(b) or _is_gap(b)) for a, b in pairs):
            break
        if not filled[start - 1] and not any(cell.isalpha() and _is_gap(cell) for cell in cells):
            break
        start -= 1
    return start


def _is_numbering(rows: list[_Row]) -> bool:
    """Returns whether the first row is a header like 0,1,2 or time,1,2."""
    (line, cells), below = rows[0], [cell for _, row in rows[1:] for cell in row if is_value(cell)]
    numbers = [cell.strip() for cell in cells if is_value(cell)]
    counts = [list(map(str, range(first, first + len(numbers)))) for first in (0, 1)]
    if len(numbers) < 2 or not below or numbers not in counts:
        return False
    named = any(not is_value(a) and is_value(b) for a, b in zip(cells, rows[1][1], strict=False))
    # pandas gives an array's columns the header 0,1,2.
    if named or numbers[0] == "0" or not all(cell.strip("- ").isdecimal() for cell in below):
        return True
    raise ValueError(
        f"line {line} holds {','.join(numbers)!r:.40}, which may be a header or a frame; give the "
        "file a header of names"
    )


def _headings(above: list[list[str]], width: int) -> list[list[str]]:
    """Returns the row above the data with the most different names, and any that completes it.

    Titles have fewer cells, and rows of units or of groups repeat themselves.
    """
    rows = []
    for cells in above:
        own = [cells[0].lstrip("#% "), *cells[1:]]  # np.savetxt writes "# x,y" or "# x y".
        rows.append([cell.strip() for cell in (own[1:] if cells[0] in ("#", "%") else own)])
    rows = [own for own in rows if len(own) >= width - 1]
    options = [own for own in rows if len(own) >= width and 2 * sum(map(bool, own)) >= width]
    if not options:
        return []
    best = max(options, key=_names_in)
    labels = best[:width] if best[0] else best[1:width]  # pandas gives its index no name.
    if len(set(labels) - {""}) < len(labels):
        place = rows.index(best)
        for pair in (rows[max(place - 1, 0) : place + 1], rows[place : place + 2]):
            if len(pair) == 2 and len(set(_joined(pair)[:width])) == width:
                return pair
    return [best]


def _joined(headings: list[list[str]]) -> list[str]:
    """Joins "left,,right," over "x,y,x,y". A merged cell is saved as its text and empty cells."""
    if len(headings) == 1:
        return headings[0]
    joined, group = [], ""
    for upper, lower in zip_longest(*headings, fillvalue=""):
        group = upper or group
        joined.append(f"{group}.{lower}".lstrip(".") if lower else upper)
    return joined


def _names_in(cells: Sequence[str]) -> int:
    return len({cell for cell in cells if cell and cell[0] not in "[(" and not is_value(cell)})


def _refuse_a_lost_header(above: _Row | None, width: int) -> None:
    if above is None or _count_values(cells := above[1]) or _is_comment(cells):
        return
    if not cells[0].startswith("sep=") and _width(cells) >= min(2, width - 1):
        raise ValueError(
            f"the header in line {above[0]} is too short for rows of {width} cells; name every "
            "column or, if the numbers have decimal commas, separate them with semicolons"
        )


def _refuse_split_numbers(rows: list[_Row], lines: Sequence[str]) -> None:
    """Refuses lines such as 0,8415,-0,0312, since whole numbers are rarely -0 or 0312."""
    texts = {line: lines[line - 1].strip() for line, _ in rows}
    # A decimal point, a quoted number or a negative number without decimals settles it.
    if any(re.search(r'\d\.\d|\d"|-\d+(?:, ?-|$)', text) for text in texts.values()):
        return
    for line, text in texts.items():
        if re.search(r"(?:^|[ ,])-0,\d|\d,0\d+(?:,|$)|\d,\d+, -?\d+,\d", text):
            raise ValueError(
                f"line {line} holds {text!r:.40}, where commas seem to mark both decimals and "
                "cells; save it with decimal points or semicolons, or name its columns in a header"
            )


def _has_decimal_commas(columns: Iterable[Sequence[str]]) -> bool:
    """Some cell, such as 0,5, must have no other meaning. 1,234 alone is refused later."""
    return any(
        _DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)
        for column in columns
        if 2 * _count_values(column) >= sum(not _is_gap(cell) for cell in column)
        for cell in map(str.strip, column)
    )
