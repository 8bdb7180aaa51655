"""Jobs that wait for other jobs."""

import asyncio
import logging
from collections import defaultdict

from hostd.core.jobs import Ending, Job, Outcome, State
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.table import JobTable
from hostd.errors import HostdError

_log = logging.getLogger(__name__)


class Dependencies:
    def __init__(self, jobs: JobTable, intake: Intake, tasks: asyncio.TaskGroup) -> None:
        self._jobs = jobs
        self._intake = intake
        self._tasks = tasks
        self._awaited: dict[str, tuple[str, ...]] = {}
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._to_review: set[str] = set()

    def awaited_by(self, job: Job) -> tuple[str, ...]:
        return self._awaited.get(job.id, ())

    def note(self, job: Job) -> None:
        if job.state is State.FINISHED:
            self._awaited.pop(job.id, None)
            self._to_review |= self._children.pop(job.id, set())
        elif job.after and job.id not in self._awaited and job.state is State.QUEUED:
            self._awaited[job.id] = tuple(job.after)
            self._to_review.add(job.id)

    def review(self) -> list[Job]:
        """Skip each job whose parent did not succeed. Return those that may now wait for fewer."""
        reviewed = set()
        while self._to_review:
            if not self._awaited.get(job_id := self._to_review.pop()):
                continue
            if why := self._why_to_skip(job_id):
                self._jobs.finish(job_id, Ending(Outcome.SKIPPED, detail=why))
                continue
            reviewed.add(job_id)
            self._awaited[job_id] = tuple(each for each in self._awaited[job_id] if each in self._jobs.unfinished)
            for parent in self._awaited[job_id]:
                self._children[parent].add(job_id)
            if not self._awaited[job_id] and self._jobs.unfinished[job_id].work.is_provisional:
                self._tasks.create_task(self._prepare(job_id), name=f"prepare {job_id}")
        return [self._jobs.unfinished[each] for each in reviewed if each in self._jobs.unfinished]

    def _why_to_skip(self, job_id: str) -> str | None:
        for parent in self._awaited[job_id]:
            try:
                if self._jobs.outcome_of(parent) not in (None, Outcome.SUCCEEDED):
                    return f"it follows job {parent}, which did not succeed; 'hostd retry {parent}' queues both again"
            except HostdError as error:
                return f"it follows job {parent}, of which nothing is known: {error}"
        return None

    async def _prepare(self, job_id: str) -> None:
        try:
            await self._intake.prepare_again(job_id)
        except Exception as error:  # even a bug fails only this job, or each restart would meet it again
            if not isinstance(error, HostdError):
                _log.exception("cannot prepare job %s", job_id)
            if (job := self._jobs.unfinished.get(job_id)) and job.work.is_provisional:
                self._jobs.finish(job_id, Ending(Outcome.FAILED, detail=str(error)))
