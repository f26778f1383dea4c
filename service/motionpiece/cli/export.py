"""`motionpiece export`: a folder that LeRobot and openpi load in place of FAST."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from motionpiece import outputs
from motionpiece.cli import console, options
from motionpiece.storage import Location

if TYPE_CHECKING:
    from motionpiece.adapters import MotionPieceProcessor, PretrainedProcessor

_OF_PRETRAINED = ("tolerance", "envelope", "time_horizon", "action_dim")
_OF_FILES = (
    *("stats", "mode", "stats_key", "pad_to", "columns", "adapt_to_pi", "end_token"),
    *("limits_from", "low", "high", "max_step", "column", "episode_column", "episodes", "skip_bad"),
)


def _amounts(context: Any, option: Any, values: Sequence[str]) -> dict[str, float]:
    """{pattern: number}, with a bare number first so that patterns are its exceptions."""
    parts = [value.rpartition("=") for value in sorted(values, key=lambda value: "=" in value)]
    return {pattern or "*": click.FLOAT(number, option, context) for pattern, _, number in parts}


def _limit_option(flag: str, text: str) -> Callable[[Any], Any]:
    return click.option(
        flag, multiple=True, callback=_amounts, metavar="[PATTERN=]NUMBER", help=text
    )


@click.command()
@click.argument("tokenizer")
@click.argument("folder", metavar="DIR")
@click.option(
    "--stats",
    metavar="FILE",
    help="The statistics that the host normalizes actions with: LeRobot's meta/stats.json or "
    "meta/episodes_stats.jsonl, or openpi's norm_stats.json. Only a pretrained tokenizer goes "
    "without.",
)
@click.option(
    "--normalization",
    "mode",
    metavar="MODE",
    help="mean-std, quantiles, quantile10 or min-max; or none, if the host does not normalize. "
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
    help="A column of the tokenizer that the host has. Repeat in the host's order. "
    "[default: those in the info.json beside --stats, else all]",
)
@click.option(
    "--limits-from",
    metavar="DATASET",
    help="Keep decoded positions within the very range that each has in this dataset, without the "
    "envelope's margin. It is read as the next four options say.",
)
@options.reading_options
@_limit_option("--low", "The least position to decode, in the tokenizer's units. Repeats.")
@_limit_option("--high", "The greatest position to decode. Repeats.")
@_limit_option("--max-step", "The largest change from one frame to the next. Repeats.")
@click.option(
    "--max-ids",
    type=int,
    metavar="N",
    help="Write rows with only the first N ids. "
    "[default: all with LeRobot's --stats, else the 1,024 that are safe in openpi]",
)
@click.option("--adapt-to-pi", is_flag=True, help="openpi's ALOHA config has adapt_to_pi=True.")
@click.option(
    "--end-token", is_flag=True, help="For formats 1 and 2, whose rows have no end token: add one."
)
@click.option("--tolerance", type=float, help="For pretrained: the largest error. [default: 0.04]")
@click.option(
    "--envelope",
    type=(float, float),
    metavar="LOW HIGH",
    help="For pretrained: the values that a policy may write. [default: -3 3]",
)
@click.option(
    "--horizon",
    "time_horizon",
    type=int,
    metavar="N",
    help="For pretrained: fix the frames in a chunk, for a host that never says its shape.",
)
@click.option("--action-dim", type=int, metavar="N", help="For pretrained: likewise, its columns.")
@options.overwrite_option
@options.json_option
def export(
    tokenizer: str,
    folder: str,
    stats: str | None,
    mode: str | None,
    stats_key: str | None,
    pad_to: int | None,
    action_steps: int | None,
    columns: tuple[str, ...],
    limits_from: str | None,
    low: dict[str, float],
    high: dict[str, float],
    max_step: dict[str, float],
    max_ids: int | None,
    adapt_to_pi: bool,
    end_token: bool,
    overwrite: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write a folder that LeRobot and openpi load in place of FAST.

    It loads with AutoProcessor.from_pretrained(DIR, trust_remote_code=True).
    TOKENIZER is a file, or the word pretrained, which takes normalized chunks of any shape.
    """
    from motionpiece import Limits, Tokenizer, adapters
    from motionpiece.adapters.exporting import check_folder

    settings = {name: reading.pop(name) for name in _OF_PRETRAINED}
    if tokenizer == "pretrained" and not os.path.isfile(tokenizer):
        _refuse_given(_OF_FILES, "pretrained takes normalized chunks of any shape, and so no {}")
        check_folder(folder, outputs.Guard(overwrite=overwrite))
        _export_pretrained(
            folder, {**settings, "max_ids": max_ids}, action_steps, overwrite, as_json
        )
        return
    _refuse_given(_OF_PRETRAINED, "{} is for `export pretrained`; a tokenizer's file has its own")
    if stats is not None and mode == "none":
        raise click.UsageError("--normalization none takes no --stats")
    if stats is None and (mode not in (None, "none") or stats_key):
        raise click.UsageError("--normalization and --stats-key need --stats")
    if limits_from is None and any(reading.values()):
        raise click.UsageError(
            "--column, --episode-column, --episodes and --skip-bad are for --limits-from; "
            "name the host's columns with --use-column"
        )
    loaded = Tokenizer.load(tokenizer)
    read = tokenizer, stats, Location.of(stats).with_name("info.json") if stats else None
    datasets = [limits_from] if limits_from else []
    check_folder(folder, outputs.Guard(datasets=datasets, files=read, overwrite=overwrite))
    if limits_from is not None:
        from motionpiece.datasets import Selection

        selection = Selection(reading.pop("column"), **reading)
        found: Any = adapters.training_limits(
            loaded, limits_from, columns or None, selection=selection
        )
        low, high = _over(found.low, low), _over(found.high, high)
    normalization = None if stats is None else adapters.Normalization.read(stats, mode, stats_key)
    if mode == "none":
        normalization = adapters.Normalization.identity(len(columns) or loaded.action_dim)
    processor = adapters.export(
        loaded,
        folder,
        normalization,
        pad_to=pad_to,
        columns=columns or None,
        action_steps=action_steps,
        limits=Limits(low, high, max_step) if low or high or max_step else None,
        max_ids=max_ids,
        adapt_to_pi=adapt_to_pi,
        end_token=end_token,
        overwrite=overwrite,
    )
    names, notes = tuple(column.name for column in processor.columns), []
    if not columns and names != loaded.column_names:
        notes.append(f"Matched by name, the host's columns are {', '.join(names)}.")
    if max_ids is None and processor.max_ids < processor.vocab_size:
        notes.append(
            f"Rows use the first {processor.max_ids:,} ids, which are safe in openpi. Another host "
            f"gets shorter rows with --max-ids {processor.vocab_size}."
        )
    if limits_from is not None and (free := [name for name in names if name not in found.low]):
        notes.append(
            f"--limits-from bounds only the dataset's positions, so not {', '.join(free)}."
        )
    notes += _duties_of_host(processor)
    if as_json:
        console.print_json(
            {
                "output": str(Location.of(folder)),
                "vocab_size": processor.vocab_size,
                "max_ids": processor.max_ids,
                "horizon": processor.time_horizon,
                "action_dim": processor.action_dim,
                "columns": names,
                "notes": notes,
            }
        )
        return
    wrote = (
        f"Wrote {Location.of(folder)}: {processor.vocab_size:,} ids, for chunks of "
        f"{processor.time_horizon} frames and {processor.action_dim} columns."
    )
    console.show((line,) for line in (wrote, *notes))


