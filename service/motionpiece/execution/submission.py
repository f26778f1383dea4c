"""Running a command of ours on a cluster through Ray's Jobs API."""

from __future__ import annotations

import asyncio
import os
import re
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from aiohttp import ClientError
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from motionpiece.errors import ClusterError
from motionpiece.execution.session import TOKEN_ADVICE, restoring_environment
from motionpiece.storage import one_line

_OURS, _ACTIVE = "motionpiece", ("pending", "running")
_PROGRESS = re.compile(r"^\[ *[\d.]+ s\] (.*)", re.MULTILINE)
_OVERRIDES = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")  # Ray prefers these to a given address


@dataclass(frozen=True)
class Outcome:
    status: int  # as a shell would report it
    description: str


@dataclass(frozen=True)
class Job:
    """A job that `submit` started."""

    job: str  # Its id in Ray.
    name: str
    command: str
    state: str
    output: str
    progress: str = ""  # The last line of progress in its log.


class JobsApi:
    def __init__(self, address: str) -> None:
        self._address = address if "://" in address else f"http://{address}"
        if not self._address.startswith(("http://", "https://")):
            raise ClusterError(f"{address} is not a Jobs address, such as http://HEAD:8265")
        with self._failing_to("reach the Jobs API"), restoring_environment():
            for name in _OVERRIDES:
                os.environ.pop(name, None)
            self._client = JobSubmissionClient(self._address)

    def submit(self, arguments: Sequence[str], name: str | None, output: str) -> str:
        """Starts `motionpiece ARGUMENTS` on the head, and returns the job's id."""
        if name and any(job.name == name and job.state in _ACTIVE for job in self.jobs()):
            raise ClusterError(f"a job named {name} has not ended; stop it, or use another name")
        facts = {_OURS: arguments[0], "name": name or "", "output": output}
        # The head runs the line in a shell. With `exec` the driver takes the shell's place, so that
        # a request to stop the job reaches the driver itself.
        line = shlex.join(["exec", "python", "-m", "motionpiece", *arguments])
        with self._failing_to("submit"):
            line.encode()  # Ray passes on only UTF-8, and would fail the job with a traceback.
            return self._client.submit_job(entrypoint=line, metadata=facts)

    def jobs(self) -> list[Job]:
        """Returns our jobs, oldest first."""
        with self._failing_to("list the jobs"):
            found = sorted(self._client.list_jobs(), key=lambda job: job.start_time or 0)
        return [
            Job(key, facts["name"] or key, facts[_OURS], job.status.value.lower(), facts["output"])
            for job in found
            if (key := job.submission_id) and _OURS in (facts := job.metadata or {})
        ]

    def find(self, name: str) -> Job:
        """Returns the job with this id, or the latest with this name."""
        for job in reversed(self.jobs()):
            if name in (job.job, job.name):
                return job
        raise ClusterError(f"{self._address} has no job named {name}")

    def with_progress(self, job: Job) -> Job:
        if job.state == "succeeded":
            return job
        with self._failing_to(f"read the log of job {job.job}"):
            lines = _PROGRESS.findall(self._client.get_job_logs(job.job))
        return replace(job, progress=lines[-1] if lines else "")

    def follow(self, job: str, write: Callable[[str], None]) -> Outcome:
        """Passes on the job's log until it ends."""

        async def copy_log() -> None:
            async for text in self._client.tail_job_logs(job):
                write(text)

        with self._failing_to(f"follow job {job}, which may still be running,"):
            asyncio.run(copy_log())
            return self._wait(job)

    def stop(self, job: str) -> None:
        with self._failing_to(f"stop job {job}"):
            self._client.stop_job(job)
            self._wait(job)

    def _wait(self, job: str) -> Outcome:
        while not (info := self._client.get_job_info(job)).status.is_terminal():
            time.sleep(0.5)
        if info.status == JobStatus.SUCCEEDED:
            return Outcome(0, "succeeded")
        if info.status == JobStatus.STOPPED:
            return Outcome(1, "was stopped")
        if code := info.driver_exit_code:
            status = code if code > 0 else 128 - code
            return Outcome(status, f"failed with exit status {status}")
        return Outcome(1, f"failed: {' '.join(str(info.message).split()):.300}")

    @contextmanager
    def _failing_to(self, action: str) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise ClusterError(
                f"the token for {self._address} is missing or wrong; {TOKEN_ADVICE}"
            ) from None
        except (OSError, RuntimeError, ValueError, KeyError, ClientError) as error:
            cause = one_line(error)
            raise ClusterError(f"cannot {action} at {self._address}: {cause:.300}") from None
