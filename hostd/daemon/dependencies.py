"""Jobs that wait for other jobs."""

import asyncio
from collections.abc import Callable

from hostd.core.jobs import Ending, Job, Outcome, State
from hostd.daemon.intake import Intake
from hostd.daemon.job_book import JobBook
from hostd.errors import HostdError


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
            ended = [self._jobs.get(each) for each in self.awaited_by(job) if each not in self._jobs.unfinished]
            if failed := next((each for each in ended if each.outcome is not Outcome.SUCCEEDED), None):
                why = f"it was to follow job {failed.id} ({failed.name}), which did not succeed"
                self._jobs.finish(
                    job, Ending(Outcome.SKIPPED, detail=f"{why}; 'hostd retry {failed.id}' queues both again")
                )
                continue
            still_awaited[job.id] = tuple(each for each in self.awaited_by(job) if each in self._jobs.unfinished)
            if job.work.is_provisional and not still_awaited[job.id] and job.id not in self._preparing:
                self._preparing.add(job.id)
                self._tasks.create_task(self._prepare(job), name=f"prepare {job.id}")
        self._awaited = still_awaited

    async def _prepare(self, job: Job) -> None:
        try:
            await self._intake.prepare_again(job)
        except HostdError as error:
            if job.state is State.QUEUED:
                self._jobs.finish(job, Ending(Outcome.FAILED, detail=str(error)))
        self._preparing.remove(job.id)
        self._wake()
