"""`motionpiece demo`: every step, from simulated data to a report."""

from __future__ import annotations

import shlex
import shutil
import sys
import time
from pathlib import Path

import click

from motionpiece import Tokenizer, shell
from motionpiece.cli import console, summary
from motionpiece.cli.fit import show_fit

_PROBE_STEPS = 150  # few, to keep the demo short; `motionpiece evaluate` trains in full


@click.command()
@click.option("-o", "--output", type=Path, default="motionpiece-demo", show_default=True)
def demo(output: Path) -> None:
    """Fit, encode and evaluate a simulated robot, on a Ray that starts on this machine."""
    from motionpiece.cluster import InProcess, open_executor
    from motionpiece.datasets import Selection
    from motionpiece.datasets.simulate import write_pick_and_place
    from motionpiece.evaluation import evaluate, write_report
    from motionpiece.pipeline import FitRequest, decode_folder, encode_datasets, fit_datasets

    dataset, saved, encoded, decoded, report = (
        str(output / name)
        for name in ("pick-and-place", "tokenizer.json", "encoded", "decoded", "report.html")
    )
    _heading(f"1. Simulating an arm that picks and places, as a LeRobot dataset in {dataset}")
    write_pick_and_place(dataset)

    _heading("2. Starting Ray on this machine, and fitting on two shards")
    with open_executor("local") as ray:
        started = time.monotonic()
        with console.progress() as observe:
            fitted = fit_datasets(
                [dataset], saved, FitRequest(), ray, shards=2, overwrite=True, observe=observe
            )
        show_fit(fitted, saved, time.monotonic() - started)

        _heading("3. Encoding a chunk for every frame, with Ray Data")
        started, tokenizer = time.monotonic(), fitted.tokenizer
        with console.progress() as observe:
            result = encode_datasets(
                [dataset], tokenizer, encoded, ray, part_rows=4000, overwrite=True, observe=observe
            )
        console.show(summary.folder_rows(tokenizer, result, encoded, time.monotonic() - started))

    _heading("4. Decoding the stored tokens, and comparing with the dataset")
    decode_folder(encoded, tokenizer, decoded, InProcess(), overwrite=True)
    share = _largest_share_of_tolerance(tokenizer, dataset, decoded)
    if share > 1:
        raise click.ClickException(f"the round trip failed: an error is {share:.1%} of tolerance")
    click.echo(f"round trip ok: the largest error is {share:.1%} of its column's tolerance")

    _heading("5. Evaluating, with a short run of the probe")
    with console.progress() as observe:
        evaluation = evaluate(
            {"tokenizer.json": tokenizer},
            [dataset],
            Selection(),
            InProcess(),
            probe_steps=_PROBE_STEPS,
            observe=observe,
        )
    write_report(evaluation, report)

    # `make demo` runs it from an environment that is not on the PATH.
    program = "motionpiece" if shutil.which("motionpiece") else sys.argv[0]
    _heading(f"Open {report} in a browser. Next, with your own data in place of the simulated:")
    for command in (
        ["inspect", dataset],
        ["fit", dataset, "-o", "tokenizer.json", "--tolerance", "1%"],
        ["encode", dataset, "-t", "tokenizer.json", "-o", "encoded"],
        ["evaluate", dataset, "-t", "tokenizer.json", "--report", "report.html"],
    ):
        click.echo(f"  {shlex.join([program, *command])}")


def _heading(text: str) -> None:
    click.secho(f"\n{shell.printable(text)}", bold=True)


def _largest_share_of_tolerance(tokenizer: Tokenizer, dataset: str, decoded: str) -> float:
    import numpy as np
    import pyarrow.dataset

    from motionpiece.datasets import open_dataset
    from motionpiece.datasets.for_jobs import recording_of
    from motionpiece.datasets.robots import columns_of

    source, windowing = open_dataset(dataset), tokenizer.windowing()
    (segment,) = source.segments(source.frame_count)
    recording = recording_of(segment.read(), columns_of(tokenizer, source))
    chunks = windowing.cut(recording, *windowing.find(recording))
    stored = pyarrow.dataset.dataset(decoded).to_table()["action"].combine_chunks()
    back = stored.flatten().flatten().to_numpy().reshape(chunks.shape)
    return float(np.max(tokenizer.error(chunks, back) / tokenizer.tolerance))
