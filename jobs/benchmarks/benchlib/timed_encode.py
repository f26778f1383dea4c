"""Times `motionpiece encode` on a Ray of this machine, and prints the seconds.

Usage: PYTHON timed_encode.py TRAINING HORIZON WARM_UP CORPUS OUTPUT

It uses only what every release has, so another release's Python can run it. Small encodes go
first, so that Ray's start and the workers' imports are left out.
"""

import sys
import time
from contextlib import redirect_stdout

from motionpiece.cli import main

try:
    from motionpiece.execution import open_executor
except ImportError:  # release 0.1.0
    from motionpiece.cluster import open_executor  # type: ignore[import-untyped, no-redef]


def seconds_of(*arguments: str) -> float:
    started = time.perf_counter()
    try:
        with redirect_stdout(sys.stderr):
            main(arguments)
    except SystemExit as ended:
        if ended.code:
            raise
    return time.perf_counter() - started


if __name__ == "__main__":
    training, horizon, warm_up, corpus, output = sys.argv[1:]
    tokenizer = f"{output}/tokenizer.json"
    seconds_of("fit", training, "--horizon", horizon, "-o", tokenizer)
    with open_executor("local"):
        on_ray = "-t", tokenizer, "--address", "auto"
        for turn in range(3):  # One worker can finish the first before the other has started.
            seconds_of("encode", warm_up, "-o", f"{output}/warm-{turn}", *on_ray)
        print(seconds_of("encode", corpus, "-o", f"{output}/tokens", *on_ray))
