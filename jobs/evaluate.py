"""An entry point: `ray job submit --working-dir jobs -- python evaluate.py ARGUMENTS`."""

from motionpiece.cli import main
from motionpiece.cli.evaluate import evaluate

if __name__ == "__main__":
    main(command=evaluate)
