"""The list of commands. Each imports what is slow to import only when it runs."""

from __future__ import annotations

import click

import motionpiece
from motionpiece.cli import (
    audit,
    demo,
    doctor,
    encode,
    evaluate,
    export,
    fit,
    inspect,
    jobs,
    loss,
    submit,
    sweep,
    verify,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(motionpiece.__version__)
def command_line() -> None:
    """Turn chunks of robot actions into short token sequences, within a stated error."""


for _command in (
    demo.demo,
    inspect.inspect,
    audit.audit,
    sweep.sweep,
    fit.fit,
    encode.encode,
    encode.decode,
    verify.verify,
    evaluate.evaluate,
    loss.loss,
    export.export,
    submit.submit,
    jobs.jobs,
    doctor.doctor,
):
    command_line.add_command(_command)
