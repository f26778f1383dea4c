"""Options that several commands share."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import click

from motionpiece.storage import Location

Command = Callable[..., None]


def _with(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda c, add: add(c), reversed(options), command)


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


executor_options = _with(
    click.option(
        "--address",
        help="Ray cluster to run on; 'local' starts one on this machine. "
        "[default: RAY_ADDRESS, else this process]",
    ),
    click.option(
        "--threads",
        type=click.IntRange(min=1),
        default=_cpus,
        help="Threads when running in this process. [default: one per CPU]",
    ),
)
"""Adds the options that a command receives as `address` and `threads`."""

datasets_argument = click.argument(
    "datasets",
    nargs=-1,
    required=True,
    metavar="DATASET...",
    # As text, a mistyped path such as data/pick would be looked for on the Hub.
    callback=lambda context, argument, texts: tuple(map(Location.of, texts)),
)
tokenizer_option = click.option(
    "-t", "--tokenizer", "tokenizer_path", required=True, help="The file that fit wrote."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON document."
)
overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace what is in the way of an output. An input is never replaced.",
)
stride_option = click.option(
    "--stride",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    help="Frames from one chunk to the next.",
)
reading_options = _with(
    click.option(
        "--column",
        multiple=True,
        help="An action column or a slice such as 'action[0:6]'. Repeat it for several.",
    ),
    click.option(
        "--episode-column",
        help="The column that tells episodes apart, or :file if each file is one.",
    ),
    click.option(
        "--episodes",
        metavar="IDS",
        help="Only these episodes, as in 0-39,45, or a split that the file names.",
    ),
    click.option("--skip-bad", is_flag=True, help="Leave out and list bad episodes and files."),
)
"""Those of the `selection_options` that an error in a dataset may ask for."""


def selection_options(command: Command) -> Command:
    """Adds the options that choose what to read. The command receives them as `selection`."""

    @reading_options
    @_with(
        click.option(
            "--relative-to",
            multiple=True,
            metavar="COLUMN",
            help="A state column. Each chunk is taken relative to it on its first frame.",
        ),
        click.option(
            "--robot",
            multiple=True,
            metavar="[DATASET=]NAME",
            help="Whose dataset it is. Its columns are then called NAME/column, and have "
            "statistics and tolerances of their own.",
        ),
        click.option(
            "--source-fps",
            multiple=True,
            metavar="[DATASET=]HZ",
            help="The rate at which a dataset was recorded. [default: as it states]",
        ),
    )
    @functools.wraps(command)
    def with_selection(
        column: tuple[str, ...],
        relative_to: tuple[str, ...],
        episode_column: str | None,
        episodes: str | None,
        skip_bad: bool,
        robot: tuple[str, ...],
        source_fps: tuple[str, ...],
        **others: Any,
    ) -> None:
        from motionpiece.datasets import Selection

        selection = Selection(
            column, relative_to, episode_column, episodes, skip_bad, robot, (), source_fps
        )
        command(selection=selection, **others)

    return with_selection
