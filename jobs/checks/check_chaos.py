"""Disturbs the jobs at random, and compares each result with a calm run's.

    python -m jobs.checks.check_chaos --faults 300 --kills 24 --seed 0

It works on simulated data, in both bases, with its own Ray cluster and S3 server on
loopback, and kills only processes of its own. The seed fixes the data and the random draws; what a
fault then hits also depends on the machine's speed. It needs the test extra.
"""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path

import click

from tests.chaos import in_process
from tests.chaos.cases import Tally, calm_cases


@click.command(help=__doc__)
@click.option("--faults", default=300, show_default=True, help="The fewest faults in all.")
@click.option("--kills", default=24, show_default=True, help="Those of them on a Ray cluster.")
@click.option("--seed", default=0, show_default=True)
@click.option("--episodes", default=16, show_default=True)
def chaos(faults: int, kills: int, seed: int, episodes: int) -> None:
    started, tally = time.monotonic(), Tally()
    with tempfile.TemporaryDirectory() as temporary:
        cases = calm_cases(Path(temporary), episodes, seed)
        if faults > kills:
            in_process.disturb(cases, faults - kills, seed, tally)
        if kills:
            from tests.chaos import on_ray

            on_ray.disturb(cases, kills, seed, tally)
    summary = {
        "faults": tally.faults,
        "by job": tally.by_job,
        "identical results": tally.results,
        "runs on Ray that gave up and were started again": tally.gave_up,
        "seconds": round(time.monotonic() - started),
    }
    click.echo(json.dumps(summary, indent=2))


if __name__ == "__main__":
    chaos()
