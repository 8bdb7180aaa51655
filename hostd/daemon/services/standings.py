"""Services as the planner sees them."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from hostd.core.claims import Amounts
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger, total
from hostd.core.services import Phase
from hostd.daemon.services.residents import LATE_MEMORY_S, RETRY_AFTER_FAILURE_S, resident, spare_model, start_s_of
from hostd.daemon.services.table import ServiceTable
from hostd.daemon.services.use_history import UseHistory
from hostd.planner.clock import DAY_S, HOUR_S, MINUTE_S
from hostd.planner.forecast.demand import Demand, learn_demand
from hostd.planner.lenders import Lender, LenderState
from hostd.planner.residents import Resident
from hostd.planner.snapshot import ServiceStanding
from hostd.servers.service import Service
from hostd.servers.sizes import freed_by, would_fit_again

_AWAY = {Phase.LENT: LenderState.LENT, Phase.RECALLED: LenderState.WANTED, Phase.RETURNING: LenderState.WANTED}


class Standings:
    def __init__(self, table: ServiceTable, history: UseHistory, clock: Clock) -> None:
        self._table = table
        self._history = history
        self._clock = clock
        self._demand: dict[str, tuple[float, Demand]] = {}

    def services(self, ledger: Ledger, lenders: Iterable[Lender]) -> dict[str, ServiceStanding]:
        by_name, standings = {each.name: each for each in lenders}, {}
        for each in self._table.configured():
            as_resident = resident(each, by_name.get(each.name), self._history.recent.score(each.name), self._clock)
            standings[each.name] = _standing(each, as_resident, ledger, self._clock.monotonic())
        return standings

    def lenders(self, ledger: Ledger, *, is_any_waiting: bool) -> list[Lender]:
        """Return the services that have opted in, and are lent or could be lent and restored."""
        services, lenders = self._table.configured(), []
        on_demand = total(each.held for each in services if each.is_on_demand)
        for service in (each for each in services if each.config and each.config.loan_terms):
            if away := self._if_away(service, is_any_waiting):
                # It comes back by stopping services on demand, so jobs need not leave it what those hold.
                lenders.append(replace(away, frees=away.frees - on_demand))
                on_demand -= away.frees
            elif lendable := self._if_lendable(service, ledger):
                lenders.append(lendable)
        return lenders

    def pinned_until(self) -> dict[str, float]:
        return {each.name: each.record.pinned_until for each in self._table.configured() if each.record.pinned_until}

    def all_as_lenders(self) -> list[Lender]:
        """Return every service as if it had opted in."""
        services = self._table.configured()
        return [self._if_away(each) or self._lender(each, each.held, LenderState.IDLE) for each in services]

    def _if_away(self, service: Service, is_any_waiting: bool = False) -> Lender | None:
        rest = service.record.rest
        if rest is None or service.phase not in _AWAY or service.admitted is not None or service.is_on_demand:
            return None
        late_s = rest.since + LATE_MEMORY_S - self._clock.time() if is_any_waiting else 0
        return self._lender(service, service.owed, _AWAY[service.phase], late_s)

    def _if_lendable(self, service: Service, ledger: Ledger) -> Lender | None:
        assert service.config
        assert service.config.loan_terms
        by, measured, rest = service.config.loan_terms.by, service.measured, service.record.rest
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
        record, lend, now = service.record, service.config.loan_terms if service.config else None, self._clock.time()
        idle_since = service.activity.used_at
        if service.failed_at is not None:
            idle_since = max(idle_since, service.failed_at + RETRY_AFTER_FAILURE_S)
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
            demand = learn_demand(self._history.times.of(name), watched_since, now, time.localtime(now).tm_gmtoff)
            self._demand[name] = now, demand
        return self._demand[name][1]


def start_peaks(service: Service, ledger: Ledger) -> Amounts:
    return Counter({pool.name: service.start_peak_bytes(pool) for pool in service.homes(ledger.pools)})


def _standing(service: Service, as_resident: Resident | None, ledger: Ledger, now: float) -> ServiceStanding:
    state, was_used_by_others = service.state(now), service.activity.bypassed_at > service.kept_since
    return ServiceStanding(
        hindrance=f"is {state}" if state != "ready" or service.goal else None,
        held=service.held,
        start_peak=start_peaks(service, ledger),
        is_booting=service.health.state(now) == "starting",
        is_released=service.record.rest is not None,
        owed=service.owed,
        is_on_demand=service.is_on_demand,
        start_s=start_s_of(service),
        resident=as_resident,
        loaded=service.loaded,
        kept_models=frozenset() if was_used_by_others else service.kept_models,  # their work may have replaced those
        has_leftovers=service.record.has_leftovers and state == "ready",
        may_unload="sleep" in service.actions,
        is_unloading=service.phase is Phase.UNLOADING,
        model_count=len(service.observation.models or ()),
        spare_model=spare_model(service),
    )
