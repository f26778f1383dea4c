"""The `motionpiece` command, and how it ends.

This module imports with NumPy alone, so that it can say what else to install.
"""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.shell import printable
from motionpiece.storage import one_line

if TYPE_CHECKING:
    import click

_LIBRARIES = ("click", "rich", "pyarrow", "ray", "aiohttp", "jinja2", "matplotlib", "threadpoolctl")


def main(arguments: Sequence[str] | None = None, command: click.Command | None = None) -> NoReturn:
    """Runs a command. A user's mistake ends it with one line on stderr, never a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # stderr already escapes what it cannot encode
        sys.stdout.reconfigure(errors="backslashreplace")
    _show_our_warnings_plainly()
    try:
        _run(arguments, command)
    except MotionPieceError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        if (library := str(error.name).partition(".")[0]) not in _LIBRARIES:
            raise
        _fail(f"this needs {library}; in MotionPiece's source folder, run: pip install .")
    except MemoryError:
        _fail(
            "out of memory; fewer --threads need less, and so does a fit with a lower --max-chunks"
        )
    except KeyboardInterrupt:
        _fail("interrupted", 130)
    except OSError as error:  # Such as a full disk under stdout, or under Ray's own files.
        _fail(f"{error.filename}: {one_line(error)}" if error.filename else one_line(error))


def _run(arguments: Sequence[str] | None, command: click.Command | None) -> NoReturn:
    import click

    from motionpiece.cli.program import command_line

    try:
        sys.exit((command or command_line).main(arguments, standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        raise KeyboardInterrupt from None


def _show_our_warnings_plainly() -> None:
    show_others = warnings.showwarning

    def show_warning(message: Any, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, MotionPieceWarning):
            _tell(f"warning: {message}")
        else:
            show_others(message, category, *rest, **more)

    warnings.showwarning = show_warning


def _tell(line: str) -> None:
    if sys.stderr:
        with suppress(OSError):
            print(printable(line), file=sys.stderr, flush=True)


def _fail(message: str, status: int = 1) -> NoReturn:
    _tell(f"error: {message}")
    try:
        print(end="", flush=True)
    except OSError:  # Python would try again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
