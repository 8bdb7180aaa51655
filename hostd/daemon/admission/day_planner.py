"""The current plan for the day. A new one is searched for in a thread, so no grant ever waits for it."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from hostd import replies
from hostd.core.jobs import Expected, Job, State
from hostd.core.ledger import Ledger
from hostd.daemon.jobs.table import JobBook
from hostd.daemon.services.lending import Lenders
from hostd.machine.threads import in_daemon_thread
from hostd.planner.day.plan import needs_new_plan, plan_day
from hostd.planner.day_plan import HORIZON_S, DayPlan
from hostd.planner.forecast.durations import Forecast
from hostd.planner.snapshot import Run, Snapshot, Waiter

_log = logging.getLogger(__name__)

_REST_RATIO = 4  # a search shares the interpreter with every reply, so a long one is followed by a longer rest
_PATIENCE_S = 1.0
_RETRY_S = 60.0


class Agenda:
    def __init__(self, jobs: JobBook, lenders: Lenders, wake: Callable[[], None]) -> None:
        self._jobs = jobs
        self._lenders = lenders
        self._wake = wake
        self._day: DayPlan | None = None
        self._lenders_planned: frozenset[str] = frozenset()
        self._wanted: Snapshot | None = None
        self._is_wanted = asyncio.Event()
        self._is_current = asyncio.Event()

    def snapshot(self, ledger: Ledger, waiters: Sequence[Waiter]) -> Snapshot:
        running = (job for job in self._jobs.unfinished.values() if job.lease_id)
        runs = {job.lease_id or "": Run(forecast_of(job), job.deadline_at) for job in running}
        for lease in ledger.leases.values():
            if lease.expires_at and not (lease.process or lease.container):  # as a hold is
                runs[lease.id] = Run(Forecast(lease.expires_at - lease.granted_at, spread=0))
        lenders = self._lenders.offered(ledger, is_any_waiting=bool(waiters))
        return Snapshot(ledger, waiters, time.time(), runs, lenders, time.localtime().tm_gmtoff, self._day)

    def review(self, snapshot: Snapshot) -> None:
        """Carry out the plan's loans if it still stands, and else ask for a new one."""
        is_outdated = needs_new_plan(snapshot) or self._lenders_planned != {each.name for each in snapshot.lenders}
        if self._day and (not is_outdated or snapshot.now - self._day.made_at < _PATIENCE_S):
            self._lenders.carry_out(self._day, snapshot.lenders)
        self._wanted = snapshot
        (self._is_wanted.set if is_outdated else self._is_wanted.clear)()
        (self._is_current.clear if is_outdated else self._is_current.set)()

    async def run(self) -> None:
        while True:
            await self._is_wanted.wait()
            self._is_wanted.clear()
            snapshot, began = self._wanted, time.monotonic()
            assert snapshot
            try:
                self._day = await in_daemon_thread(partial(plan_day, snapshot))
            except Exception:  # the queue works without a plan, so a bug in the search must not end the daemon
                _log.exception("cannot plan the day")
                await asyncio.sleep(_RETRY_S)
                continue
            self._lenders_planned = frozenset(each.name for each in snapshot.lenders)
            self._tell_jobs(self._day)
            self._wake()
            await asyncio.sleep((time.monotonic() - began) * _REST_RATIO)

    async def until_current(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_current.wait(), _PATIENCE_S)

    def view(self) -> replies.Plan:
        loans = self._day.loans if self._day else ()
        return replies.Plan(
            made_at=self._day.made_at if self._day else time.time(),
            horizon_s=HORIZON_S,
            jobs=[_planned(job) for job in self._jobs.unfinished.values()],
            loans=[{"service": each.service, "start_at": each.start_at, "end_at": each.end_at} for each in loans],
        )

    def _tell_jobs(self, day: DayPlan) -> None:
        for job in self._jobs.unfinished.values():
            booking = day.running.get(job.lease_id) if job.lease_id else day.waiting.get(job.id)
            expected = Expected(booking.start_at, booking.end_at, booking.will_miss_deadline) if booking else None
            self._jobs.note_expected(job, expected)


def forecast_of(job: Job) -> Forecast | None:
    return Forecast(*job.forecast) if job.forecast else None


def _planned(job: Job) -> replies.PlannedJob:
    expected = job.expected or Expected()
    return replies.PlannedJob(
        id=job.id,
        name=job.name,
        state=job.state,
        memory_bytes=job.work.claim.memory_bytes,
        gpu_memory_bytes=job.work.claim.gpu_memory_bytes,
        start_at=job.started_at if job.state is State.RUNNING else expected.start_at,
        end_at=expected.end_at,
        deadline_at=job.deadline_at,
        will_miss_deadline=expected.misses_deadline,
    )
