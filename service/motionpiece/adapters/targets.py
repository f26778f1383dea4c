"""Training targets that a masked policy can write."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from motionpiece.quantize.arrays import Used
from motionpiece.tokenizer.selection import Columns, Robots, for_rows
from motionpiece.tokenizer.tokenizer import Tokenizer


def writable_rows(
    tokenizer: Tokenizer,
    rows: Iterable[Sequence[int]],
    *,
    robot: Robots = None,
    columns: Columns = None,
) -> list[list[int]]:
    """Returns the rows, with each that the mask forbids replaced by the nearest that it allows.

    Those are the sealed rows of chunks outside the envelope. Their replacements stop at it.
    """
    lists = [[int(token) for token in row] for row in rows]
    robots = for_rows(tokenizer.columns_of(robot, columns), len(lists))
    gates = {used: tokenizer.stream(columns=used).rules().gate for used in set(robots)}
    return [
        _writable(tokenizer, row, used, gates[used]) if gates[used] in row else row
        for row, used in zip(lists, robots, strict=True)
    ]


def _writable(tokenizer: Tokenizer, row: list[int], used: Used, gate: int) -> list[int]:
    if tokenizer.end_token is None or row[0] == gate:  # far values, on tiers of their own
        chunk = np.clip(tokenizer.decode(row, columns=used), *tokenizer.envelope[:, list(used)])
        reach = np.transpose(
            [(tokenizer.columns[n].lowest, tokenizer.columns[n].highest) for n in used]
        )
        row = tokenizer.encode(np.clip(chunk, *reach), columns=used)
    if gate in row and tokenizer.end_token is not None:
        return [*row[: row.index(gate)], tokenizer.end_token]
    return row
