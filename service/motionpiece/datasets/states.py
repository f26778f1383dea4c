"""Which of the state's values goes with each of the action's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from motionpiece.datasets.columns import ColumnSlice
from motionpiece.datasets.lerobot.metadata import Metadata
from motionpiece.errors import DatasetError
from motionpiece.shell import some


def matched_state(
    actions: Sequence[ColumnSlice], state: Sequence[ColumnSlice], metadata: Metadata, dataset: str
) -> tuple[ColumnSlice, ...]:
    """By name if the state has each of the action's names once, and otherwise by position."""
    wanted, offered = ([name for name, _ in _values(part, metadata)] for part in (actions, state))
    if not state or wanted == offered:
        return tuple(state)
    if len({*wanted}) == len(wanted) and all(name and offered.count(name) == 1 for name in wanted):
        by_name = dict(_values(state, metadata))
        return tuple(by_name[name] for name in wanted)

    label = f"{dataset}: the state ({some(dict.fromkeys(source.column for source in state))})"
    if len(offered) != len(wanted):
        raise DatasetError(
            f"{label} has {len(offered)} values and the action has {len(wanted)}; "
            "slice them to match, like action[0:6]"
        )
    for place, (name, beside) in enumerate(zip(wanted, offered, strict=True)):
        if name and name != beside and name in offered:
            raise DatasetError(
                f"{label} has {name} at {offered.index(name)} and the action at {place}, and their "
                "other names differ; give --relative-to one slice at a time, in the action's order"
            )
    return tuple(state)


def _values(sources: Sequence[ColumnSlice], metadata: Metadata) -> list[tuple[str, ColumnSlice]]:
    """Each value alone, with its stated name or an empty one."""
    values = []
    for source in sources:
        names = metadata.names(source.column)
        for place in range(source.start, source.stop):
            name = names[place] if len(names) == source.width else ""
            values.append((name, replace(source, start=place, stop=place + 1)))
    return values
