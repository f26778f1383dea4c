"""Trains one small policy on each tokenizer's tokens, with the same budget, and runs it.

Finished runs are kept in RESULTS, and the same command goes on with those that are missing.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from policybench.chart import chart
from policybench.results import Result, Run, keep_result, read_results
from policybench.runs import AIDS, Places, carry_out, takes_aid
from policybench.table import tables

from motionpiece.cli import main
from motionpiece.execution import InProcess, open_executor

TASKS = (
    "pusht",
    "pusht-relative",
    "metaworld",
    "so101-oc:30",
    "franka-lila:16",
    "reachy2-emotions:16",
)
TOKENS = ("cosine", "pretrained", "fast", "fast-bounded", "time", "bins")
_PATH = click.Path(path_type=Path, resolve_path=True)


def carried_out(runs: Sequence[Run], places: Places, address: str | None) -> Iterator[Result]:
    """Each result as soon as it is there. On a cluster, each run is a task with one CPU."""
    with open_executor(address) as executor:
        if isinstance(executor, InProcess):
            yield from (carry_out(run, places) for run in runs)
            return
        import ray

        waiting = [ray.remote(carry_out).remote(run, places) for run in runs]
        while waiting:
            done, waiting = ray.wait(waiting)
            yield ray.get(done[0])


@click.command(help=__doc__)
@click.argument("results", type=_PATH)
@click.option(
    "--task",
    "tasks",
    multiple=True,
    default=TASKS,
    show_default=True,
    help="A simulator, or DATASET:HORIZON for open loop.",
)
@click.option("--tokens", multiple=True, type=click.Choice(TOKENS), default=TOKENS)
@click.option("--aid", type=click.Choice(AIDS), help="Give every tokenizer this aid.")
@click.option("--seed", "seeds", multiple=True, type=click.IntRange(0), default=(0, 1, 2))
@click.option("--steps", type=click.IntRange(40), help="Train for this long, for a quick trial.")
@click.option("--datasets", type=_PATH, default=".", help="The folder that holds the datasets.")
@click.option("--pusht", type=_PATH, help="Diffusion Policy's pusht_cchi_v7_replay.zarr.")
@click.option("--networks", type=_PATH, help="Keep the trained policies here, for aids to reuse.")
@click.option("--address", help="The Ray cluster to run on. [default: one run after another]")
@click.option("--no-runs", is_flag=True, help="Only print the tables of what has finished.")
@click.option("--plot", type=_PATH, help="Also draw the cosine basis beside FAST, into this file.")
def bench(
    results: Path,
    tasks: Sequence[str],
    tokens: Sequence[str],
    aid: str | None,
    seeds: Sequence[int],
    steps: int | None,
    datasets: Path,
    pusht: Path | None,
    networks: Path | None,
    address: str | None,
    no_runs: bool,
    plot: Path | None,
) -> None:
    wanted = [Run(t, k, s, aid or "", steps) for t, k, s in itertools.product(tasks, tokens, seeds)]
    wanted = [run for run in wanted if takes_aid(run)]
    finished = read_results(results)
    missing = [run for run in wanted if run not in finished and not no_runs]
    if pusht is None and any(run.task.startswith("pusht") for run in missing):
        raise click.UsageError("the PushT tasks need --pusht")
    if missing:
        for result in carried_out(missing, Places(datasets, pusht, networks), address):
            keep_result(results, result)
            finished[result.run] = result
            click.echo(f"{result.run}: {result.scores}", err=True)
    shown = [finished[run] for run in wanted if run in finished]
    print(tables(shown))
    if plot:
        chart(shown).savefig(plot, dpi=110)


if __name__ == "__main__":
    main(command=bench)
