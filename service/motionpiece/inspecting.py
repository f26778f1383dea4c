"""The inspect command as a call."""

from __future__ import annotations

from typing import Any

from motionpiece.datasets import Description, Selection, describe, scan
from motionpiece.execution import open_executor
from motionpiece.sources.scanned import warn_of_rates
from motionpiece.sources.source import address_for, is_dataset, listed


def inspect(
    source: Any,
    *,
    address: str | None = None,
    threads: int = 1,
    **options: Any,
) -> Description | list[Description]:
    """Finds what a dataset holds: its episodes, and each column's range, kind and noise.

    It returns one description, or a list for a list of datasets or a mixture of several.
    `suggest_fit` makes a command of one.

    Args:
        source: a `Source`, or any place that one takes, or a list of them.
        address: the Ray cluster whose workers read the data; else `threads` of this process do.
        options: `column`, `relative_to`, `episode_column`, `episode_ids`, `skip_bad`, `robot` and
            `source_fps`, as for `Tokenizer.fit`.
    """
    given = listed(source)
    found = describe_all(given, Selection.of(options), address, threads)
    several = len(found) > 1 or (not is_dataset(source) and any(map(is_dataset, given)))
    return found if several else found[0]


def describe_all(
    given: list[Any], selection: Selection, address: str | None, threads: int
) -> list[Description]:
    with open_executor(address_for(given, address), threads) as executor:
        datasets = scan(given, executor, selection, warn=False)
    warn_of_rates(datasets)
    return [describe(dataset) for dataset in datasets]
