"""motionpiece submit"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from motionpiece.cli import audit, console, encode, evaluate, fit, loss, options, sweep, verify
from motionpiece.storage import Location
from motionpiece.tokenizer import vocabularies

if TYPE_CHECKING:
    from motionpiece.execution.submission import JobsApi

_JOBS = {
    job.name: job
    for job in (
        *(fit.fit, encode.encode, encode.decode, verify.verify),
        *(evaluate.evaluate, audit.audit, sweep.sweep, loss.loss),
    )
}
_PATHS = (
    *("datasets", "files", "folder", "encoded", "tokenizer_path", "tokenizers"),
    *("vocabulary", "output", "checkpoint", "report"),
)

jobs_address_option = click.option(
    "--address", required=True, metavar="URL", help="As in http://HEAD:8265."
)


@click.command(context_settings={"allow_interspersed_args": False})
@jobs_address_option
@click.option("--name", help="What `motionpiece jobs` calls the job. [default: its id]")
@click.option("--no-wait", is_flag=True, help="Print the job's id and leave it running.")
@options.json_option
@click.argument("command", type=click.Choice(list(_JOBS)), metavar="-- COMMAND")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def submit(
    address: str,
    name: str | None,
    no_wait: bool,
    as_json: bool,
    command: str,
    arguments: tuple[str, ...],
) -> None:
    """Run a command that takes --address as a job on a Ray cluster.

    It follows the job's log and exits with its status. Ctrl-C stops the job, and a lost connection
    does not. Paths are those of the cluster, so they must be absolute, or URIs without secrets.

    With --json it prints the id as `job`, the exit `status` and the command's own `result`, and the
    log goes to stderr.
    """
    arguments = ("--json", *arguments) if as_json else arguments
    output = _checked_output(command, arguments)

    from motionpiece.execution.submission import JobsApi

    api = JobsApi(address)
    job = api.submit([command, *arguments], name, output)
    if no_wait:
        console.print_json({"job": job}) if as_json else click.echo(job)
        return
    try:
        click.echo(f"submitted job {job}", err=True)
        follow(api, job, as_json)
    except KeyboardInterrupt:
        api.stop(job)
        raise


def follow(api: JobsApi, job: str, as_json: bool) -> None:
    """Passes on a job's log, and fails if the job does."""
    log: list[str] = []

    def pass_on(text: str) -> None:
        log.append(text)
        click.echo(text, nl=False, err=as_json)

    outcome = api.follow(job, pass_on)
    if as_json:
        console.print_json({"job": job, "status": outcome.status, "result": _result("".join(log))})
    if outcome.status:
        failure = click.ClickException(f"job {job} {outcome.description}")
        failure.exit_code = outcome.status  # type: ignore[misc]
        raise failure


def _checked_output(command: str, arguments: Sequence[str]) -> str:
    """Refuses mistyped options, relative paths and secrets, and returns what the job will write."""
    context = _JOBS[command].make_context(command, list(arguments))
    typed = _JOBS[command].make_parser(context).parse_args(list(arguments))[0]
    if typed.get("vocabulary") in vocabularies.FILES:
        del typed["vocabulary"]
    given = [typed.get(name) for name in _PATHS]
    paths = [one for own in given for one in (own if isinstance(own, (list, tuple)) else [own])]
    for path in (one for one in paths if isinstance(one, str)):
        if not path.startswith("/") and "://" not in path:
            raise click.UsageError(
                f"{path} would be looked up on the cluster's head, where workers cannot see it and "
                "a result would be lost; give an absolute path on shared storage, or a URI"
            )
        if Location.of(path).has_secret:
            raise click.UsageError(
                f"the URI of {Location.of(path)} holds a secret, which Ray would show in its "
                "dashboard and logs; put the credentials in each node's environment"
            )
    output = context.params.get("output") or context.params.get("report")
    return str(Location.of(output)) if output else ""


def _result(log: str) -> Any:
    """What the job printed for --json. Ray keeps that in one log with the progress."""
    for line in reversed(log.split("\n")):
        if line.startswith("{"):
            with suppress(ValueError):
                return json.loads(line)
    return None
