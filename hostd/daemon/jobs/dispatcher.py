"""The queue of jobs: what each asks of the planner, and acting on what it decides."""

from collections.abc import Callable
from dataclasses import dataclass

from hostd.core.encodes import ATTEMPTS_KEPT, Attempt, Cause
from hostd.core.jobs import Ending, Job, Outcome, State
from hostd.core.leases import Baseline, Usage
from hostd.core.reasons import CannotStart, Paused, Reason, Suspended
from hostd.daemon.admission.day_planner import forecast_of
from hostd.daemon.admission.pause import Pause
from hostd.daemon.jobs.dependencies import Dependencies
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobBook
from hostd.daemon.leases.table import LeaseBook, new_lease
from hostd.daemon.monitor.reading import Reading
from hostd.daemon.services.hosting import Hosts
from hostd.errors import ConflictError
from hostd.jobs.kind import Context
from hostd.jobs.kinds import KINDS
from hostd.machine import procfs
from hostd.planner.admit.plan import Decision, Waiter


@dataclass
class JobDesk:
    _jobs: JobBook
    _leases: LeaseBook
    _supervisor: Supervisor
    _dependencies: Dependencies
    _hosts: Hosts
    _pause: Pause
    _context: Callable[[], Context]
    _wake: Callable[[], None]

    def retry(self, job: Job, attempts: list[Attempt]) -> None:
        """Give up a job's claim after the last of `attempts`, and queue what its kind would try next."""
        is_open = job.state is not State.FINISHED
        work = KINDS[job.kind].retry(job.work, attempts[-1], self._context()) if is_open else None
        if work is None:
            raise ConflictError(f"job {job.id} has nothing left to try")
        job.attempts, job.work = attempts[-ATTEMPTS_KEPT:], work
        self._jobs.requeue(job)
        self._wake()

    def waiters(self) -> list[Waiter]:
        return [
            Waiter(
                key=job.id,
                label=f"job {job.id} ({job.name})",
                claim=self._hosts.leftovers.still_to_claim(job.work),
                rank=job.rank,
                may_wait=job.work.may_wait or job.work.is_provisional,
                parent_id=self._leases.if_open(job.parent_lease_id),
                forecast=forecast_of(job),
                deadline_at=job.deadline_at,
                after=self._dependencies.awaited_by(job),
            )
            for job in self._jobs.unfinished.values()
            if job.state is State.QUEUED and not job.is_cancelling and not self._is_held_back(job)
        ]

    def _is_held_back(self, job: Job) -> bool:
        reason = self._hindrance(job)
        if reason:
            self._jobs.explain_wait(job, reason)
        return reason is not None or (job.work.is_provisional and not self._dependencies.awaited_by(job))

    def _hindrance(self, job: Job) -> Reason | None:
        """Return why a job cannot start, however much room there is."""
        stat = procfs.stat(job.wrapper.pid) if job.wrapper else None
        if stat and stat.is_suspended:
            return Suspended(stat.id.pid)  # a grant to a process that cannot run would only hold others up
        if self._jobs.trouble:
            return CannotStart(self._jobs.trouble)
        is_under_way = job.started_at or self._leases.if_open(job.parent_lease_id)
        if self._pause.is_on and not is_under_way:
            return Paused()
        return self._hosts.hindrance(job.work.hosted) if job.work.hosted else None

    def decide(self, waiter: Waiter, decision: Decision, reading: Reading) -> None:
        job = self._jobs.unfinished[waiter.key]
        if not isinstance(decision, Reason):
            lease = new_lease(job.name, waiter, decision)
            lease.job_id, lease.container_name = job.id, job.work.container_name
            lease.is_lasting = job.work.claim.is_lasting
            lease.baseline = Baseline(Usage(), reading.meminfo.shared_bytes)  # its processes do not exist yet
            if job.work.hosted:
                self._hosts.take_in(job, waiter.claim, lease)
            self._supervisor.start(job, lease)
        elif job.work.encode and not waiter.may_wait:
            refused = Attempt(job.work.encode.encoder, job.work.command, cause=Cause.NOT_ADMITTED, detail=str(decision))
            self.retry(job, [*job.attempts, refused])
        elif waiter.parent_id:
            detail = f"it was started inside another lease, so it cannot wait: {decision}"
            self._jobs.finish(job, Ending(Outcome.SKIPPED, detail=detail), reason=decision)
        elif decision.is_final and job.is_attached:  # a submitted job stays queued, since a config change can save it
            self._jobs.finish(job, Ending(Outcome.SKIPPED, detail=str(decision)), reason=decision)
        else:
            self._jobs.explain_wait(job, decision)
