"""How many of a dataset's tokens each column costs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from motionpiece.evaluation.tally import Tally
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.tokenizer import Tokenizer


def shares_atoms(tokenizer: Tokenizer) -> bool:
    """Whether all columns write the same atoms, as with the universal vocabulary."""
    return not any(column.slot_count for column in tokenizer.columns)


def tokens_alone(tokenizer: Tokenizer, used: Sequence[int], chunks: Floats) -> Counter[int]:
    """The tokens that each column takes by itself. A rotation's are counted at its first."""
    groups = [places for _, places in in_use(tokenizer.rotations, used)]
    groups += [[p] for p, index in enumerate(used) if not tokenizer.columns[index].kind.grouped]
    counts: Counter[int] = Counter()
    for places in groups:
        columns = [used[place] for place in places]
        tokens = tokenizer.encode_flat(chunks[..., places], columns=columns)[0]
        counts[columns[0]] = int(np.count_nonzero(tokens != tokenizer.end_token))
    return counts


def tokens_by_column(
    tokenizer: Tokenizer, tally: Tally, used: Iterable[int]
) -> NDArray[np.float64]:
    """From one dataset's tally. The extra, last entry counts the tokens that belong to no column.

    A token is made of atoms, and its count is divided equally among their columns. Where atoms have
    no column, the tokens are divided as the columns take them alone.
    """
    totals = np.zeros(tokenizer.action_dim + 1)
    ends = tokenizer.end_token is not None
    if shares_atoms(tokenizer):
        totals[-1] = tally.token_counts[tokenizer.end_token] if ends else 0
        rest = tally.token_counts.sum() - totals[-1]
        alone = +tally.tokens_alone or Counter([tokenizer.action_dim])
        for index, count in alone.items():
            totals[index] += rest * (count / alone.total())
    else:
        slots = [column.slot_count for column in tokenizer.columns]
        # Where rows have an end token, the first slot holds it and the other markers.
        column_of = dict(enumerate(np.repeat(np.arange(len(slots)), slots).tolist(), int(ends)))
        for token in np.flatnonzero(tally.token_counts).tolist():
            atoms = tokenizer.codec.spell(token)
            owners = [column_of[slot] for _, slot, _ in atoms if slot in column_of]
            share = tally.token_counts[token] / max(len(owners), 1)
            np.add.at(totals, owners or [len(slots)], share)
        for index in used if ends else ():  # The head's ids are in the first slot too.
            in_head = len(tokenizer.columns[index].head) * tally.token_counts[tokenizer.end_token]
            totals[[index, -1]] += in_head, -in_head
    for group in tokenizer.rotations:
        totals[list(group.columns)] = totals[list(group.columns)].mean()
    return totals
