"""`motionpiece audit`."""

from __future__ import annotations

from typing import Any

import click

import motionpiece
from motionpiece import shell
from motionpiece.cli import console, options
from motionpiece.storage import Location


@click.command()
@options.datasets_argument
@click.option("--report", metavar="FILE", help="Write an HTML page with a plot of each finding.")
@options.overwrite_option
@options.json_option
@options.reading_options
@options.executor_options
def audit(
    datasets: tuple[Location, ...], as_json: bool, episodes: str | None, **flags: Any
) -> None:
    """List the episodes that are worth a look, worst first, and say why.

    Given several datasets, it also finds episodes that are in more than one.
    """
    with console.progress() as observe:
        found = motionpiece.audit(datasets, episode_ids=episodes, observe=observe, **flags)
    console.print_json(found.to_json()) if as_json else console.show(found.rows())
    if flags["report"] is not None:
        click.echo(f"Wrote {shell.printable(Location.of(flags['report']))}", err=True)
