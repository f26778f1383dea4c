"""`motionpiece demo`: every step, from simulated data to a report."""

from __future__ import annotations

import operator
import shutil
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import click

from motionpiece import outputs, shell
from motionpiece.cli import console, options, summary
from motionpiece.cli.fit import fit_json, fit_rows
from motionpiece.storage import Location

_PROBE_STEPS = 150  # few, to keep the demo short; `motionpiece evaluate` trains in full


@click.command()
@click.option("-o", "--output", default="motionpiece-demo", show_default=True)
@options.overwrite_option
@options.json_option
def demo(output: str, overwrite: bool, as_json: bool) -> None:
    """Fit, encode and evaluate a simulated robot, on a Ray that starts on this machine."""
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        facts = _run(Location.of(output), overwrite)
    if as_json:
        console.print_json(facts)


def _run(folder: Location, overwrite: bool) -> dict[str, Any]:
    from motionpiece import decode, encode, verify
    from motionpiece.evaluation.evaluating import evaluate
    from motionpiece.execution import open_executor
    from motionpiece.fitting import FitRequest, fit_datasets

    guard, dataset = outputs.Guard(overwrite=overwrite), folder / "pick-and-place"
    saved = guard.file(folder / "tokenizer.json", outputs.TOKENIZER)
    report = guard.file(folder / "report.html", outputs.REPORT)
    encoded, decoded = guard.folder(folder / "encoded"), guard.folder(folder / "decoded")
    _heading(f"1. Simulating an arm that picks and places, as a LeRobot dataset in {dataset}")
    _simulate(dataset, guard)
    facts: dict[str, Any] = {"dataset": str(dataset), "report": str(report)}

    _heading("2. Starting Ray on this machine, and fitting on two shards")
    with open_executor("local") as ray:
        started = time.monotonic()
        with console.progress() as observe:
            fitted = fit_datasets(
                [dataset], saved, FitRequest(), ray, shards=2, overwrite=overwrite, observe=observe
            )
        facts["fit"] = fit_json(fitted, saved, seconds := time.monotonic() - started)
        console.show(fit_rows(fitted, saved, seconds))

        _heading("3. Encoding a chunk for every frame, with Ray Data")
        started, tokenizer = time.monotonic(), fitted.tokenizer
        with console.progress() as observe:
            result = encode(
                dataset,
                tokenizer,
                encoded,
                part_rows=4000,
                address="local",
                overwrite=overwrite,
                observe=observe,
            )
        finished = tokenizer, result, encoded, time.monotonic() - started
        facts["encode"] = summary.folder_json(*finished)
        console.show(summary.folder_rows(*finished))

    _heading("4. Decoding the stored tokens, and comparing with the dataset")
    decode(encoded, tokenizer, decoded, overwrite=overwrite)
    verdict = verify(decoded, dataset, tokenizer=tokenizer)
    if not verdict.ok or not verdict.largest_errors:
        raise click.ClickException(
            f"the round trip failed: {'; '.join(verdict.problems + verdict.changes)}"
        )
    share = max(verdict.largest_errors / tokenizer.tolerance)
    click.echo(f"round trip ok: the largest error is {share:.1%} of its column's tolerance")

    _heading("5. Evaluating, with a short run of the probe")
    with console.progress() as observe:
        options: dict[str, Any] = {"report": report, "overwrite": overwrite, "observe": observe}
        evaluation = evaluate(saved, dataset, probe_steps=_PROBE_STEPS, **options)
    click.echo(evaluation.headline)

    # `make demo` runs it from an environment that is not on the PATH.
    program = (
        ["motionpiece"] if shutil.which("motionpiece") else [sys.executable, "-m", "motionpiece"]
    )
    _heading(f"Open {report} in a browser. Next, with your own data in place of the simulated:")
    for name, *rest in (
        ["inspect"],
        ["fit", "-o", "tokenizer.json", "--tolerance", "1%"],
        ["encode", "-t", "tokenizer.json", "-o", "encoded"],
        ["evaluate", "-t", "tokenizer.json", "--report", "report.html"],
    ):
        click.echo(f"  {shell.join(*program, name, dataset, *rest)}")
    return {**facts, "largest_error_in_tolerances": share}


def _simulate(dataset: Location, guard: outputs.Guard) -> None:
    """The simulation is seeded, so a file of an earlier demo is known by having the same bytes."""
    from motionpiece.datasets.simulate import write_pick_and_place

    with tempfile.TemporaryDirectory() as scratch:
        write_pick_and_place(scratch)
        files = {
            dataset / file.relative_to(scratch).as_posix(): file.read_bytes()
            for file in sorted(Path(scratch).rglob("*.*"))
        }
    for file, data in files.items():
        guard.file(file, outputs.Kind("demo file", partial(operator.eq, data)))
    for file, data in files.items():
        file.write_bytes(data)


def _heading(text: str) -> None:
    click.secho(f"\n{shell.printable(text)}", bold=True)
