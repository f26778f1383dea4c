"""What it costs to bring an encoded folder up to date after 1% more files have arrived.

    python jobs/benchmarks/bench_update.py

The dataset is simulated, with a Parquet file for each episode. Times are CPU seconds of this
process on one thread, without Python's start. "kept" is what a run costs that finds nothing to do.
"""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import motionpiece
from motionpiece.cli import main

COLUMNS, HORIZON = 6, 30


def write_files(folder: Path, numbers: range, frames: int) -> None:
    folder.mkdir(exist_ok=True)
    seconds = np.arange(frames)[:, None] / 30
    for number in numbers:
        draw = np.random.default_rng(number).uniform
        waves = (
            np.sin(seconds * draw(n, 2 * n, COLUMNS) + draw(0, 7, COLUMNS)) / n for n in (1, 2)
        )
        values = np.sum(list(waves), axis=0).astype(np.float32).ravel()
        columns = {
            "action": pa.FixedSizeListArray.from_arrays(values, COLUMNS),
            "episode_index": np.full(frames, number),
            "frame_index": np.arange(frames),
        }
        pq.write_table(pa.table(columns), folder / f"episode_{number:06d}.parquet")


@click.command(help=__doc__)
@click.option("--files", default=5000, show_default=True, type=click.IntRange(100))
@click.option("--frames", default=400, show_default=True, help="The frames in each file.")
def bench_update(files: int, frames: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        data, out = Path(temporary, "data"), Path(temporary, "tokens")
        write_files(data, range(files), frames)
        tokenizer = motionpiece.Tokenizer.fit(motionpiece.Source(data, episodes="0-39"), HORIZON)
        encode, seconds = motionpiece.encode, {}
        for name, new in (("full", 0), ("kept", 0), ("update", files // 100)):
            write_files(data, range(files, files + new), frames)
            started = time.process_time()
            result = encode(data, tokenizer, out)
            seconds[name] = round(time.process_time() - started, 3)
    written = {
        "parts": len(result.parts),
        "written by the update": len(result.parts) - result.reused,
    }
    share = round(seconds["update"] / seconds["full"], 4)
    click.echo(json.dumps({"chunks": result.chunks, **written, **seconds, "update / full": share}))


if __name__ == "__main__":
    main(command=bench_update)
