"""All that the planner is told. It knows no true duration, and nothing of the future."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hostd.core.claims import Claim, Rank
from hostd.core.ledger import Account, Ledger
from hostd.planner.clock import DAY_S
from hostd.planner.day_plan import DayPlan
from hostd.planner.forecast.durations import Forecast
from hostd.planner.lenders import Lender

STARVED_AFTER_S = DAY_S
_ABOVE_ALL_PRIORITIES = 11


@dataclass(frozen=True)
class Waiter:
    key: str
    label: str  # how other waiters' reasons name it
    claim: Claim
    rank: Rank
    may_wait: bool = True
    parent_id: str | None = None  # the lease from inside which the claim was made
    forecast: Forecast | None = None
    deadline_at: float | None = None
    after: tuple[str, ...] = ()  # the jobs that must end first, and have not
    restores: str | None = None  # the lent service that this claim wakes

    def is_starved(self, now: float) -> bool:
        return now - self.rank.queued_at >= STARVED_AFTER_S

    def rank_at(self, now: float) -> Rank:
        """A wake goes ahead of everything, and a job that has waited for a day goes ahead of the rest."""
        if self.restores:
            return Rank(_ABOVE_ALL_PRIORITIES + 1, self.rank.queued_at)
        return Rank(_ABOVE_ALL_PRIORITIES, self.rank.queued_at) if self.is_starved(now) else self.rank


@dataclass(frozen=True)
class Run:
    """What is known of the job that holds a lease."""

    forecast: Forecast | None = None
    deadline_at: float | None = None


@dataclass(frozen=True)
class Snapshot:
    ledger: Ledger
    waiters: Sequence[Waiter]
    now: float = 0
    runs: Mapping[str, Run] = field(default_factory=dict)  # by lease id
    lenders: Sequence[Lender] = ()
    utc_offset_s: float = 0
    day: DayPlan | None = None  # the latest, however old

    def run_of(self, account: Account) -> Run:
        return self.runs.get(account.leases[0].id, Run())

    def in_order_of(self, day: DayPlan | None) -> list[Waiter]:
        """Keep the plan's order, and put each claim that it does not know ahead of the first that it outranks."""
        now = self.now
        by_key = {waiter.key: waiter for waiter in self.waiters}
        planned = [by_key.pop(key) for key in (day.waiting if day else ()) if key in by_key]
        newer = sorted(by_key.values(), key=lambda waiter: waiter.rank_at(now))[::-1]
        order = []
        for waiter in planned:
            while newer and newer[-1].rank_at(now) < waiter.rank_at(now):
                order.append(newer.pop())
            order.append(waiter)
        return order + newer[::-1]
