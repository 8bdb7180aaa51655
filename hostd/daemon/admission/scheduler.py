"""The one task that grants claims: read the box, take a snapshot, plan, and carry the plan out.

Nothing is awaited between the snapshot and the last grant, so no memory is granted twice. Claims that arrive together
share one reading. Each part takes its turn alone, so an error in one costs the others nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from hostd.core.clock import Clock
from hostd.core.swaps import Interruption
from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.admission.evictions import Evictions
from hostd.daemon.admission.queue import Queue
from hostd.daemon.admission.spoilers import find_spoiler
from hostd.daemon.faults import Faults
from hostd.daemon.monitor.monitor import Monitor
from hostd.daemon.services.registry import ServiceRegistry
from hostd.planner.admit.plan import Plan, plan
from hostd.planner.snapshot import Snapshot

# Nothing announces that a program outside hostd has allocated or freed, so the box is also read on a timer.
_IDLE_READING_GAP_S = 2.0
_FOLLOWED_READING_GAP_S = 1.0
_BUSY_READING_GAP_S = 0.5
_DEAD_AFTER_S = 30.0


@dataclass
class Scheduler:
    _monitor: Monitor
    _review: Callable[[], None]  # lets the tables take in a new reading
    _snapshot: Callable[[], Snapshot]
    _queue: Queue
    _services: ServiceRegistry
    _interrupt: Callable[[Mapping[str, Interruption]], None]
    _evictions: Evictions
    _day_planner: DayPlanner
    _is_followed: Callable[[], bool]
    _faults: Faults
    _clock: Clock

    def __post_init__(self) -> None:
        self._last_round_at = self._clock.monotonic()

    def is_alive(self) -> bool:
        return self._clock.monotonic() - self._last_round_at < _DEAD_AFTER_S

    async def run(self) -> None:
        while True:
            is_busy = True
            with self._queue.round(), self._faults.contain("deciding the queue"):
                await self._monitor.read()
                is_busy = self._decide()
                self._last_round_at = self._clock.monotonic()
            idle_gap_s = _FOLLOWED_READING_GAP_S if self._is_followed() else _IDLE_READING_GAP_S
            await self._queue.until_woken(_BUSY_READING_GAP_S if is_busy else idle_gap_s)

    def _decide(self) -> bool:
        """Return whether any work is running or waiting."""
        with self._faults.contain("taking in a reading"):
            self._review()
        snapshot = self._snapshot()
        decided = self._plan(snapshot)
        if decided is None:
            return True
        self._queue.carry_out(decided)
        self._interrupt(decided.interrupt)
        with self._faults.contain("passing decisions to the services"):
            self._services.carry_out(decided)
        with self._faults.contain("evicting model files"):
            self._evictions.carry_out(decided.evict)
        # If planned work has left the queue, another round follows at once, and its snapshot is the one to plan from.
        if self._queue.line(snapshot.day, snapshot.now).digest == snapshot.line.digest:
            with self._faults.contain("reviewing the day's plan"):
                self._day_planner.review(snapshot)
        is_any_starting = any(each.is_starting for each in snapshot.ledger.services)
        return bool(snapshot.ledger.leases or decided.decisions or is_any_starting)

    def _plan(self, snapshot: Snapshot) -> Plan | None:
        """If the planner fails, do without the day's plan, or else set aside the waiter that it fails on."""
        with self._faults.contain("planning"):
            return plan(snapshot)
        snapshot = replace(snapshot, day=None, waiters=list(snapshot.waiters))
        try:
            return plan(snapshot)
        except Exception as error:
            if (spoiler := find_spoiler(snapshot, plan)) is None:
                raise
            self._queue.set_aside(spoiler.key, error)
            return None
