"""`motionpiece export`: a folder that LeRobot and openpi load in place of FAST."""

from __future__ import annotations

import click


@click.command()
@click.argument("tokenizer")
@click.argument("folder", metavar="DIR")
@click.option(
    "--stats",
    metavar="FILE",
    help="The statistics that the host normalizes actions with: LeRobot's meta/stats.json or "
    "openpi's norm_stats.json. Without it the host must pass actions as they were fitted.",
)
@click.option(
    "--normalization",
    "mode",
    metavar="MODE",
    help="mean-std, quantiles, quantile10 or min-max. "
    "[default: mean-std for LeRobot, quantiles for openpi]",
)
@click.option(
    "--stats-key",
    metavar="NAME",
    help="The action's name in --stats. [default: action for LeRobot, actions for openpi]",
)
@click.option("--pad-to", type=int, metavar="N", help="The host pads actions to N columns.")
@click.option(
    "--action-steps",
    type=int,
    metavar="N",
    help="LeRobot's n_action_steps. [default: the horizon]",
)
@click.option(
    "--use-column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="A column of the tokenizer that the host has. Repeat in the host's order. [default: all]",
)
def export(
    tokenizer: str,
    folder: str,
    stats: str | None,
    mode: str | None,
    stats_key: str | None,
    pad_to: int | None,
    action_steps: int | None,
    columns: tuple[str, ...],
) -> None:
    """Write a folder that LeRobot and openpi load in place of FAST.

    It loads with AutoProcessor.from_pretrained(DIR, trust_remote_code=True).
    """
    from motionpiece import Tokenizer, adapters

    if stats is None and (mode or stats_key):
        raise click.UsageError("--normalization and --stats-key need --stats")
    processor = adapters.export(
        Tokenizer.load(tokenizer),
        folder,
        None if stats is None else adapters.Normalization.read(stats, mode, stats_key),
        pad_to=pad_to,
        columns=columns or None,
        action_steps=action_steps,
    )
    click.echo(
        f"Wrote {folder}: {processor.vocab_size:,} ids, for chunks of {processor.time_horizon} "
        f"frames and {processor.action_dim} columns."
    )
    if stats is None:
        click.echo("Without --stats, the host must pass actions in the units they were fitted in.")
    if any(column.relative for column in processor.columns):
        absolute = ", ".join(column.name for column in processor.columns if not column.relative)
        exception = f", apart from {absolute}" if absolute else ""
        click.echo(f"The host must make actions relative to the state{exception}.")
