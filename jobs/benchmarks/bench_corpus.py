"""Time and peak memory of the fit and encode commands on a large simulated corpus.

The defaults are the size of DROID. Several --columns make a mixture, with one robot of each width.
"""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import click
from benchlib import commands

from motionpiece.cli import main
from motionpiece.datasets.simulate import write_varied_motion
from motionpiece.fit.options import DEFAULT_BASIS, OPTIONS


@click.command(help=__doc__)
@click.option("--frames", default=[2_700_000, 27_000_000], multiple=True, show_default=True)
@click.option("--columns", default=[8], multiple=True, show_default=True)
@click.option("--horizon", default=15, show_default=True)
@click.option("--fit-stride", default=1, show_default=True)
@click.option("--part-rows", default=40_000, show_default=True)
@click.option("--basis", type=click.Choice(OPTIONS["basis"].choices), default=DEFAULT_BASIS)
@click.option("--on-ray", is_flag=True, help="Start Ray on this machine, and count its memory too.")
def bench(
    frames: tuple[int, ...],
    columns: tuple[int, ...],
    horizon: int,
    fit_stride: int,
    part_rows: int,
    basis: str,
    on_ray: bool,
) -> None:
    print("| Frames | Fit | Its estimate of memory | Encode |\n|--:|--:|--:|--:|")
    for size in frames:
        with tempfile.TemporaryDirectory() as scratch:
            tokenizer, out = Path(scratch, "t.json"), Path(scratch, "out")
            inputs: list[object] = ["--address", "local"] if on_ray else []
            for number, width in enumerate(columns):
                data = Path(scratch, f"robot{number}")
                commands.apart(
                    partial(write_varied_motion, data, size // len(columns), width, number)
                )
                inputs += [data, "--robot", f"{data.name}={data.name}"]
            options = "--horizon", horizon, "--stride", fit_stride, "--basis", basis
            estimate = commands.estimated_gigabytes(*inputs, "-o", tokenizer, *options)
            costs = (
                commands.run("fit", *inputs, "-o", tokenizer, *options),
                commands.run(
                    "encode", *inputs, "-t", tokenizer, "-o", out, "--part-rows", part_rows
                ),
            )
            fit, encode = (f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB" for cost in costs)
            print(f"| {size:,} | {fit} | {estimate:.2f} GB | {encode} |", flush=True)


if __name__ == "__main__":
    main(command=bench)
