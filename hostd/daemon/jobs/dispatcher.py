"""Jobs in the queue: keeping each queued job there as a waiter, and acting on the answer that it gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from hostd.core.claims import Grant
from hostd.core.encodes import ATTEMPTS_KEPT, Attempt
from hostd.core.jobs import Ending, Job, Outcome, Peak, State
from hostd.core.leases import Baseline, Usage
from hostd.core.reasons import CannotStart, Reason
from hostd.core.swaps import Interruption
from hostd.daemon.admission.queue import Queue
from hostd.daemon.faults import Faults
from hostd.daemon.jobs.dependencies import Dependencies
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.jobs.waiters import waiter_of
from hostd.daemon.leases.table import LeaseTable
from hostd.daemon.monitor.monitor import Monitor
from hostd.daemon.services.backends import ServiceBackends
from hostd.errors import ConflictError, HostdError
from hostd.jobs.kind import Context
from hostd.jobs.kinds import job_kinds
from hostd.planner.waiter import Waiter


@dataclass
class Dispatcher:
    _jobs: JobTable
    _leases: LeaseTable
    _queue: Queue
    _supervisor: Supervisor
    _dependencies: Dependencies
    _backends: ServiceBackends
    _monitor: Monitor
    _context: Callable[[], Context]
    _faults: Faults
    _unnoted: dict[str, Job] = field(default_factory=dict)  # those that `note` failed on, to be tried each round

    def note(self, job: Job) -> None:
        """Take in a job that is new or has changed."""
        self._unnoted[job.id] = job
        with self._faults.contain(f"queueing job {job.id}"):
            self._dependencies.note(job)
            if job.state is State.QUEUED and not job.is_told_to_stop:
                self._queue.put(self._waiter(job), self)
            else:
                self._queue.remove(job.id)
            del self._unnoted[job.id]

    def review(self) -> None:
        for job in list(self._unnoted.values()):
            self.note(job)
        for job in self._dependencies.review():
            self.note(job)

    def interrupt(self, interruptions: Mapping[str, Interruption]) -> None:
        for job_id, interruption in interruptions.items():
            with self._faults.contain(f"interrupting job {job_id}"):
                self._supervisor.interrupt(job_id, str(interruption))

    def admit(self, waiter: Waiter, grant: Grant) -> None:
        job = self._jobs.unfinished[waiter.key]
        lease = replace(
            self._leases.draft(job.name, waiter, grant),
            job_id=job.id,
            container_name=job.work.container_name,
            is_lasting=job.work.claim.is_lasting,
            baseline=Baseline(Usage(), self._monitor.reading.meminfo.shared_bytes),  # its processes do not exist yet
        )
        if job.work.service:
            if self._backends.holds_other_models(job.work.service.name, grant):
                self._jobs.note_peak(job.id, Peak(is_whole=False))  # it may reuse or drop those, so it teaches nothing
            lease = self._backends.take_in(job.work.service.name, lease)
        try:
            self._supervisor.start(job, lease)
        except (OSError, HostdError) as error:  # as on a full disk, which is no fault of the job's
            self._queue.note_reason(job.id, CannotStart(str(error)))

    def refuse(self, waiter: Waiter, reason: Reason) -> None:
        job = self._jobs.unfinished[waiter.key]
        if refused := job_kinds()[job.kind].refused(job.work, reason):
            self.retry(job.id, [*job.attempts, refused])
            return
        why = (
            "it was started inside another lease, so it cannot wait: " if waiter.parent_id in self._leases.open else ""
        )
        self._jobs.finish(job.id, Ending(Outcome.SKIPPED, detail=f"{why}{reason}"), reason=reason.describe())

    def retry(self, job_id: str, attempts: list[Attempt]) -> None:
        """Give up a job's claim after the last of `attempts`, and queue what its kind would try next."""
        job = self._jobs.get(job_id)
        is_open = job.state is not State.FINISHED
        work = job_kinds()[job.kind].retry(job.work, attempts[-1], self._context()) if is_open else None
        if work is None:
            raise ConflictError(f"job {job.id} has nothing left to try")
        self._jobs.requeue(job.id, work=work, attempts=attempts[-ATTEMPTS_KEPT:])

    def _waiter(self, job: Job) -> Waiter:
        parent_id = job.parent_lease_id if job.parent_lease_id in self._leases.open else None
        return waiter_of(job, parent_id, self._dependencies.awaited_by(job))
