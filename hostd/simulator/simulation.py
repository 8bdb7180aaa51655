"""A scenario, run as the daemon would run it: `plan_day` at each event, then `plan` for the last word.

The planner is shown only a snapshot. That holds a job from its arrival and a request once it has happened, and never
a true duration, nor how often a job saves its work.
"""

from collections import deque
from dataclasses import replace
from math import inf

from hostd.core.claims import HOST, Claim, Grant, Rank
from hostd.core.leases import Lease
from hostd.core.ledger import BoxKind, Ledger, Pool, ServiceHolding
from hostd.core.units import GIB
from hostd.planner.admit.plan import plan
from hostd.planner.day.plan import plan_day
from hostd.planner.day_plan import DayPlan
from hostd.planner.forecast.durations import Forecast
from hostd.planner.lenders import LenderState
from hostd.planner.runs import Preemptible, Run
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter
from hostd.simulator.scenario import Job, Scenario, Schedule
from hostd.simulator.server import Server

_GRACE_S = 30


def simulate(scenario: Scenario) -> Schedule:
    return _Simulation(scenario).run()


class _Simulation:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._jobs = {job.id: job for job in scenario.jobs}
        self._servers = {service.name: Server(service, scenario.horizon_s) for service in scenario.services}
        self._coming = deque(sorted(scenario.jobs, key=lambda job: job.arrival_s))
        self._waiting: dict[str, Waiter] = {}
        self._leases: dict[str, Lease] = {}
        self._runs: dict[str, Run] = {}
        self._ends_at: dict[str, float] = {}
        self._schedule = Schedule()
        self._day: DayPlan | None = None
        self._now = 0.0

    def run(self) -> Schedule:
        while self._now < self._scenario.horizon_s:
            self._take_in_events()
            replan_at = self._act()
            self._now = min(
                replan_at,
                self._coming[0].arrival_s if self._coming else inf,
                *(self._ends_at[job_id] for job_id in self._leases),
                *(server.next_event_at(self._now) for server in self._servers.values()),
            )
        for server in self._servers.values():
            server.wake(max([self._scenario.horizon_s, *self._ends_at.values()]))
        return replace(self._schedule, sleeps={name: server.sleeps for name, server in self._servers.items()})

    def _take_in_events(self) -> None:
        for job_id in [job_id for job_id in self._leases if self._ends_at[job_id] <= self._now]:
            del self._leases[job_id], self._runs[job_id]
            if job_id not in self._schedule.starts:
                del self._ends_at[job_id]
                self._waiting[job_id] = self._waiter(self._jobs[job_id])
        while self._coming and self._coming[0].arrival_s <= self._now:
            job = self._coming.popleft()
            self._waiting[job.id] = self._waiter(job)

    def _act(self) -> float:
        """Carry out the present of a new plan, and return when the next is due."""
        snapshot = self._snapshot()
        self._day = day = plan_day(snapshot)
        decided = plan(replace(snapshot, day=day))
        granted = {key: each for key, each in decided.decisions.items() if isinstance(each, Grant)}
        if woken := [each.growth.service for each in snapshot.waiters if each.growth and each.key in granted]:
            self._servers[woken[0]].wake(self._now)
        elif decided.restore:
            self._servers[decided.restore[0]].recall()
        elif decided.lend:
            self._servers[decided.lend[0]].sleep(self._now)
        if woken or decided.restore or decided.lend:
            return self._now
        for job_id in decided.interrupt:
            self._interrupt(job_id)
        for job_id, grant in granted.items():
            self._start(self._waiting.pop(job_id), grant)
        return day.replan_at

    def _start(self, waiter: Waiter, grant: Grant) -> None:
        job_id = waiter.key
        self._leases[job_id] = Lease(job_id, job_id, grant, waiter.rank, self._now, boot_id="", job_id=job_id)
        self._runs[job_id] = waiter.run
        self._schedule.starts[job_id] = self._now
        self._ends_at[job_id] = self._now + self._schedule.left_s(self._jobs[job_id])

    def _interrupt(self, job_id: str) -> None:
        """A job that ends within its grace is done."""
        self._runs[job_id] = replace(self._runs[job_id], stopping_since=self._now)
        if (stops_at := self._now + _GRACE_S) < self._ends_at[job_id]:
            self._ends_at[job_id] = stops_at
            self._schedule.interrupted.setdefault(job_id, []).append((self._schedule.starts.pop(job_id), stops_at))

    def _waiter(self, job: Job) -> Waiter:
        runs_s = [end - start for start, end in self._schedule.interrupted.get(job.id, [])]
        return Waiter(
            key=job.id,
            label=job.id,
            claim=Claim(round(job.memory_gib * GIB), slots=job.slots),
            rank=Rank(job.priority, job.arrival_s),
            is_job=True,
            forecast=None if job.estimate_s is None else Forecast(job.estimate_s),
            deadline_at=self._scenario.due_s(job),
            after=tuple(job.after),
            preemptible=Preemptible(_GRACE_S, len(runs_s), sum(runs_s)) if job.checkpoint_s else None,
        )

    def _snapshot(self) -> Snapshot:
        services = tuple(ServiceHolding(name, server.used) for name, server in self._servers.items())
        total_bytes = round(self._scenario.memory_gib * GIB)
        pool = Pool(HOST, total_bytes, total_bytes - sum(service.used[HOST] for service in services))
        ledger = Ledger(BoxKind.UNIFIED, {HOST: pool}, self._scenario.slots, dict(self._leases), services=services)
        waiters = [
            replace(waiter, after=tuple(each for each in waiter.after if self._ends_at.get(each, inf) > self._now))
            for waiter in self._waiting.values()
        ]
        lenders = [server.lender(self._now) for server in self._servers.values()]
        waiters += [self._servers[each.name].start(self._now) for each in lenders if each.state is LenderState.WANTED]
        standings = {name: server.standing for name, server in self._servers.items()}
        return Snapshot(ledger, waiters, self._now, dict(self._runs), lenders, day=self._day, services=standings)
