"""`python -m tests.cluster.stalling_driver MARKER ARGUMENTS...` is the command line, but hangs
halfway, so that a test can kill it at a known point however slow the machine is.
"""

import signal
import sys
from functools import partial
from pathlib import Path

from motionpiece.cli import main
from motionpiece.encoded import folder
from motionpiece.fit import checkpoint
from tests.cluster import faults

STALLED_PART = "part-00005.parquet"


def run(marker, arguments):
    save = checkpoint.Checkpoint.save_now_and_then

    def save_and_stall(self, state):
        if len(state.merges) >= 50:
            save(self, state)
            faults.stall(marker)

    checkpoint.Checkpoint.save_now_and_then = save_and_stall
    folder.PartWriter = partial(faults.FaultyWriter, number=5, fault=partial(faults.stall, marker))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    main(arguments)


if __name__ == "__main__":
    run(Path(sys.argv[1]), sys.argv[2:])
