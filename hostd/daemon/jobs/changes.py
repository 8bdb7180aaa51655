"""Changing a job that waits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import model_validator

from hostd._validation import Model, Priority, Size
from hostd.core.jobs import Job, State, Work
from hostd.daemon.admission.refusals import refuse_the_impossible
from hostd.daemon.jobs.table import JobTable
from hostd.errors import ConflictError
from hostd.jobs.deadlines import DeadlineOrNone, Start
from hostd.jobs.kind import Context
from hostd.jobs.kinds import job_kinds


class JobChange(Model):
    """Its keys are a job request's. What is left out stays as it is, and a deadline of "none" removes it."""

    priority: Priority | None = None
    memory: Size | None = None
    gpu_memory: Size | None = None
    deadline: DeadlineOrNone = None
    at: Start | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("nothing would change; give priority, memory, gpu_memory, deadline or at")
        return self


@dataclass(frozen=True)
class JobChanges:
    _jobs: JobTable
    _context: Callable[[], Context]

    def apply(self, job_id: str, change: JobChange) -> str:
        """Make the whole change or none of it, and return the job's id. A retry of the job keeps the change."""
        job, given = self._jobs.get(job_id), change.model_dump(exclude_unset=True)
        if job.state is not State.QUEUED or job.is_told_to_stop:
            raise ConflictError(f"only a queued job can be changed, and job {job.id} {_standing(job)}")
        fields: dict[str, Any] = {
            "rank": replace(job.rank, priority=change.priority or job.rank.priority),
            "deadline_at": given.get("deadline", job.deadline_at),
            "earliest_at": given.get("at", job.earliest_at),
            "work": self._resized(job, change) if given.keys() & {"memory", "gpu_memory"} else job.work,
        }
        self._jobs.change(job.id, request=job.request and job.request | given, **fields)
        return job.id

    def _resized(self, job: Job, change: JobChange) -> Work:
        context = self._context()
        claim = job_kinds()[job.kind].resized(job.work.claim, change.memory, change.gpu_memory, context)
        refuse_the_impossible(claim, context.ledger)
        return replace(job.work, claim=replace(claim, is_guess=False), claim_basis="given")


def _standing(job: Job) -> str:
    if job.state is State.FINISHED:
        return "has finished"
    if job.is_told_to_stop:
        return "is stopping"
    return f"is running; 'hostd interrupt --for 10m {job.id}' queues it again" if job.is_preemptible else "is running"
