"""CSV files as spreadsheets and loggers save them, with or without a header."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import median_low
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionpiece.datasets import names
from motionpiece.datasets.readers.csv_layout import NUMBER, Row, find_layout, is_comment, rows_of
from motionpiece.datasets.readers.protocol import FAULT, BadFileError, Notes, rows_per_batch
from motionpiece.datasets.readers.stored import StoredFile

SUFFIXES = (".csv", ".tsv")
_SAMPLE_LINES, _CELLS_PER_BATCH = 200, 1 << 18
_STEPS = {"step", "frame", "timestep", "frame_idx", "frame_id"}
_TYPES = {"text": pa.string(), "list": pa.list_(pa.float64())}
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
# Columns with one of these words are about the recording, and not the motion.
_NO_MOTION = {
    *("t", "time", "timestamp", "timestep", "stamp", "date", "sec", "secs", "nsec", "nsecs"),
    *("nanosec", "step", "frame", "seq", "idx", "id", "row", "unnamed", "episode", "task"),
    *("reward", "done", "success", "terminated", "truncated"),
}


def recognizes(file: StoredFile) -> bool:
    """Text has no magic bytes."""
    return file.location.name.lower().endswith((*SUFFIXES, ".txt", ".log", ".dat"))


class CsvReader:
    """A `Reader` of one group. Without a header, the column `action` has all numbers of a row."""

    group_count = 1
    group_rows: Sequence[int] | None = None

    def __init__(self, file: StoredFile) -> None:
        self._file, self.size, self.signature = file, file.size, file.signature()
        lines = list(islice(self._lines(), _SAMPLE_LINES))
        try:
            layout = find_layout(lines)
        except ValueError as error:
            raise BadFileError(file.location, str(error)) from None
        self._layout, kinds = layout, layout.kinds
        self._labels = _labels(layout.header or list(map(str, range(len(kinds)))))
        columns = [(label, place) for place, label in enumerate(self._labels) if label]
        self._places = dict(columns)
        # A column that is empty so far counts as numbers, so that its gaps get reported.
        numeric = [label for label, place in columns if kinds[place] != "text"]
        stand_ins = names.stand_ins(self._places) | self._frame_counter()
        columns += [(ours, self._places[theirs]) for ours, theirs in stand_ins.items()]
        self._places = dict(columns)
        types = [(label, _TYPES.get(kinds[place], pa.float64())) for label, place in columns]
        self._joined = (
            numeric if all(not label or label.isdecimal() for label in self._labels) else []
        )
        self.schema = pa.schema([*types, *([("action", _TYPES["list"])] if self._joined else [])])
        usual = self._usual([label for label in numeric if label not in stand_ins.values()])
        self.notes = Notes(True, usual_action=usual, warnings=self._doubts())

    def batches(
        self, columns: Sequence[str], groups: range, max_rows: int, max_values: int | None = None
    ) -> Iterator[Any]:
        width = len(self._layout.kinds)
        size = rows_per_batch(max_rows, max_rows * width, max_rows, max_values or _CELLS_PER_BATCH)
        # Some writers leave out the empty cells at the end of a row.
        least = min(width, median_low(map(len, self._layout.sample)))
        rows = self._rows(least) if groups else iter(())
        while block := list(islice(rows, size)):
            faults: dict[int, str] = {}
            for place, (line, cells) in enumerate(block):
                if len(cells) != width:
                    if len(cells) < least or any(map(str.strip, cells[width:])):
                        faults[place] = f"line {line} has {len(cells)} cells, not {width}"
                    cells += [""] * (width - len(cells))
            batch = {name: self._column(name, block, faults) for name in columns}
            if faults:
                batch[FAULT] = pa.array(map(faults.get, range(len(block))), pa.string())
            yield pa.record_batch(batch)

    def close(self) -> None:
        self._file.close()

    def _lines(self) -> Iterator[str]:
        encoding = json.detect_encoding(self._file.head)
        return io.TextIOWrapper(self._file.buffered(), encoding, "backslashreplace", newline="")

    def _rows(self, least: int) -> Iterator[Row]:
        layout, last = self._layout, None
        for line, cells in rows_of(self._lines(), layout.separator):
            if line < layout.first_line or is_comment(cells):
                continue
            first = cells[0].strip()
            if _SUMMARY.fullmatch(first):
                raise BadFileError(self._file.location, f"line {line} sums up others; delete it")
            if layout.header and first == layout.header[0] and _labels(cells) == self._labels:
                if not self._places.keys() & set(names.EPISODE_COLUMNS):
                    reason = f"line {line} repeats the header; split the file into one for each run"
                    raise BadFileError(self._file.location, reason)
                continue
            if last:
                yield last
            last = line, cells
        if last and len(last[1]) < least and not self._ends_with_a_line_break():
            doubt = "the last line breaks off, and is ignored"
            self.notes = replace(self.notes, warnings=(*self._doubts(), doubt))
        elif last:
            yield last

    def _ends_with_a_line_break(self) -> bool:
        return self._file.stream.read_at(1, self.size - 1) in (b"\n", b"\r")

    def _column(self, name: str, block: list[Row], faults: dict[int, str]) -> Any:
        if name not in self._places:
            parts = [self._column(part, block, faults) for part in self._joined]
            values = np.column_stack([part.to_numpy(zero_copy_only=False) for part in parts])
            return pa.FixedSizeListArray.from_arrays(values.ravel(), len(parts)).cast(
                _TYPES["list"]
            )
        place = self._places[name]
        kind = self._layout.kinds[place]
        texts = pc.utf8_trim_whitespace(pa.array([cells[place] for _, cells in block], pa.string()))
        if kind == "text":
            return pc.if_else(pc.equal(texts, ""), None, texts)
        if kind == "list":
            lists = pc.split_pattern_regex(pc.utf8_trim(texts, "[]() ,\r\n"), r"[\s,]+")
            return pa.ListArray.from_arrays(lists.offsets, _numbers(lists.flatten(), False))
        numbers = _numbers(texts, self._layout.decimal_comma)
        for row in np.flatnonzero(numbers.is_null().to_numpy(zero_copy_only=False)).tolist():
            fault = f"line {block[row][0]}: column {name!r} {_fault(texts[row].as_py())}"
            if name in names.BOOKKEEPING - {names.TIMESTAMP}:
                raise BadFileError(self._file.location, faults.get(row, fault))
            faults.setdefault(row, fault)
        return numbers

    def _sample(self, name: str) -> list[str]:
        place = self._places[name]
        return [cells[place].strip() for cells in self._layout.sample if place < len(cells)]

    def _frame_counter(self) -> dict[str, str]:
        """A column that counts steps from 0 shows where a log starts again."""
        for name in self._places if names.FRAME not in self._places else ():
            if names.plain(name) in _STEPS and self._sample(name)[:3] == ["0", "1", "2"]:
                return {names.FRAME: name}
        return {}

    def _usual(self, numeric: list[str]) -> tuple[str, ...]:
        """The positions that LeRobot's robots log, or else all numbers that may be motion."""
        return tuple(name for name in numeric if name.endswith(".pos")) or tuple(
            name
            for name in numeric
            if name not in names.BOOKKEEPING
            and not _NO_MOTION.intersection(names.words(name))
            and not {cell.lower() for cell in self._sample(name)} <= {"", "true", "false"}
        )

    def _doubts(self) -> tuple[str, ...]:
        cells = self._sample(self._joined[0]) if len(self._joined) > 1 else []
        first = _numbers(pa.array(cells, pa.string()), self._layout.decimal_comma)
        steps = np.diff(first.drop_null().to_numpy())
        if len(steps) < 10 or not 0 < steps.max() < 4 * steps.min():
            return ()
        return ("the first column rises steadily; if it is a time, pass --column 'action[1:]'",)


def _labels(header: list[str]) -> list[str]:
    """The header, with our spelling for the columns that tell episodes and time."""
    labels = [name.strip() for name in header]
    for place, name in enumerate(map(names.plain, header)):
        if name in (*names.BOOKKEEPING, *names.ACTION_COLUMNS) and name not in labels:
            labels[place] = name
    return labels


def _numbers(texts: Any, decimal_comma: bool) -> Any:
    """Null for what is not plainly a number."""
    if not decimal_comma:
        try:
            return texts.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    texts = pc.utf8_lower(texts)
    if decimal_comma:  # A point then marks thousands, or is a slip.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    for spelling, meaning in (("\u2212", "-"), ("true", "1"), ("false", "0")):
        texts = pc.replace_substring(texts, spelling, meaning)
    sound = pc.match_substring_regex(texts, f"^(?:{NUMBER})$")
    return pc.if_else(sound, texts, None).cast(pa.float64())


def _fault(text: str) -> str:
    if not text:
        return "is empty"
    grouped = re.search(r"\d[.,'\s]\d{3}(?!\d)", text)
    advice = "; save the numbers with a decimal point and no mark for thousands" if grouped else ""
    return f"holds {text!r:.40}, which is not a plain number{advice}"
