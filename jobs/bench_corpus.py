"""Time and peak memory of the fit and encode commands, on a simulated corpus and on a tenth of it.

The defaults are the size of DROID.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from motionpiece.cli import main
from motionpiece.datasets import open_dataset
from motionpiece.fit.memory import fit_bytes
from motionpiece.fit.options import DEFAULT_BASIS, OPTIONS


def run(*arguments: object) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "motionpiece", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{arguments[0]} failed")
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 976_562:.2f} GB"


@click.command(help=__doc__)
@click.option("--frames", default=27_000_000, show_default=True)
@click.option("--columns", default=8, show_default=True)
@click.option("--horizon", default=15, show_default=True)
@click.option("--fit-stride", default=15, show_default=True)
@click.option("--part-rows", default=40_000, show_default=True, help="The same at both sizes.")
@click.option("--basis", type=click.Choice(OPTIONS["basis"].choices), default=DEFAULT_BASIS)
def bench(
    frames: int, columns: int, horizon: int, fit_stride: int, part_rows: int, basis: str
) -> None:
    print("| Frames | Fit | Estimated memory | Encode |\n|--:|--:|--:|--:|")
    for size in (frames // 10, frames):
        with tempfile.TemporaryDirectory() as scratch:
            data, tokenizer, out = (Path(scratch) / name for name in ("data", "t.json", "out"))
            # In a process of its own, since a child's peak starts from its parent's size.
            writer = "from motionpiece.datasets.simulate import write_varied_motion as write"
            program = f"import sys; {writer}; write(sys.argv[1], {size}, {columns})"
            subprocess.run([sys.executable, "-c", program, data], check=True)
            options = "--horizon", horizon, "--stride", fit_stride, "--basis", basis
            fit = run("fit", data, "-o", tokenizer, *options)
            encode = run("encode", data, "-t", tokenizer, "-o", out, "--part-rows", part_rows)
            estimate = fit_bytes([open_dataset(str(data))], horizon, fit_stride, 1) / 1e9
            print(f"| {size:,} | {fit} | {estimate:.2f} GB | {encode} |", flush=True)


if __name__ == "__main__":
    main(command=bench)
