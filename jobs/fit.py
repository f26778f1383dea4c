"""An entry point: `ray job submit --working-dir jobs -- python fit.py ARGUMENTS`."""

from motionpiece.cli import main
from motionpiece.cli.fit import fit

if __name__ == "__main__":
    main(command=fit)
