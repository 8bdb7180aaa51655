"""Services as the day's planner sees them, and carrying out its loans."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hostd.core.claims import HOST
from hostd.core.ledger import Ledger
from hostd.daemon.services.controller import Keeper
from hostd.planner.clock import DAY_S, HOUR_S, MINUTE_S
from hostd.planner.day_plan import DayPlan
from hostd.planner.forecast.demand import Demand, learn_demand
from hostd.planner.lenders import Lender, LenderState
from hostd.servers.record import Goal
from hostd.servers.sizes import freed_by, would_fit_again
from hostd.store.requests import RequestTimes

_RETRY_AFTER_FAILURE_S = MINUTE_S
_LATE_MEMORY_S = 30.0  # memory can show as free well after its release, and a loan is not given up before then


class Lenders:
    def __init__(self, keepers: Mapping[str, Keeper], requests: RequestTimes) -> None:
        self._keepers = keepers
        self._requests = requests
        self._demand: dict[str, tuple[float, Demand]] = {}

    def offered(self, ledger: Ledger, *, is_any_waiting: bool) -> list[Lender]:
        """Return the services that have opted in, and are lent or could be lent and restored."""
        opted_in = (keeper for keeper in self._keepers.values() if keeper.config.lend)
        found = (self._if_lent(each, is_any_waiting) or self._if_lendable(each, ledger) for each in opted_in)
        return list(filter(None, found))

    def all(self) -> list[Lender]:
        """Return every service as if it had opted in."""
        return [
            self._if_lent(keeper) or self._lender(keeper, keeper.service.held, LenderState.IDLE)
            for keeper in self._keepers.values()
        ]

    def carry_out(self, day: DayPlan, offered: Sequence[Lender]) -> None:
        for lender in offered:
            keeper = self._keepers[lender.name]
            if lender.name in day.lend and _may_go(lender):
                keeper.want(Goal.LENT)
            elif lender.name in day.restore and lender.state is LenderState.LENT:
                keeper.want(Goal.UP)

    def release_idle(self, ledger: Ledger, *, is_real: bool) -> list[str]:
        """For the guard: lend what is idle now, whatever its forecast says, and even while another service starts."""
        idle = [each.name for each in self.offered(ledger, is_any_waiting=False) if each.frees[HOST] and _may_go(each)]
        for name in idle if is_real else ():
            self._keepers[name].want(Goal.LENT, is_urgent=True)
        return idle

    def _if_lent(self, keeper: Keeper, is_any_waiting: bool = False) -> Lender | None:
        goal, rest = keeper.record.goal, keeper.record.rest
        if not (rest and rest.is_released and goal in (Goal.LENT, Goal.UP)) or keeper.service.admitted is not None:
            return None
        state = LenderState.LENT if goal is Goal.LENT else LenderState.WANTED
        late_s = rest.since + _LATE_MEMORY_S - time.time() if is_any_waiting else 0
        return self._lender(keeper, keeper.service.owed, state, late_s)

    def _if_lendable(self, keeper: Keeper, ledger: Ledger) -> Lender | None:
        assert keeper.config.lend
        service, by = keeper.service, keeper.config.lend.by
        is_up = keeper.record.goal in (None, Goal.LENT) and service.lifecycle.state(time.monotonic()) == "ready"
        if keeper.record.rest:  # on its way to being lent
            return (
                self._lender(keeper, keeper.record.rest.held, LenderState.BUSY)
                if keeper.record.goal is Goal.LENT
                else None
            )
        if not (is_up and service.measured and service.measured.usage.is_whole and not service.measured.lease_id):
            return None
        frees = freed_by(service, by)
        if service.has_jobs or not frees or not would_fit_again(service, by, ledger):
            return None
        is_busy = service.activity.in_flight and keeper.record.goal is None
        return self._lender(keeper, frees, LenderState.BUSY if is_busy else LenderState.IDLE)

    def _lender(self, keeper: Keeper, frees: Counter[str], state: LenderState, least_keep_s: float = 0) -> Lender:
        service, record, lend, now = keeper.service, keeper.record, keeper.config.lend, time.time()
        idle_since = service.activity.used_at
        if service.failed_at:
            idle_since = max(idle_since, service.failed_at + _RETRY_AFTER_FAILURE_S)
        start = record.last_start
        lender = Lender(
            name=service.name,
            frees=frees,
            state=state,
            idle_since=now - (time.monotonic() - idle_since),
            wake_s=(start.first_token_s or start.ready_s) if start else MINUTE_S,
            swapped_at=[at for at in record.swaps if at > now - DAY_S],
            demand=self._demand_of(keeper),
        )
        if lend is None:
            return lender
        keep_s = max(lend.linger, least_keep_s)
        return replace(lender, after_idle_s=lend.after_idle, keep_s=keep_s, swap_limit=lend.max_swaps, hours=lend.hours)

    def _demand_of(self, keeper: Keeper) -> Demand:
        name, now = keeper.service.name, time.time()
        if name not in self._demand or not 0 <= now - self._demand[name][0] < HOUR_S:
            demand = learn_demand(self._requests.of(name), keeper.record.watched_since, now, time.localtime().tm_gmtoff)
            self._demand[name] = now, demand
        return self._demand[name][1]


def _may_go(lender: Lender) -> bool:
    now, swap_at = time.time(), lender.next_swap_at(planned=0)
    is_idle = lender.state is LenderState.IDLE and now >= lender.idle_since + lender.after_idle_s
    return is_idle and swap_at is not None and swap_at <= now
