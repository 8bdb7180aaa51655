"""The current plan for the day. A new one is searched for in a thread, so no grant ever waits for it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from hostd.core.clock import Clock
from hostd.core.jobs import Job, State
from hostd.daemon.events import Events
from hostd.daemon.jobs.waiters import waiter_of
from hostd.machine.threads import in_daemon_thread
from hostd.planner.day.plan import plan_day
from hostd.planner.day_plan import GRACE_S, Booking, DayPlan
from hostd.planner.recalls import Absence, absence
from hostd.planner.replanning import has_news, needs_new_plan
from hostd.planner.snapshot import Snapshot

# A search shares the interpreter with every reply, so each is followed by a rest this many times as long.
_REST_RATIO = 4
_REST_RATIO_WITHOUT_NEWS = 50
_PATIENCE_S = 1.0


@dataclass(frozen=True)
class Prospect:
    """What the day's plan says of one job."""

    booking: Booking
    absence: Absence | None = None
    start_is_guess: bool = False


class DayPlanner:
    def __init__(self, events: Events, wake: Callable[[], None], clock: Clock) -> None:
        self._events = events
        self._wake = wake
        self._clock = clock
        self.day: DayPlan | None = None
        self._latest: Snapshot | None = None
        self._late_jobs: set[tuple[str, State]] = set()
        self._guessed_from = inf  # when the plan first has work of unknown length end
        self._rested_at = 0.0
        self._is_wanted = asyncio.Event()
        self._is_current = asyncio.Event()

    def booking_of(self, job: Job) -> Booking | None:
        if self.day is None or job.state is State.FINISHED:
            return None
        return self.day.running.get(job.lease_id) if job.lease_id else self.day.waiting.get(job.id)

    def prospect_of(self, job: Job) -> Prospect:
        if (booking := self.booking_of(job)) is None:
            return Prospect(Booking())
        away = None
        if self._latest and self.day and job.id in self.day.borrowers:
            away = absence(replace(self._latest, day=self.day), waiter_of(job))
        is_own_time = booking.start_at == job.earliest_at
        return Prospect(booking, away, (booking.start_at or 0) >= self._guessed_from and not is_own_time)

    @property
    def may_lend(self) -> bool:
        return bool(self._latest and self._latest.lenders)

    def review(self, snapshot: Snapshot) -> None:
        """Ask for a new plan if the present one no longer stands."""
        is_outdated = (needs_new_plan if self._clock.monotonic() >= self._rested_at else has_news)(snapshot)
        self._latest = snapshot
        (self._is_wanted.set if is_outdated else self._is_wanted.clear)()
        (self._is_current.clear if is_outdated else self._is_current.set)()

    async def until_current(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_current.wait(), _PATIENCE_S)

    async def run(self) -> None:
        while await self._is_wanted.wait():
            self._is_wanted.clear()
            snapshot, began, cpu_before_s = self._latest, self._clock.monotonic(), time.process_time()
            assert snapshot
            self.day, self._guessed_from = await in_daemon_thread(partial(_plan, snapshot))
            # Time in which the daemon stood still, as behind a busy disk, is no work to rest from.
            took_s = min(self._clock.monotonic() - began, time.process_time() - cpu_before_s)
            self._rested_at = began + min(took_s * _REST_RATIO_WITHOUT_NEWS, GRACE_S / 2)
            self._is_wanted.clear()  # the round that follows judges the new plan
            self._publish_deadlines(self.day, snapshot)
            self._wake()
            await asyncio.sleep(took_s * _REST_RATIO)

    def _publish_deadlines(self, day: DayPlan, snapshot: Snapshot) -> None:
        """Times shift with every plan, so only a deadline's fate is worth an event.

        A late job has a second one once it runs, since it may have started while its first plan was searched for.
        """
        leases = snapshot.ledger.leases
        running_late = (leases[key] for key, booking in day.running.items() if booking.will_miss_deadline)
        late = {(key, State.QUEUED) for key, booking in day.waiting.items() if booking.will_miss_deadline}
        late |= {(lease.job_id or "", State.RUNNING) for lease in running_late}
        changed, self._late_jobs = late ^ self._late_jobs, late
        for job_id in {job_id for job_id, _ in changed}:
            self._events.outlook.publish(job_id)


def _plan(snapshot: Snapshot) -> tuple[DayPlan, float]:
    """Return the plan, and the time from which it is a guess."""
    day, now = plan_day(snapshot), snapshot.now
    running = [snapshot.run_of(account) for account in snapshot.ledger.accounts if not account.is_lasting]
    ends_at = [now + run.expected_s() for run in running if run.longest_s() == inf]
    waiting = (day.waiting.get(each.key) for each in snapshot.line if each.length_s == inf)
    return day, min([*ends_at, *(each.end_at for each in waiting if each and each.end_at)], default=inf)
