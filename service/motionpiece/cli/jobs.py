"""motionpiece jobs"""

from __future__ import annotations

import click

from motionpiece.cli import console, options, submit


@click.command()
@submit.jobs_address_option
@options.json_option
@click.argument("action", required=False, type=click.Choice(["follow", "stop"]))
@click.argument("name", required=False)
def jobs(address: str, as_json: bool, action: str | None, name: str | None) -> None:
    """List the jobs that submit started on a cluster, or follow or stop one.

    NAME is a job's id or name; of several with one name, the latest. Following a job ends with its
    exit status, and Ctrl-C leaves it running.
    """
    if action and not name:
        raise click.UsageError(f"name the job to {action}")
    from motionpiece.execution.submission import JobsApi

    api = JobsApi(address)
    if name and action == "follow":
        submit.follow(api, api.find(name).job, as_json)
        return
    if name:
        api.stop(api.find(name).job)
    found = [api.with_progress(job) for job in ([api.find(name)] if name else api.jobs())]
    if as_json:
        console.print_json(found)
    else:
        heading = ("name", "command", "state", "progress", "output")
        console.show([heading, *([getattr(job, key) or "-" for key in heading] for job in found)])