def _refuse_given(names: Sequence[str], message: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source == click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(message.format(option.opts[0]))


def _export_pretrained(
    folder: str, settings: dict[str, Any], action_steps: int | None, overwrite: bool, as_json: bool
) -> None:
    from motionpiece.adapters import MotionPieceProcessor, PretrainedProcessor

    shape = settings.pop("time_horizon"), settings.pop("action_dim")
    processor: Any = PretrainedProcessor(**{k: v for k, v in settings.items() if v is not None})
    sizes = "any shape"
    if (*shape, action_steps) != (None, None, None):
        tokenizer, sizes = processor.shaped(*shape).action_tokenizer, "{} by {}".format(*shape)
        processor = MotionPieceProcessor(
            tokenizer, action_steps=action_steps, max_ids=processor.max_ids
        )
    processor.save_pretrained(folder, overwrite=overwrite)
    output, ids = str(Location.of(folder)), processor.max_ids
    if as_json:
        console.print_json({"output": output, "vocab_size": processor.vocab_size, "max_ids": ids})
    else:
        console.show([(f"Wrote {output}: {ids:,} ids, for normalized chunks of {sizes}.",)])


def _duties_of_host(processor: MotionPieceProcessor | PretrainedProcessor) -> Iterator[str]:
    if any(column.relative for column in processor.columns):
        absolute = ", ".join(column.name for column in processor.columns if not column.relative)
        exception = f", apart from {absolute}" if absolute else ""
        yield f"The host must make actions relative to the state{exception}."


def _over(found: dict[str, float], stated: dict[str, float]) -> dict[str, float]:
    """Later patterns win, so the stated ones go last."""
    return {name: value for name, value in found.items() if name not in stated} | stated
