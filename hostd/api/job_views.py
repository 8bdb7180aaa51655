"""Jobs as the API shows them: each record, with its reason from the queue and its times from the day plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from hostd import replies
from hostd.api import views
from hostd.core.jobs import Job, State
from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.admission.queue import REPLY_PATIENCE_S, Queue
from hostd.daemon.admission.wait_reasons import WaitReasons
from hostd.daemon.jobs.table import JobTable

_SHORT_QUEUE = 20
_SLOW_ROUND_S = 5.0  # longer than a round waits for a late GPU driver


@dataclass(frozen=True)
class JobViews:
    _jobs: JobTable
    _queue: Queue
    _reasons: WaitReasons
    _day_planner: DayPlanner

    def as_published(self, job: Job) -> replies.Job:
        return views.job(job, self._queue.reason(job.id), self._day_planner.prospect_of(job))

    def fresh(self, jobs: Sequence[Job]) -> list[replies.Job]:
        """The planner is asked for their reasons now, so the figures in them are the latest reading's."""
        reasons, prospect_of = self._reasons.of(job.id for job in jobs), self._day_planner.prospect_of
        return [views.job(job, reasons.get(job.id) or self._queue.reason(job.id), prospect_of(job)) for job in jobs]

    def one(self, job_id: str) -> replies.Job:
        return self.fresh([self._jobs.get(job_id)])[0]

    async def planned(self, job_id: str) -> replies.Job:
        """Wait a moment for a queued job that the day plan does not have yet."""
        job = self._jobs.get(job_id)
        if job.state is State.QUEUED and self._day_planner.booking_of(job) is None:
            await self._day_planner.until_current()
        return self.one(job_id)

    async def decided(self, job_id: str, *, is_patient: bool = False) -> replies.Job:
        """Wait for the next round, so that the job is running or has its reason.

        A slow round is waited for only if `is_patient`, or if the reply depends on the day plan.
        """
        is_patient = is_patient or self._depends_on_plan(job_id)
        await self._queue.until_decided(patience_s=_SLOW_ROUND_S if is_patient else REPLY_PATIENCE_S)
        if self._depends_on_plan(job_id):
            # A grant is planned around only in the round after it.
            await self._queue.until_decided(patience_s=_SLOW_ROUND_S)
            await self._day_planner.until_current()
        return self.one(job_id)

    def _depends_on_plan(self, job_id: str) -> bool:
        """Only the plan knows whether a job will borrow, or miss its deadline."""
        if (job := self._jobs.unfinished.get(job_id)) is None:
            return False
        # A long queue is being filled by a program, which should not wait.
        may_borrow = job.state is State.QUEUED and self._day_planner.may_lend and len(self._queue) <= _SHORT_QUEUE
        return may_borrow or job.deadline_at is not None
