"""What a fit produces, and `tokenizer.json`, the file that holds it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from motionpiece import _native, documents
from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import whole, wholes
from motionpiece.errors import FormatError
from motionpiece.quantize.column import Column
from motionpiece.quantize.hashing import mix
from motionpiece.quantize.rules import MAX_COLUMNS
from motionpiece.tokenizer.formats import FORMAT, VERSIONS, Version
from motionpiece.tokenizer.robots import ColumnNames

_CHECK_FRAMES, _CHECK_CHUNKS = 24, 3


@dataclass(frozen=True, eq=False)
class Model:
    version: Version
    horizon: int
    columns: tuple[Column, ...]
    names: ColumnNames
    codec: CellCodec
    state_columns: tuple[str, ...] = ()  # where datasets keep the state of relative columns
    quantizer: _native.Quantizer = field(init=False)
    native: _native.ActionCodec = field(init=False)

    def __post_init__(self) -> None:
        quantizer = self.version.basis.quantizer(self.columns, self.horizon)
        object.__setattr__(self, "quantizer", quantizer)
        object.__setattr__(self, "native", _native.ActionCodec(quantizer, self.codec.native))

    def __reduce__(self) -> tuple[Any, ...]:
        given = self.horizon, self.columns, self.names, self.codec, self.state_columns
        return Model, (self.version, *given)

    def content(self) -> documents.Document:
        """All that affects tokens."""
        available = {
            "format": FORMAT,
            "format_version": self.version.number,
            "horizon": self.horizon,
            "columns": [column.to_json() for column in self.columns],
            "unnamed_robots": self.names.unnamed,
            "one_layout": self.names.one_layout,
            "state_columns": self.state_columns,
            "lookahead": self.codec.lookahead,
            "merges": self.codec.temporal_merges,
        }
        return self.version.content(available)

    def to_bytes(self) -> bytes:
        chunks = self._check_chunks()
        checks = [{"chunk": chunk, "tokens": self._tokens(chunk)} for chunk in chunks]
        content = self.content()
        return documents.to_bytes(
            {**content, "fingerprint": documents.digest(content), "checks": checks}
        )

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> Model:
        with documents.parsing(data, source, FORMAT, VERSIONS) as stored:
            version = VERSIONS[stored["format_version"]]
            whole("the number of columns", len(stored["columns"]), 1, MAX_COLUMNS)
            whole("the number of merges", len(stored["merges"]), 0, _native.MAX_VOCABULARY)
            whole("the number of checks", len(stored["checks"]), 1, 4 * _CHECK_CHUNKS)
            horizon = whole("horizon", stored["horizon"], 1, _native.MAX_HORIZON)
            columns = tuple(map(version.read_column, stored["columns"]))
            names = tuple(column.name for column in columns)
            unnamed = tuple(tuple(wholes("a robot", robot)) for robot in stored["unnamed_robots"])
            if len(set(names)) != len(names):
                raise ValueError("two columns have one name")
            quantizer = version.basis.quantizer(columns, horizon)
            for robot in unnamed:
                quantizer.active_slots(robot)
            model = cls(
                version,
                horizon,
                columns,
                ColumnNames(names, unnamed, bool(stored["one_layout"])),
                CellCodec(*quantizer.slots, (), stored["lookahead"], stored["merges"]),
                tuple(map(str, stored["state_columns"])),
            )
            if documents.digest(model.content()) != stored["fingerprint"]:
                raise ValueError("its content does not match its fingerprint")
            if any(model._tokens(check["chunk"]) != check["tokens"] for check in stored["checks"]):
                raise FormatError(
                    f"{source} is damaged, or this build tokenizes differently from the one that "
                    "wrote it: its sample chunks give other tokens"
                )
            return model

    def _tokens(self, chunk: list[list[float]]) -> list[int]:
        return self.native.encode(np.array([chunk], float), range(len(self.columns)), 1)[0]

    def _check_chunks(self) -> list[list[list[float]]]:
        """Made-up motion, slow to fast. Real chunks would put a user's data in the file."""
        shape = (_CHECK_CHUNKS, min(self.horizon, _CHECK_FRAMES), len(self.columns))
        noise = (mix(np.arange(np.prod(shape), dtype=np.uint64)) % np.uint64(9)).astype(
            np.int64
        ) - 4
        pace = 6 ** np.arange(_CHECK_CHUNKS)[:, None, None]
        sixteenths = noise.reshape(shape).cumsum(axis=1).cumsum(axis=1) * pace
        median, tolerance, lowest, highest = np.array(
            [(c.median, c.tolerance, c.lowest, c.highest) for c in self.columns]
        ).T
        chunks = np.clip(median + sixteenths / 16 * tolerance, lowest, highest)
        return list(chunks.tolist())
