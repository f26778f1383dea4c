"""How a fit's CPU time and peak memory grow when one side of the job is ten times as large.

The motion is simulated. It fails if the estimate of memory is below a peak, or over 1.5 times it.
"""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import click
import numpy as np
from benchlib import commands

from motionpiece.cli import main
from motionpiece.fit.options import OPTIONS

BASES = OPTIONS["basis"].choices


@dataclass(frozen=True)
class Job:
    frames: int = 100_000  # the fewest at which training adds no copies
    columns: int = 6
    horizon: int = 16
    vocabulary: int = 2048
    files: int = 100
    episodes: int = 1000

    def write(self, folder: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq
        from benchlib.motion import varied_motion

        actions = np.concatenate(varied_motion(self.frames, self.columns))
        table = pa.table(
            {
                "action": pa.FixedSizeListArray.from_arrays(actions.ravel(), self.columns),
                "episode_index": np.arange(self.frames) * self.episodes // self.frames,
            }
        )
        folder.mkdir()
        each = self.frames // self.files
        for number in range(self.files):
            pq.write_table(table.slice(number * each, each), folder / f"{number:05}.parquet")

    def measure(self, basis: str) -> tuple[commands.Cost, float]:
        with tempfile.TemporaryDirectory() as scratch:
            commands.apart(partial(self.write, data := Path(scratch, "data")))
            options = "--horizon", self.horizon, "--vocab-size", self.vocabulary, "--basis", basis
            arguments = data, "-o", Path(scratch, "t.json"), *options
            return commands.run("fit", *arguments), commands.estimated_gigabytes(*arguments)


SIDES = [field.name for field in fields(Job)]


@click.command(help=__doc__)
@click.option("--basis", "bases", type=click.Choice(BASES), multiple=True, default=BASES)
@click.option("--side", "sides", type=click.Choice(SIDES), multiple=True, default=SIDES)
def bench(bases: tuple[str, ...], sides: tuple[str, ...]) -> None:
    print("| Basis | Job | CPU, s | Growth | Peak, GB | Estimate, GB | Over the peak |")
    print("|---|---|--:|--:|--:|--:|--:|")
    jobs = {"as above": Job()}
    for side in sides:
        jobs[f"10x the {side}"] = replace(Job(), **{side: 10 * getattr(Job, side)})
    ratios = []
    for basis in bases:
        first = None
        for name, job in jobs.items():
            cost, estimate = job.measure(basis)
            first = first or cost
            ratios.append(estimate / cost.gigabytes)
            print(
                f"| {basis} | {name} | {cost.cpu_seconds:.1f} "
                f"| {cost.cpu_seconds / first.cpu_seconds:.1f}x | {cost.gigabytes:.2f} "
                f"| {estimate:.2f} | {ratios[-1]:.2f}x |",
                flush=True,
            )
    if not 1 <= min(ratios) <= max(ratios) <= 1.5:
        raise click.ClickException("an estimate is not within 1 to 1.5 times its peak")


if __name__ == "__main__":
    main(command=bench)
