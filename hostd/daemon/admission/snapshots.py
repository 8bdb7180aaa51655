"""Gathering all that the planner is told."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hostd.core.clock import Clock
from hostd.core.ledger import Ledger
from hostd.core.reasons import MemoryFalling
from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.admission.evictions import Evictions
from hostd.daemon.admission.pause import Pause
from hostd.daemon.admission.queue import Queue
from hostd.daemon.faults import Faults
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.jobs.waiters import run_of
from hostd.daemon.monitor.monitor import Monitor
from hostd.daemon.services.standings import Standings
from hostd.planner.forecast.durations import Forecast
from hostd.planner.lenders import Lender
from hostd.planner.runs import Run
from hostd.planner.snapshot import ServiceStanding, Snapshot


@dataclass(frozen=True)
class Snapshots:
    monitor: Monitor
    queue: Queue
    jobs: JobTable
    standings: Standings
    day_planner: DayPlanner
    pause: Pause
    evictions: Evictions
    alarm: Callable[[], MemoryFalling | None]
    clock: Clock
    faults: Faults

    def take(self) -> Snapshot:
        ledger, now, day = self.monitor.ledger(), self.clock.time(), self.day_planner.day
        runs = {job.lease_id or "": run_of(job) for job in self.jobs.running}
        for lease in ledger.leases.values():
            if lease.expires_at and not (lease.process or lease.container):  # as a hold is
                runs[lease.id] = Run(Forecast(lease.expires_at - lease.granted_at, spread=0))
        lenders, services = self._standings(ledger)
        return Snapshot(
            ledger=ledger,
            waiters=self.queue.line(day, now),
            now=now,
            runs=runs,
            lenders=lenders,
            utc_offset_s=time.localtime(now).tm_gmtoff,
            day=day,
            services=services,
            is_paused=self.pause.is_on,
            alarm=self.alarm(),
            store_trouble=self.jobs.trouble,
            suspended_pids=self.monitor.reading.suspended_pids,
            can_evict=self.evictions.is_possible,
            evictions=self.evictions.are_over,
            pinned_until=self.standings.pinned_until(),
        )

    def _standings(self, ledger: Ledger) -> tuple[Sequence[Lender], Mapping[str, ServiceStanding]]:
        """Without them no service gives way, and work that fits as things are still starts."""
        with self.faults.contain("working out which services could give way"):
            lenders = self.standings.lenders(ledger, is_any_waiting=bool(self.queue))
            return lenders, self.standings.services(ledger, lenders)
        return (), {}
