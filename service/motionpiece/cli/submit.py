"""motionpiece submit"""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import click

from motionpiece.cli import console, encode, evaluate, fit, loss, options, verify

_JOBS = {
    job.name: job
    for job in (fit.fit, encode.encode, encode.decode, verify.verify, evaluate.evaluate, loss.loss)
}


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--address", required=True, metavar="URL", help="As in http://HEAD:8265.")
@click.option("--no-wait", is_flag=True, help="Print the job's id and leave it running.")
@options.json_option
@click.argument("name", type=click.Choice(list(_JOBS)), metavar="-- COMMAND")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def submit(
    address: str, no_wait: bool, as_json: bool, name: str, arguments: tuple[str, ...]
) -> None:
    """Run fit, encode, decode, verify, evaluate or loss as a job on a Ray cluster.

    It follows the job's log and exits with its status; Ctrl-C stops the job. Paths are those of
    the cluster, so give absolute paths or URIs.
    """
    arguments = ("--json", *arguments) if as_json else arguments
    _JOBS[name].make_context(name, list(arguments))  # a mistyped option is refused here and now

    from motionpiece.execution.submission import JobsApi

    api = JobsApi(address)
    job = api.submit([name, *arguments])
    if no_wait:
        console.print_json({"job": job}) if as_json else click.echo(job)
        return
    log: list[str] = []

    def pass_on(text: str) -> None:
        log.append(text)
        click.echo(text, nl=False, err=as_json)

    try:
        click.echo(f"submitted job {job}", err=True)
        outcome = api.follow(job, pass_on)
    except KeyboardInterrupt:
        api.stop(job)
        raise
    if as_json:
        console.print_json({"job": job, "status": outcome.status, "result": _result("".join(log))})
    if outcome.status:
        failure = click.ClickException(f"job {job} {outcome.description}")
        failure.exit_code = outcome.status  # type: ignore[misc]
        raise failure


def _result(log: str) -> Any:
    """What the job printed for --json. Ray keeps that in one log with the progress."""
    for line in reversed(log.split("\n")):
        if line.startswith("{"):
            with suppress(ValueError):
                return json.loads(line)
    return None
