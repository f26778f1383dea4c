"""motionpiece submit"""

from __future__ import annotations

import click

from motionpiece.cli import encode, evaluate, fit

_JOBS = {job.name: job for job in (fit.fit, encode.encode, encode.decode, evaluate.evaluate)}


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--address", required=True, metavar="URL", help="As in http://HEAD:8265.")
@click.option("--no-wait", is_flag=True, help="Print the job's id and leave it running.")
@click.argument("name", type=click.Choice(list(_JOBS)), metavar="-- COMMAND")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def submit(address: str, no_wait: bool, name: str, arguments: tuple[str, ...]) -> None:
    """Run fit, encode, decode or evaluate as a job on a Ray cluster.

    It follows the job's log and exits with its status; Ctrl-C stops the job. Paths are those of
    the cluster, so give absolute paths or URIs.
    """
    _JOBS[name].make_context(name, list(arguments))  # a mistyped option is refused here and now

    from motionpiece.cluster.submission import JobsApi

    api = JobsApi(address)
    job = api.submit([name, *arguments])
    if no_wait:
        click.echo(job)
        return
    try:
        click.echo(f"submitted job {job}", err=True)
        outcome = api.follow(job, lambda text: click.echo(text, nl=False))
    except KeyboardInterrupt:
        api.stop(job)
        raise
    if outcome.status:
        failure = click.ClickException(f"job {job} {outcome.description}")
        failure.exit_code = outcome.status  # type: ignore[misc]
        raise failure
