"""Trains one small policy on each tokenizer's tokens, with the same budget, and runs it.

Finished runs are kept in RESULTS, and the same command goes on with those that are missing.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from policybench.results import Result, Run, keep_result, read_results
from policybench.runs import AIDS, CONDITIONS, carry_out
from policybench.suite import CHOOSING, REPORTED, Places
from policybench.table import tables

from motionpiece.cli import main
from motionpiece.execution import InProcess, open_executor

TOKENS = ("cosine", "pretrained", "fast", "fast-bounded", "fast-plus", "flow")
MORE_TOKENS = ("cosine-small", "fast-bounded-small", "time", "still")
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
    default=tuple(REPORTED),
    help="A simulator, or DATASET:HORIZON for open loop, with + between the datasets of a mixture."
    f" Tune only on {', '.join(CHOOSING)}. [default: {', '.join(REPORTED)}]",
)
@click.option("--tokens", multiple=True, type=click.Choice(TOKENS + MORE_TOKENS), default=TOKENS)
@click.option("--aid", "aids", multiple=True, type=click.Choice(AIDS), default=("none",))
@click.option("--condition", type=click.Choice(CONDITIONS), help="Train under this condition.")
@click.option("--seed", "seeds", multiple=True, type=click.IntRange(0), default=(0, 1, 2))
@click.option("--steps", type=click.IntRange(40), help="Train for this long, for a quick trial.")
@click.option("--datasets", type=_PATH, default=".", help="The folder that holds the datasets.")
@click.option("--pusht", type=_PATH, help="Diffusion Policy's pusht_cchi_v7_replay.zarr.")
@click.option("--adroit", type=_PATH, help="hand_dapg's door-v0_demos.pickle.")
@click.option("--fast-plus", type=_PATH, help="The folder of the published FAST+ processor.")
@click.option("--vocabulary", type=_PATH, help="A pretrained vocabulary in place of the latest.")
@click.option("--cache", type=_PATH, help="Keep demonstrations and trained policies here.")
@click.option("--address", help="The Ray cluster to run on. [default: one run after another]")
@click.option("--no-runs", is_flag=True, help="Only print the tables of all that has finished.")
def bench(
    results: Path,
    tasks: Sequence[str],
    tokens: Sequence[str],
    aids: Sequence[str],
    condition: str | None,
    seeds: Sequence[int],
    steps: int | None,
    address: str | None,
    no_runs: bool,
    **paths: Any,
) -> None:
    places = Places(**paths)
    wanted = [
        Run(task, name, seed, "" if aid == "none" else aid, condition or "", steps)
        for task, name, aid, seed in itertools.product(tasks, tokens, aids, seeds)
    ]
    finished = read_results(results)
    missing = [run for run in wanted if run not in finished and not no_runs]
    for option in ("pusht", "adroit", "fast-plus"):
        needed = any(run.task.startswith(option) or run.tokens == option for run in missing)
        if needed and paths[option.replace("-", "_")] is None:
            raise click.UsageError(f"these runs need --{option}")
    if missing:
        for result in carried_out(missing, places, address):
            keep_result(results, result)
            finished[result.run] = result
            click.echo(f"{result.run}: {result.scores}, {result.cpu_seconds} s", err=True)
    shown = list(finished.values()) if no_runs else [finished[run] for run in wanted]
    print(tables(shown))


if __name__ == "__main__":
    main(command=bench)
