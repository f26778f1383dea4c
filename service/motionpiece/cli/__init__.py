"""The `motionpiece` command. Each command imports what is slow to import only when it runs."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

import motionpiece
from motionpiece.cli import demo, doctor, encode, evaluate, export, fit, inspect, loss, submit
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.shell import printable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(motionpiece.__version__)
def command_line() -> None:
    """Turn chunks of robot actions into short token sequences, within a stated error."""


for _command in (
    demo.demo,
    inspect.inspect,
    fit.fit,
    encode.encode,
    encode.decode,
    evaluate.evaluate,
    loss.loss,
    export.export,
    submit.submit,
    doctor.doctor,
):
    command_line.add_command(_command)


def main(arguments: Sequence[str] | None = None, command: click.Command = command_line) -> NoReturn:
    """Runs a command. A user's mistake ends it with one line on stderr, never a traceback."""
    show_others = warnings.showwarning

    def show_warning(message: Any, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, MotionPieceWarning):
            click.echo(f"warning: {printable(message)}", err=True)
        else:
            show_others(message, category, *rest, **more)

    warnings.showwarning = show_warning
    try:
        sys.exit(command.main(arguments, standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except MotionPieceError as error:
        _fail(str(error), 1)
    except MemoryError:
        _fail("out of memory; a larger --stride or fewer --threads need less", 1)
    except click.Abort:
        _fail("interrupted", 130)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"error: {printable(message)}", err=True)
    sys.exit(status)
