"""How opening and reading a dataset grow at ten times the files or episodes, on simulated data.

    python jobs/bench_opening.py [EPISODES]

Each case reports its CPU seconds and the most memory that Python and
NumPy held. Reading is in segments of 20 episodes, so that their number grows too.
"""

from __future__ import annotations

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from motionpiece.datasets import open_dataset
from motionpiece.quantize.arrays import Floats

FRAMES, COLUMNS = 50, 7


def parquet_file(folder: Path, episodes: Floats, first: int = 0) -> None:
    action = pa.FixedSizeListArray.from_arrays(episodes.ravel(), COLUMNS)
    ids = first + np.arange(len(episodes)).repeat(FRAMES)
    pq.write_table(pa.table({"action": action, "episode_index": ids}), folder / f"{first}.parquet")


def parquet_files(folder: Path, episodes: Floats) -> None:
    for number, episode in enumerate(episodes):
        parquet_file(folder, episode[None], number)


def hdf5_file(folder: Path, episodes: Floats) -> None:
    with h5py.File(folder / "demos.hdf5", "w") as file:
        file.update({f"data/demo_{number}/actions": one for number, one in enumerate(episodes)})


def hdf5_files(folder: Path, episodes: Floats) -> None:
    for number, episode in enumerate(episodes):
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file["action"] = episode


def zarr_store(folder: Path, episodes: Floats) -> None:
    root = zarr.open_group(str(folder / "buffer.zarr"), mode="w")
    root["data/action"] = episodes.reshape(-1, COLUMNS)
    root["meta/episode_ends"] = FRAMES * np.arange(1, len(episodes) + 1)


def npz_file(folder: Path, episodes: Floats) -> None:
    np.savez(folder / "all.npz", *episodes)


def csv_file(folder: Path, episodes: Floats) -> None:
    rows = np.c_[np.arange(len(episodes)).repeat(FRAMES), episodes.reshape(-1, COLUMNS)]
    header = ",".join(["episode", *(f"joint{place}" for place in range(COLUMNS))])
    np.savetxt(folder / "log.csv", rows, "%.6g", ",", header=header, comments="")


def measure(write: Callable[[Path, Floats], None], count: int) -> tuple[float, float, float]:
    """CPU seconds to open, megabytes to open, and CPU seconds to read."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), np.random.default_rng(0).random((count, FRAMES, COLUMNS), np.float32))
        tracemalloc.start()
        open_dataset(folder)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        started = time.process_time()
        dataset = open_dataset(folder)
        opened = time.process_time()
        frames = sum(len(segment.read().actions) for segment in dataset.segments(20 * FRAMES))
        assert frames == count * FRAMES
        return opened - started, peak / 1e6, time.process_time() - opened


def main(count: int) -> None:
    print(f"| From {count:,} to {10 * count:,} episodes | Open, CPU s | Open, MB | Read, CPU s |")
    print("|---|---|---|---|")
    for write in (
        parquet_file,
        parquet_files,
        hdf5_file,
        hdf5_files,
        zarr_store,
        npz_file,
        csv_file,
    ):
        measure(write, 2)  # Imports are no part of it.
        pairs = zip(measure(write, count), measure(write, 10 * count), strict=True)
        cells = (f"{few:.2f} to {many:.2f} ({many / few:.1f}x)" for few, many in pairs)
        print(f"| {write.__name__.replace('_', ' ')} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
