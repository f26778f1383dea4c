"""The rows of a CSV file as columns of text, each row with the number of its line.

`pyarrow.csv` cuts the cells. It knows neither comments nor line numbers, and would let an open
quote swallow the rows after it. So it is given blocks of lines in which each entry is one row.
"""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_low
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from motionpiece.datasets.readers.csv_layout import LIST, Layout, is_value
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.datasets.readers.stored import StoredFile

_BLOCK_CHARACTERS, _MOST_LINES_IN_A_ROW = 1 << 20, 1000
_SUMMARY = r"(?i:(?:grand )?(?:totals?|sum|average|mean):?)"


@dataclass(frozen=True)
class Block:
    cells: dict[int, Any]  # The text in each column that was asked for, by its place.
    lines: NDArray[np.int64]
    faults: dict[int, str]  # By row.


def text_of(file: StoredFile) -> io.TextIOWrapper:
    return io.TextIOWrapper(file.buffered(), json.detect_encoding(file.head), "backslashreplace")


def read_blocks(
    file: StoredFile, layout: Layout, places: list[int], has_episodes: bool
) -> Iterator[Block]:
    """Reads the columns at these places. Only a file with episode ids may repeat its header."""
    text, number = text_of(file), layout.first_line
    for _ in islice(text, number - 1):
        pass
    while lines := text.readlines(_BLOCK_CHARACTERS):
        rows = _Rows(file, layout, lines, number)
        rows.join_quoted(text)
        rows.pass_over_others(has_episodes)
        if block := rows.parsed(places):
            yield block
        number += len(rows.lines)


class _Rows:
    """A block of lines. One that is no row, or continues the row before, is made empty."""

    def __init__(self, file: StoredFile, layout: Layout, lines: list[str], first: int) -> None:
        self.file, self.layout, self.first = file, layout, first
        self.separator = layout.separator
        self.is_cut = not lines[-1].endswith("\n")
        if self.separator == " ":
            lines = [" ".join(line.split()) + "\n" for line in lines]
        self.lines = [*lines[:-1], lines[-1].removesuffix("\n") + "\n"]

    def join_quoted(self, rest: Iterator[str]) -> None:
        """Makes one entry of each row that has a line break within quotes."""
        if not any('"' in line for line in self.lines):
            return
        padded = re.compile(rf'(^|{re.escape(self.separator)}) +"')
        lines = self.lines = [padded.sub(r'\1"', s) if ' "' in s else s for s in self.lines]

        def following(start: int) -> Iterator[str]:
            for place in range(start, start + _MOST_LINES_IN_A_ROW):
                if place == len(lines):
                    lines.extend(islice(rest, 1))
                yield from lines[place : place + 1]

        for place, line in enumerate(lines):
            if line.count('"') % 2 and not line.startswith(("# ", "//")):
                reader = csv.reader(following(place), delimiter=self.separator)
                self._refuse_open_quote(place, next(reader))
                stop = min(place + reader.line_num, len(lines))
                row = "".join(lines[place:stop]).removesuffix("\n") + "\n"
                lines[place:stop] = [row, *[""] * (stop - place - 1)]

    def pass_over_others(self, has_episodes: bool) -> None:
        """Empties blank lines, comments and repeated headers, and refuses a row of totals."""
        separator = "\\x20" if self.separator == " " else f"[{self.separator}]"
        blank = rf'(?:[\s"]|{separator})*$'
        comment = rf"\s*(?:# |//|```|#[^{self.separator}]*$)"
        lines = pa.array(self.lines, pa.large_string())

        def starting(pattern: str) -> list[int]:
            found = pc.match_substring_regex(lines, f"^(?:{pattern})")
            return list(pc.indices_nonzero(found).to_pylist())

        for place in starting(rf'[ "]*{_SUMMARY}[ "]*(?:{separator}|\n)'):
            raise self._refusal(place, "sums up others; delete it")
        for heading in self.layout.headings:
            opening = separator.join(f'[ "\ufeff]*\\Q{name}\\E[ "]*' for name in heading[:2])
            for place in starting(opening):
                cells = [cell.strip('\ufeff "') for cell in self._cells(place)]
                if cells == heading:
                    if not has_episodes:
                        advice = "split the file into one for each run"
                        raise self._refusal(place, f"repeats the header; {advice}")
                    self.lines[place] = ""
        for place in starting(f"{blank}|{comment}"):
            self.lines[place] = ""

    def parsed(self, places: list[int]) -> Block | None:
        width, faults = self.layout.width, {}
        table, kept, ragged = self._parse(places)
        # Some writers leave out the empty cells at the end of a row.
        least = min(width, median_low(map(len, self.layout.sample)))
        for row in ragged:
            cells = self._cells(place := int(kept[row]))
            if len(cells) < least and self.is_cut and place == len(self.lines) - 1:
                self.file.warnings["the last line breaks off, and is ignored"] = None
                self.lines[place] = ""
                continue
            if len(cells) < least or any(map(str.strip, cells[width:])):
                faults[row] = f"line {self.first + place} has {len(cells)} cells, not {width}"
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in chain(cells, [""] * width))
            self.lines[place] = self.separator.join(islice(quoted, width)) + "\n"
        if ragged:
            table, kept, _ = self._parse(places)
        if not len(kept):
            return None
        columns = {p: pc.utf8_trim_whitespace(table[str(p)].combine_chunks()) for p in places}
        return Block(columns, self.first + kept, faults)

    def _parse(self, places: list[int]) -> tuple[Any, NDArray[np.int64], list[int]]:
        """Returns the whole rows, the place of every row, and the rows of another length."""
        kept, ragged = np.flatnonzero(np.fromiter(map(len, self.lines), np.int64)), []
        if not len(kept):
            return None, kept, []

        def note(row: Any) -> str:
            ragged.append(row.number - 1)
            return "skip"

        content, wanted = "".join(self.lines).encode(), list(map(str, places))
        names = list(map(str, range(self.layout.width)))
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(content), column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, invalid_row_handler=note
            ),
            arrow_csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
        if table.num_rows + len(ragged) != len(kept):
            place = next(p for p in kept.tolist() if self._cells(p)[-1].endswith("\n"))
            raise self._open_quote(place, self._cells(place)[-1])
        return table, kept, ragged

    def _cells(self, place: int) -> list[str]:
        return next(csv.reader([self.lines[place]], delimiter=self.separator))

    def _refuse_open_quote(self, place: int, cells: list[str]) -> None:
        """A note or a list may have line breaks. A cell with a row's numbers in it may not."""
        usual = sum(1 for cell in self.layout.sample[0] if is_value(cell))
        for cell in cells:
            if "\n" in cell and not re.fullmatch(LIST, cell.strip()):
                parts = cell.replace("\n", self.separator).split(self.separator)
                if sum(1 for part in parts if is_value(part)) >= max(usual, 1):
                    raise self._open_quote(place, cell)

    def _open_quote(self, place: int, cell: str) -> BadFileError:
        start = cell.partition("\n")[0]
        return self._refusal(
            place,
            f"opens a quote before {start!r:.40} and does not close it, which would hide the rows "
            "after it; close or delete the quote",
        )

    def _refusal(self, place: int, reason: str) -> BadFileError:
        return BadFileError(self.file.location, f"line {self.first + place} {reason}")
