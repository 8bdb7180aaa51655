"""Jobs as the API shows them: each record, with its reason from the queue and its times from the day plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from hostd import replies
from hostd.api import views
from hostd.core.jobs import Job, State
from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.admission.queue import Queue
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

    async def decided(self, job_id: str) -> replies.Job:
        """Wait for the next round, so that the job is running or has its reason."""
        await self._queue.until_decided()
        job = self._jobs.unfinished.get(job_id)
        # Only the plan knows whether it will borrow. A long queue is being filled by a program, which should not wait.
        may_borrow = (
            job and job.state is State.QUEUED and self._day_planner.may_lend and len(self._queue) <= _SHORT_QUEUE
        )
        if may_borrow or (job and job.deadline_at):
            # A grant is planned around only in the round after it.
            await self._queue.until_decided(patience_s=_SLOW_ROUND_S)
            await self._day_planner.until_current()
        return self.one(job_id)

    async def changed(self, job_id: str) -> replies.Job:
        """Wait even for a slow round, since the job's last reason may no longer hold."""
        await self._queue.until_decided(patience_s=_SLOW_ROUND_S)
        return await self.decided(job_id)
