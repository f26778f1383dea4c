"""An entry point: `ray job submit --working-dir jobs -- python encode.py ARGUMENTS`."""

from motionpiece.cli import main
from motionpiece.cli.encode import encode

if __name__ == "__main__":
    main(command=encode)
