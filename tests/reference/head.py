"""Format 3's head: the first tokens of a row, from the fields of `tokenizer.json` alone."""

import numpy as np

MARKERS = 3


def split(document, row, used):
    """Returns the values that the head has for each column, and the tokens of the codec."""
    said, tokens = {index: [] for index in used}, iter(row)
    for shape in range(3):
        for index in sorted(used):
            column = document["columns"][index]
            if shape < len(column.get("head", ())):
                said[index].append(next(tokens) - MARKERS - column["head_reach"])
    return said, list(tokens)


def in_own_order(column, cells):
    """The codec has a column's tiers last where the head leaves it nothing to say of them."""
    strides = column.get("head", [])
    stays = column["scheme"] == "held" or any(stride > 1 for stride in strides)
    return np.roll(cells, 0 if stays else len(strides), axis=0)


def added(column, numbers, said):
    numbers[: len(said)] += np.array(said, int) * np.array(column.get("head", []), int)
    return numbers
