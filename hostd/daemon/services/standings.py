"""Services as the planner sees them."""

import time
from collections import Counter
from dataclasses import replace

from hostd.core.claims import Amounts
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger
from hostd.core.services import Phase
from hostd.daemon.services.table import ServiceTable
from hostd.planner.clock import DAY_S, HOUR_S, MINUTE_S
from hostd.planner.forecast.demand import Demand, learn_demand
from hostd.planner.lenders import Lender, LenderState
from hostd.planner.snapshot import ServiceStanding
from hostd.servers.service import Service
from hostd.servers.sizes import freed_by, would_fit_again
from hostd.store.requests import RequestTimes

_RETRY_AFTER_FAILURE_S = MINUTE_S
_LATE_MEMORY_S = 30.0  # memory can show as free well after its release, and a loan is not given up before then
_AWAY = {Phase.LENT: LenderState.LENT, Phase.RECALLED: LenderState.WANTED, Phase.RETURNING: LenderState.WANTED}


class Standings:
    def __init__(self, table: ServiceTable, requests: RequestTimes, clock: Clock) -> None:
        self._table = table
        self._requests = requests
        self._clock = clock
        self._demand: dict[str, tuple[float, Demand]] = {}

    def services(self, ledger: Ledger) -> dict[str, ServiceStanding]:
        return {each.name: _standing(each, ledger, self._clock.monotonic()) for each in self._table.configured()}

    def lenders(self, ledger: Ledger, *, is_any_waiting: bool) -> list[Lender]:
        """Return the services that have opted in, and are lent or could be lent and restored."""
        opted_in = (each for each in self._table.configured() if each.config and each.config.lend)
        found = (self._if_away(each, is_any_waiting) or self._if_lendable(each, ledger) for each in opted_in)
        return list(filter(None, found))

    def all_as_lenders(self) -> list[Lender]:
        """Return every service as if it had opted in."""
        services = self._table.configured()
        return [self._if_away(each) or self._lender(each, each.held, LenderState.IDLE) for each in services]

    def _if_away(self, service: Service, is_any_waiting: bool = False) -> Lender | None:
        rest = service.record.rest
        if rest is None or service.phase not in _AWAY or service.admitted is not None:
            return None
        late_s = rest.since + _LATE_MEMORY_S - self._clock.time() if is_any_waiting else 0
        return self._lender(service, service.owed, _AWAY[service.phase], late_s)

    def _if_lendable(self, service: Service, ledger: Ledger) -> Lender | None:
        assert service.config
        assert service.config.lend
        by, measured, rest = service.config.lend.by, service.measured, service.record.rest
        if service.phase is Phase.LENDING and rest:
            return self._lender(service, rest.held, LenderState.BUSY)
        is_up = service.phase in (Phase.WATCHED, Phase.UNLOADING, Phase.CHECKING_LOAN)
        is_ready = is_up and service.health.state(self._clock.monotonic()) == "ready"
        if not (is_ready and measured and measured.usage.is_whole and not measured.lease_id):
            return None
        if not (frees := freed_by(service, by)) or not would_fit_again(service, by, ledger):
            return None
        is_busy = service.activity.in_flight and service.phase is not Phase.CHECKING_LOAN  # whose requests are hostd's
        return self._lender(service, frees, LenderState.BUSY if is_busy else LenderState.IDLE)

    def _lender(self, service: Service, frees: Amounts, state: LenderState, least_keep_s: float = 0) -> Lender:
        record, lend, now = service.record, service.config.lend if service.config else None, self._clock.time()
        idle_since = service.activity.used_at
        if service.failed_at is not None:
            idle_since = max(idle_since, service.failed_at + _RETRY_AFTER_FAILURE_S)
        start = record.last_start
        lender = Lender(
            name=service.name,
            frees=frees,
            state=state,
            idle_since=now - (self._clock.monotonic() - idle_since),
            wake_s=(start.first_token_s or start.ready_s) if start else MINUTE_S,
            swapped_at=[at for at in record.swaps if at > now - DAY_S],
            demand=self._demand_of(service, now),
            failure=service.loan_failure,
        )
        if lend is None:
            return lender
        keep_s = max(lend.linger, least_keep_s)
        return replace(lender, after_idle_s=lend.after_idle, keep_s=keep_s, swap_limit=lend.max_swaps, hours=lend.hours)

    def _demand_of(self, service: Service, now: float) -> Demand:
        name, watched_since = service.name, service.record.watched_since
        if name not in self._demand or not 0 <= now - self._demand[name][0] < HOUR_S:
            demand = learn_demand(self._requests.of(name), watched_since, now, time.localtime(now).tm_gmtoff)
            self._demand[name] = now, demand
        return self._demand[name][1]


def _standing(service: Service, ledger: Ledger, now: float) -> ServiceStanding:
    state, was_used_by_others = service.state(now), service.activity.bypassed_at > service.kept_since
    return ServiceStanding(
        hindrance=f"is {state}" if state != "ready" or service.goal else None,
        held=service.held,
        start_peak=Counter({pool.name: service.start_peak_bytes(pool) for pool in service.homes(ledger.pools)}),
        is_booting=service.health.state(now) == "starting",
        is_released=service.record.rest is not None,
        owed=service.owed,
        loaded=service.loaded,
        kept_models=frozenset() if was_used_by_others else service.kept_models,  # their work may have replaced those
        has_leftovers=service.record.has_leftovers and state == "ready",
        may_unload="sleep" in service.actions,
        is_unloading=service.phase is Phase.UNLOADING,
    )
