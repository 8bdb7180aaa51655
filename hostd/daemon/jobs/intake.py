"""From a request to a job in the queue: alone, in a batch, or once more."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from hostd._validation import in_one_line, problems
from hostd.core.claims import Claim, Rank
from hostd.core.clock import Clock
from hostd.core.jobs import DEFAULT_GRACE_S, EarlierAttempt, Job, Outcome, PresetRun, State, Work
from hostd.core.leases import ProcessId
from hostd.daemon.admission.refusals import refuse_the_impossible
from hostd.daemon.jobs.forecasts import Forecasts
from hostd.daemon.jobs.summaries import detail_of
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.leases.table import LeaseTable
from hostd.errors import ConflictError, HostdError, InvalidRequestError, LimitError, NeverFitsError
from hostd.jobs.kind import Context, JobRequest, tidy_name
from hostd.jobs.kinds import job_kinds
from hostd.planner.forecast.estimates import DEFAULT_CLAIM_BYTES, highest


@dataclass
class Intake:
    _jobs: JobTable
    _leases: LeaseTable
    _supervisor: Supervisor
    _forecasts: Forecasts
    _context: Callable[[], Context]
    _clock: Clock

    async def submit(
        self, request: JobRequest, caller: ProcessId | None = None, *, preset: PresetRun | None = None
    ) -> Job:
        """Queue a job. `caller` is given when that process will run it, and only then can the job be nested."""
        self._check_room_for(1)
        may_retry = preset is None  # a retry would lack the preset's environment
        job = await self._draft(request, has_parents=bool(request.after), keeps_request=may_retry)
        job = replace(job, preset=preset)
        if caller:
            job = replace(job, is_attached=True, wrapper=caller, parent_lease_id=self._leases.parent_for(caller.pid))
        if job.parent_lease_id and any(self._jobs.outcome_of(each) is not Outcome.SUCCEEDED for each in job.after):
            raise ConflictError("work inside another job cannot wait for one; use 'hostd submit --after' for that")
        [job] = self._jobs.add([job])
        if caller:
            self._supervisor.follow(job)
        return job

    async def submit_batch(self, units: Sequence[JobRequest], assembly: JobRequest | None) -> list[Job]:
        """Queue all of them or none. The assembly comes last, and waits for the rest."""
        self._check_room_for(len(units) + bool(assembly))
        jobs = []
        for number, request in enumerate([*units, *filter(None, [assembly])], start=1):
            is_unit = number <= len(units)
            try:
                jobs.append(await self._draft(request, has_parents=bool(request.after) or not is_unit))
            except HostdError as error:
                raise type(error)(f"{f'unit {number}' if is_unit else 'assembly'}: {error}", error.reason) from None
        return self._jobs.add(jobs, last_waits_for_the_rest=assembly is not None)

    async def retry(self, job: Job, environment: Mapping[str, str] | None, memory_bytes: int | None) -> None:
        """Queue a job again under its own id, and with it those that were skipped for want of it alone."""
        if job.state is not State.FINISHED or job.outcome is Outcome.SUCCEEDED:
            raise ConflictError(f"job {job.id} {'succeeded' if job.outcome else f'is {job.state}'}, so needs no retry")
        if failed := [each for each in job.after if self._has_failed(each)]:
            raise ConflictError(f"job {job.id} waits for job {failed[0]}, which did not succeed; retry that one")
        await self._reopen(job, environment, {"memory": memory_bytes} if memory_bytes else {})
        reopened = [job]
        for parent in reopened:
            for child in self._jobs.skipped_after(parent.id):
                if child.request and not any(map(self._has_failed, child.after)):
                    await self._reopen(child, environment, {})
                    reopened.append(child)

    async def prepare_again(self, job_id: str) -> None:
        """Work a job out anew, now that those before it have made its inputs."""
        request = self._jobs.get(job_id).request
        work = await self._work_for(_request_of(self._jobs.get(job_id), {}))
        if (job := self._jobs.unfinished.get(job_id)) and job.request != request:  # its owner changed it meanwhile
            await self.prepare_again(job_id)
        elif job and job.work.is_provisional:
            work = self._covering_attempts(work, job.earlier_attempts)
            self._jobs.change(job_id, work=work, forecast=self._forecasts.duration(job.kind, work, job.estimate_s))

    async def _reopen(self, job: Job, environment: Mapping[str, str] | None, changes: dict[str, Any]) -> None:
        if "env" in job_kinds()[job.kind].request_model.model_fields:
            changes = changes | {"env": environment}
        fresh = await self._draft(_request_of(job, changes), has_parents=bool(job.after))
        if job.id in self._jobs.unfinished:
            raise ConflictError(f"job {job.id} has been retried already")
        attempts = _attempts_so_far(job)
        if "memory" not in changes:
            fresh = replace(fresh, work=self._covering_attempts(fresh.work, attempts))
        self._jobs.reopen(replace(fresh, id=job.id, name=job.name, after=job.after, earlier_attempts=attempts))

    def _covering_attempts(self, work: Work, attempts: Sequence[EarlierAttempt]) -> Work:
        peaks = [each.peak for each in attempts if each.peak]
        return self._context().covering(work, highest(peaks)) if peaks else work

    def _check_room_for(self, count: int) -> None:
        limit = self._context().config.limits.queue
        if len(self._jobs.unfinished) + count > limit:
            raise LimitError(f"the queue is limited to {limit} unfinished jobs; let some finish, or raise limits.queue")

    def _has_failed(self, job_id: str) -> bool:
        return self._jobs.outcome_of(job_id) not in (None, Outcome.SUCCEEDED)

    async def _draft(self, request: JobRequest, *, has_parents: bool, keeps_request: bool = True) -> Job:
        kind = job_kinds()[request.kind]
        if request.preemptible and kind.is_endless:
            raise InvalidRequestError(f"a {kind.kind} runs until it is cancelled, so it cannot be preemptible")
        after = list(dict.fromkeys(self._jobs.get(each).id for each in request.after))
        kept = kind.keepable(request) if keeps_request else None
        is_provisional = has_parents and kind.awaits_inputs and kept is not None
        try:
            work = replace(await self._work_for(request), is_provisional=is_provisional)
        except InvalidRequestError as error:
            if not is_provisional or isinstance(error, NeverFitsError):
                raise
            basis = f"a guess, until the jobs before it have ended ({error})"
            work = Work([], Claim(DEFAULT_CLAIM_BYTES, is_guess=True), basis, request.cwd, is_provisional=True)
        return Job(
            id="",
            kind=request.kind,
            name=request.name or tidy_name(kind.default_name(request)) or request.kind,
            rank=Rank(request.priority, self._clock.time()),
            work=work,
            request=kept,
            after=after,
            deadline_at=request.deadline,
            estimate_s=request.estimate,
            forecast=self._forecasts.duration(request.kind, work, request.estimate),
            earliest_at=request.at,
            timeout_s=request.timeout,
            grace_s=DEFAULT_GRACE_S if request.preemptible and request.grace is None else request.grace,
            is_preemptible=request.preemptible,
        )

    async def _work_for(self, request: JobRequest) -> Work:
        work = await job_kinds()[request.kind].prepare(request, self._context())
        if work.may_wait:
            refuse_the_impossible(work.claim, self._context().ledger)
        return work


def _attempts_so_far(job: Job) -> list[EarlierAttempt]:
    if job.started_at is None:
        return job.earlier_attempts
    ending = (job.outcome, job.exit_code, detail_of(job))
    return job.attempts_up_to(EarlierAttempt(*ending, job.started_at, job.finished_at, job.work.claim, job.peak))


def _request_of(job: Job, changes: dict[str, Any]) -> JobRequest:
    if job.request is None:
        raise ConflictError(f"hostd does not keep enough of job {job.id} to run it again; start it as you did before")
    model: type[JobRequest] = job_kinds()[job.kind].request_model
    try:
        return model.model_validate(job.request | changes)
    except ValidationError as error:
        raise InvalidRequestError(in_one_line(problems(error))) from None
