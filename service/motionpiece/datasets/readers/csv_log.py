"""CSV files as spreadsheets and loggers save them, with or without a header."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionpiece.datasets import names
from motionpiece.datasets.readers.csv_cells import Block, read_blocks, text_of
from motionpiece.datasets.readers.csv_layout import GAP, LIST, VALUE, find_layout
from motionpiece.datasets.readers.protocol import FAULT, BadFileError, Notes, rows_per_batch
from motionpiece.datasets.readers.stored import StoredFile

SUFFIXES = (".csv", ".tsv")
_SAMPLE_LINES = 200
_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan|inf|infinity))"
_PART_OF_AN_ACTION = re.compile(r"(?i:.+\.pos|act(?:ions?)?[\W_]*\d+\]?)")
_LARGEST_EXACT = 2**53
_STEPS = {"step", "frame", "timestep", "frame_idx", "frame_id"}
_TYPES = {"text": pa.string(), "list": pa.list_(pa.float64())}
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
        lines = list(islice(text_of(file), _SAMPLE_LINES))
        try:
            self._layout = layout = find_layout(lines)
        except ValueError as error:
            raise BadFileError(file.location, str(error)) from None
        labels = _labels(layout.header or list(map(str, range(layout.width))))
        labels += [""] * (layout.width - len(labels))
        columns = [(label, place) for place, label in enumerate(labels) if label]
        self._places = dict(columns)
        stand_ins = names.stand_ins(self._places) | self._frame_counter()
        own, columns = columns, [*columns, *((a, self._places[b]) for a, b in stand_ins.items())]
        self._places = dict(columns)
        self._kinds = self._find_kinds(labels)
        numeric = [label for label, place in own if self._kinds[place] in ("number", "list")]
        numbered = all(not label or label.isdecimal() for label in labels)
        self._joined = numeric if numbered else []
        # An empty column is no part of the table, so that no pattern picks it.
        types = [(name, self._type(name)) for name, p in columns if self._kinds[p] != "empty"]
        self.schema = pa.schema([*types, *([("action", _TYPES["list"])] if self._joined else [])])
        usual = self._usual([label for label, _ in own if label not in stand_ins.values()])
        self.notes = Notes(True, usual_action=usual, warnings=self._doubts())

    def batches(
        self, columns: Sequence[str], groups: range, max_rows: int, max_values: int | None = None
    ) -> Iterator[Any]:
        size = rows_per_batch(max_rows, max_rows * self._layout.width, max_rows, max_values)
        stored = (p for name in columns for p in ([name] if name in self._places else self._joined))
        for block in self._blocks([self._places[name] for name in stored]) if groups else ():
            found = {name: self._column(name, block) for name in columns}
            if block.faults:
                found[FAULT] = pa.array(map(block.faults.get, range(len(block.lines))), pa.string())
            batch = pa.record_batch(found)
            yield from (batch.slice(row, size) for row in range(0, batch.num_rows, size))

    def close(self) -> None:
        self._file.close()

    def _blocks(self, places: list[int]) -> Iterator[Block]:
        has_episodes = not self._places.keys().isdisjoint(names.EPISODE_COLUMNS)
        return read_blocks(self._file, self._layout, sorted(set(places)), has_episodes)

    def _find_kinds(self, labels: list[str]) -> list[str]:
        """Returns "number", "list", "text" or "empty" for each column.

        Numbers may start late, so a column is passed over only after all of it has been seen.
        """
        counts = np.array([_census(pa.array(self._sample(p), "str")) for p in range(len(labels))])
        if doubtful := [p for p, own in enumerate(counts) if _kind(*own) in ("text", "empty")]:
            counts[doubtful] = 0
            for block in self._blocks(doubtful):
                counts[doubtful] += [_census(block.cells[place]) for place in doubtful]
        kinds = [_kind(*own) for own in counts]
        for place, label in enumerate(labels):
            if place and not label and kinds[place] in ("number", "list"):
                reason = f"column {place + 1} holds numbers and has no name; name it in the header"
                raise BadFileError(self._file.location, reason)
            if label in names.EPISODE_COLUMNS and counts[place, 2] > counts[place, 0]:
                kinds[place] = "text"
            # These cannot be done without, so whatever they hold instead gets reported.
            if kinds[place] == "empty" and label in names.EPISODE_COLUMNS:
                kinds[place] = "number"
            if kinds[place] != "list" and _PART_OF_AN_ACTION.fullmatch(label):
                kinds[place] = "number"
        self._has_values = [bool(own[:2].any()) for own in counts]
        return kinds

    def _type(self, name: str) -> Any:
        """Whole numbers that a float would round, such as long ids, stay text."""
        cells = self._sample(place := self._places[name])
        long = all(map(str.isdecimal, cells)) and max(map(len, cells), default=0) > 15
        if long and name != names.TIMESTAMP:
            return pa.string()
        return _TYPES.get(self._kinds[place], pa.float64())

    def _column(self, name: str, block: Block) -> Any:
        if name not in self._places:
            parts = [self._numbers(part, block) for part in self._joined]
            values = np.column_stack([part.to_numpy(zero_copy_only=False) for part in parts])
            rows = pa.FixedSizeListArray.from_arrays(values.ravel(), len(parts))
            return rows.cast(_TYPES["list"])
        texts, kind = block.cells[self._places[name]], self.schema.field(name).type
        if kind == _TYPES["text"]:
            return pc.if_else(pc.equal(texts, ""), None, texts)
        if kind == _TYPES["list"]:
            lists = pc.split_pattern_regex(pc.utf8_trim(texts, "[]() ,\r\n"), r"[\s,]+")
            return pa.ListArray.from_arrays(lists.offsets, _numbers(lists.flatten(), False))
        return self._numbers(name, block)

    def _numbers(self, name: str, block: Block) -> Any:
        texts = block.cells[self._places[name]]
        numbers = _numbers(texts, self._layout.decimal_comma)
        if name == names.TIMESTAMP:  # A row without a time is still a frame.
            return numbers
        if places_rows := name in names.BOOKKEEPING:
            numbers = pc.if_else(pc.less(pc.abs(numbers), float(_LARGEST_EXACT)), numbers, None)
        for row in pc.indices_nonzero(numbers.is_null()).to_pylist():
            fault = f"line {block.lines[row]}: column {name!r} {_fault(texts[row].as_py())}"
            if places_rows:
                raise BadFileError(self._file.location, block.faults.get(row, fault))
            block.faults.setdefault(row, fault)
        return numbers

    def _sample(self, column: str | int) -> list[str]:
        place = self._places[column] if isinstance(column, str) else column
        return [cells[place].strip() for cells in self._layout.sample if place < len(cells)]

    def _frame_counter(self) -> dict[str, str]:
        """A column that counts steps from 0 shows where a log starts again."""
        for name in self._places if names.FRAME not in self._places else ():
            if names.plain(name) in _STEPS and self._sample(name)[:3] == ["0", "1", "2"]:
                return {names.FRAME: name}
        return {}

    def _usual(self, labels: list[str]) -> tuple[str, ...]:
        """Returns the positions that LeRobot's robots log, or else all numbers that may be motion.

        It warns of each column that might have been taken for one of those, and is not.
        """
        positions = [name for name in labels if name.lower().endswith(".pos")]
        named = {*positions, *filter(names.looks_like_action, labels)}
        usual = []
        for name in positions or labels:
            if name in names.BOOKKEEPING or _NO_MOTION.intersection(names.words(name)):
                continue
            kind = self._kinds[place := self._places[name]]
            flags = {cell.lower() for cell in self._sample(name)} - {""}
            is_flag = bool(flags) and flags <= {"true", "false"} and not positions
            if kind in ("number", "list") and (not is_flag or name in named or self._joined):
                usual += [name] if self._type(name) != _TYPES["text"] else []
            elif name in named or (not named and (self._has_values[place] or self._joined)):
                holds = {"text": "text", "empty": "no values"}.get(kind, "only true and false")
                if kind != "empty" or not self._joined:
                    self._file.warnings[f"column {name!r} holds {holds}, and is left out"] = None
        return tuple(usual)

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


def _census(texts: Any) -> list[int]:
    """Counts the cells that are numbers, lists and words."""
    numbers, lists, gaps = (
        pc.match_substring_regex(texts, f"^(?:{pattern})$").true_count
        for pattern in (VALUE, LIST, GAP)
    )
    return [numbers, lists, len(texts) - numbers - lists - gaps]


def _kind(numbers: int, lists: int, words: int) -> str:
    """A few numbers make a column one of numbers, so that its words are reported."""
    if 10 * (numbers + lists) < words:
        return "text"
    return "list" if lists > numbers else "number" if numbers else "empty"


def _numbers(texts: Any, decimal_comma: bool) -> Any:
    """Returns null for what is not plainly a number."""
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
    sound = pc.match_substring_regex(texts, f"^(?:{_NUMBER})$")
    return pc.if_else(sound, texts, None).cast(pa.float64())


def _fault(text: str) -> str:
    if not text:
        return "is empty; fill it in, or choose other columns with --column"
    if text.isdecimal():
        return f"holds {text:.40}, which is far longer than the ids before it; shorten it"
    grouped = re.fullmatch(r"[-+\u2212]?\d{1,3}([.,'\u2019\s]\d{3})+([.,]\d+)?", text)
    advice = "save the numbers with a decimal point and no mark for thousands"
    advice = advice if grouped else "correct it, or choose other columns with --column"
    return f"holds {text!r:.40}, which is not a plain number; {advice}"
