"""A box on paper with a clock, which drives the planner as the daemon does: the old plan first, then a new one."""

from collections import Counter
from dataclasses import replace
from math import inf

from hostd.core.claims import Grant, Rank
from hostd.core.leases import Lease
from hostd.core.units import GIB
from hostd.planner.day.plan import plan_day
from hostd.planner.forecast.demand import learn_demand
from hostd.planner.forecast.durations import Forecast
from hostd.planner.lenders import Lender, LenderState
from hostd.planner.replanning import needs_new_plan
from hostd.planner.snapshot import Snapshot
from tests.support.world import World, decisions, host

MINUTE, HOUR, DAY = 60, 3600, 86400
MIDNIGHT = 20_000 * DAY


def requests_between(*hours, days=range(-14, 0)):
    """A request every five minutes in each (from, until) of each day before MIDNIGHT."""
    times = [at for start, end in hours for at in range(round(start * HOUR), round(end * HOUR), 5 * MINUTE)]
    return [MIDNIGHT + day * DAY + at for day in days for at in times]


def habit(*hours):
    return learn_demand(requests_between(*hours), MIDNIGHT - 14 * DAY, MIDNIGHT)


class TimedWorld(World):
    """Times are minutes since MIDNIGHT. `starts`, `ends` and `loans` record what happened."""

    def __init__(self, at=0, **box):
        super().__init__(**box)
        self.now, self.day = MIDNIGHT + at * MINUTE, None
        self.lenders, self.runs, self.starts, self.ends, self.loans = {}, {}, {}, {}, []
        self.standings, self._takes_s, self._ends_at = {}, {}, {}

    @property
    def minute(self):
        return (self.now - MIDNIGHT) / MINUTE

    def submit(self, name, memory, estimate=None, *, takes=None, due=None, after=(), timeout=None, terms=None, **claim):
        self.queue(name, memory, **claim)
        self._takes_s[name] = (takes or estimate or inf) * MINUTE
        self.waiters[name] = replace(
            self.waiters[name],
            rank=Rank(self.waiters[name].rank.priority, self.now),
            forecast=estimate and Forecast(estimate * MINUTE),
            deadline_at=due and MIDNIGHT + due * MINUTE,
            after=tuple(after),
            timeout_s=timeout and timeout * MINUTE,
            preemptible=terms,
        )

    def lendable(self, name, gib, **terms):
        self.serve(name, used=gib)
        self.lenders[name] = Lender(name, host(gib), **terms)

    def request(self, name):
        lender = self.lenders[name]
        state = LenderState.WANTED if lender.is_away else lender.state
        self.lenders[name] = replace(lender, state=state, idle_since=self.now)

    def cancel(self, name):
        if self.waiters.pop(name, None) is None and name in self.leases:
            self._ends_at[name] = self.now

    def expected(self, name):
        start_at = self.day.waiting[name].start_at
        return start_at and round((start_at - MIDNIGHT) / MINUTE)

    def snapshot(self):
        unfinished = self.waiters.keys() | self.leases.keys()
        waiters = [replace(each, after=tuple(sorted(unfinished & {*each.after}))) for each in self.waiters.values()]
        return Snapshot(
            self.ledger,
            waiters,
            self.now,
            self.runs,
            list(self.lenders.values()),
            day=self.day,
            services=self.standings,
        )

    def run(self, until=None, check=lambda: None):
        """Go on until that minute, or for a week or until all the work is done."""
        until_at = self.now + 7 * DAY if until is None else MIDNIGHT + until * MINUTE
        while True:
            self.settle()
            check()
            if self.now >= until_at or (until is None and not self.waiters and not self.leases):
                return
            self.now = min(until_at, self.day.replan_at, *(self._ends_at[name] for name in self.leases))

    def settle(self):
        for name in [name for name in self.leases if self._ends_at[name] <= self.now]:
            self.end(name)
            self.ends[name] = self.minute
        self.tick()
        while needs_new_plan(self.snapshot()):
            self.day = plan_day(self.snapshot())
            self._swap()
            self.tick()

    def tick(self):
        started = []
        for name, decision in decisions(self.snapshot()).items():
            waiter = self.waiters[name]
            if isinstance(decision, Grant):
                self.leases[name] = Lease(name, name, decision, waiter.rank, self.now, "", job_id=name)
                self.runs[name] = waiter.run
                self.starts[name], self._ends_at[name] = self.minute, self.now + self._takes_s.get(name, inf)
                started.append(name)
            else:
                self.reasons[name] = decision
            if isinstance(decision, Grant) or not waiter.may_wait:
                del self.waiters[name]
        return started

    def _swap(self):
        for name in self.day.lend:
            lender = self.lenders[name]
            self.lenders[name] = replace(lender, state=LenderState.LENT, swapped_at=(*lender.swapped_at, self.now))
            self.services[name] = replace(self.services[name], used=Counter())
            self.loans.append([name, self.minute, None])
        for name in self.day.restore:
            lender = self.lenders[name]
            if lender.frees.total() <= self.grantable * GIB:
                self.lenders[name] = replace(lender, state=LenderState.IDLE, idle_since=self.now)
                self.services[name] = replace(self.services[name], used=lender.frees)
                next(loan for loan in reversed(self.loans) if loan[0] == name)[2] = self.minute
