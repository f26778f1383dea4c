"""Plants faults in real datasets, and counts how many of them `motionpiece.audit` finds.

The audit's thresholds are chosen on the TUNING datasets. The figures to quote are those of the
REPORTED ones. Each trial spoils a fifth of a dataset's episodes, each with one fault.
"""

from __future__ import annotations

import itertools
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np
from benchlib.faults import FAULTS, Fault, Recording, read_recordings, spoil, write_recordings

import motionpiece
from motionpiece.cli import main

TUNING = (
    "so101-oc",
    "franka-lila",
    "cr5-banana",
    "adroit-door",
    "donkeycar-shimoda",
    "bridge-octo",
)
REPORTED = (
    "aloha-sim-insertion",
    "g1-inspire",
    "reachy2-emotions",
    "pusht",
    "droid-subset",
    "gr00tx-box",
)
_MOST_EPISODES = 250


def outcomes(
    clean: Sequence[Recording], repeats: int, alike: bool, seed: int
) -> Iterator[tuple[Fault | None, set[str]]]:
    """Yields each episode of each trial: its fault if it has one, and the kinds found in it."""
    random, waiting = np.random.default_rng(seed), list(FAULTS) * repeats
    waiting = [waiting[place] for place in random.permutation(len(waiting))]
    size = max(1, len(clean) // 5)
    if alike:
        waiting = [fault for fault in FAULTS for _ in range(size)]
    for start in range(0, len(waiting), size):
        episodes, planted = spoil(clean, waiting[start : start + size], random)
        with tempfile.TemporaryDirectory() as folder:
            findings = motionpiece.audit(write_recordings(episodes, Path(folder))).findings
        for number in range(len(episodes)):
            yield planted.get(number), {one.kind for one in findings if one.episode == number}


def _share(hits: Sequence[bool]) -> str:
    return f"{np.mean(hits):.1%} of {len(hits):,}"


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--tuning", is_flag=True, help="Measure on the datasets that chose the thresholds.")
@click.option("--dataset", "names", multiple=True, help="Measure on this one instead.")
@click.option("--repeats", default=4, show_default=True, help="Of each fault in each dataset.")
@click.option("--alike", is_flag=True, help="Give the whole fifth the same kind and size of fault.")
@click.option("--seed", default=0, show_default=True)
def bench(
    folder: Path, tuning: bool, names: Sequence[str], repeats: int, alike: bool, seed: int
) -> None:
    warnings.simplefilter("ignore", motionpiece.MotionPieceWarning)
    found, named, untouched = defaultdict[Fault, list[bool]](list), list[bool](), list[bool]()
    print("| Dataset | Episodes | Planted: found | Untouched: flagged |\n|---|---|---|---|")
    for name in names or (TUNING if tuning else REPORTED):
        clean = read_recordings(folder / name)[:_MOST_EPISODES]
        seen = list(outcomes(clean, repeats, alike, seed))
        for fault, kinds in seen:
            if fault:
                found[fault].append(bool(kinds))
                named.append(bool(kinds & set(fault.kinds)))
        hits, alarms = ([bool(k) for f, k in seen if bool(f) == side] for side in (True, False))
        untouched += alarms
        print(f"| {name} | {len(clean)} | {_share(hits)} | {_share(alarms)} |", flush=True)
    everything = [hit for hits in found.values() for hit in hits]
    print(f"| All | | {_share(everything)} | {_share(untouched)} |")
    print(
        f"\nFound under the right name: {_share(named)}.\n\n| Fault | Found, by size |\n|---|---|"
    )
    for name, faults in itertools.groupby(FAULTS, lambda fault: fault.name):
        sizes = (f"{fault.size:g}: {np.mean(found[fault]):.0%}" for fault in faults)
        print(f"| {name} | {', '.join(sizes)} |")


if __name__ == "__main__":
    main(command=bench)
