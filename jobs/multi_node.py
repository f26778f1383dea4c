"""Runs a fit and an encode on a head and two workers, and kills a worker's node under each.

    python -m jobs.multi_node      # from the repository's root

It fails unless both results equal those of one undisturbed process, byte for byte. The nodes are
trees of processes on this machine, which listen on loopback only and report nowhere.
"""

from __future__ import annotations

import tempfile
from contextlib import closing
from pathlib import Path

import click

from tests.chaos.cases import Tally, calm_cases
from tests.chaos.on_ray import Job, head_and_two_workers


@click.command(help=__doc__)
@click.option("--episodes", default=40, show_default=True, help="Of simulated data.")
def multi_node(episodes: int) -> None:
    with tempfile.TemporaryDirectory() as temporary, head_and_two_workers() as cluster:
        cases = {case.calm: case for case in calm_cases(Path(temporary), episodes, seed=0)}
        for case in (cases["fit-cosine"], cases["encode-cosine"]):
            if len(cluster.workers) < 2:
                cluster.add_worker()
            output = case.root / f"{case.command}-on-ray"
            with closing(Job(cluster, case, output)) as job:
                if not (workers := job.busy_workers()):
                    raise click.ClickException("the job ended too soon; raise --episodes")
                cluster.remove(cluster.node_of(workers[0].pid))
                job.wait()
            Tally().compare(case, output)
            click.echo(f"{case.command}: one of two nodes killed at work; the result is identical")


if __name__ == "__main__":
    multi_node()
