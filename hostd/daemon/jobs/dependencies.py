"""Jobs that wait for other jobs."""

import asyncio
import logging
from collections.abc import Callable

from hostd.core.jobs import Ending, Job, Outcome, State
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.table import JobBook
from hostd.errors import HostdError

_log = logging.getLogger(__name__)


class Dependencies:
    def __init__(self, jobs: JobBook, intake: Intake, tasks: asyncio.TaskGroup, wake: Callable[[], None]) -> None:
        self._jobs = jobs
        self._intake = intake
        self._tasks = tasks
        self._wake = wake
        self._awaited: dict[str, tuple[str, ...]] = {}
        self._preparing: set[str] = set()

    def awaited_by(self, job: Job) -> tuple[str, ...]:
        return self._awaited.get(job.id, tuple(job.after))

    def review(self) -> None:
        """Skip each job whose parent did not succeed, and ready those whose parents all have."""
        waiting = [job for job in self._jobs.unfinished.values() if job.after and job.state is State.QUEUED]
        still_awaited = {}
        for job in waiting:
            if why := self._why_to_skip(job):
                self._jobs.finish(job, Ending(Outcome.SKIPPED, detail=why))
                continue
            still_awaited[job.id] = tuple(each for each in self.awaited_by(job) if each in self._jobs.unfinished)
            if job.work.is_provisional and not still_awaited[job.id] and job.id not in self._preparing:
                self._preparing.add(job.id)
                self._tasks.create_task(self._prepare(job), name=f"prepare {job.id}")
        self._awaited = still_awaited

    def _why_to_skip(self, job: Job) -> str | None:
        for parent in self.awaited_by(job):
            try:
                if self._jobs.outcome_of(parent) not in (None, Outcome.SUCCEEDED):
                    return f"it follows job {parent}, which did not succeed; 'hostd retry {parent}' queues both again"
            except HostdError as error:
                return f"it follows job {parent}, of which nothing is known: {error}"
        return None

    async def _prepare(self, job: Job) -> None:
        try:
            await self._intake.prepare_again(job)
        except Exception as error:  # even a bug fails only this job, or each restart would meet it again
            if not isinstance(error, HostdError):
                _log.exception("cannot prepare job %s", job.id)
            if job.state is State.QUEUED:
                self._jobs.finish(job, Ending(Outcome.FAILED, detail=str(error)))
        self._preparing.remove(job.id)
        self._wake()
