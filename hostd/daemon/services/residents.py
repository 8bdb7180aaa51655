"""Services as the planner's swaps see them: what each could give up, and how it has been used."""

from collections import Counter
from dataclasses import replace

from hostd.core.clock import Clock
from hostd.core.services import GOING, Phase
from hostd.core.swaps import Release
from hostd.planner.clock import MINUTE_S
from hostd.planner.lenders import Lender, LenderState
from hostd.planner.residents import Resident
from hostd.servers.service import Service

LATE_MEMORY_S = 30.0  # memory can show as free this long after its release
RETRY_AFTER_FAILURE_S = MINUTE_S

_IDLE_BEFORE_BRIEF_JOB_S = 30.0


def start_s_of(service: Service) -> float | None:
    """Return how long its callers waited for its latest start and load."""
    records = filter(None, (service.record.last_start, service.last_load))
    return sum(each.first_token_s or each.ready_s for each in records) or None


def resident(service: Service, lender: Lender | None, recent_use: float, clock: Clock) -> Resident | None:
    """Return None if it has nothing to give up, or may not."""
    config, rest = service.config, service.record.rest
    assert config
    ready_at = (each.at + each.ready_s for each in (service.record.last_start, service.last_load) if each)
    usual = Resident(
        service.name,
        Release.STOP if config.on_demand else Release.LEND,
        frees=service.held | (service.admitted or Counter()),
        start_s=start_s_of(service) or MINUTE_S,
        recent_use=recent_use,
        up_since=max(ready_at, default=0),
        max_wait_s=config.max_wait,
        leaves_for=service.departure.waiter_key if service.departure else None,
    )
    if service.phase in GOING:
        return replace(usual, frees=(rest and rest.held) or service.held, is_going=True)
    if config.on_demand:
        return _on_demand(service, usual, clock)
    if config.lend and service.phase is Phase.STARTING:
        return replace(usual, idle_since=None, after_idle_s=config.lend.after_idle)
    if lender is None or lender.is_away:
        return None
    idle_since = lender.idle_since if lender.state is LenderState.IDLE else None
    return replace(usual, frees=lender.frees, idle_since=idle_since, after_idle_s=lender.after_idle_s)


def _on_demand(service: Service, usual: Resident, clock: Clock) -> Resident | None:
    assert service.config
    lend, now = service.config.lend, clock.monotonic()
    has_failed = service.failed_at is not None and now < service.failed_at + RETRY_AFTER_FAILURE_S
    if has_failed or not usual.frees or (service.measured and service.measured.lease_id):
        return None
    is_in_use = service.activity.in_flight or service.admitted is not None or service.reason
    return replace(
        usual,
        idle_since=None if is_in_use else clock.time() - (now - service.activity.used_at),
        after_idle_s=lend.after_idle if lend and "after_idle" in lend.model_fields_set else _IDLE_BEFORE_BRIEF_JOB_S,
        unload_after_s=service.config.unload_after,
    )


def spare_model(service: Service) -> Resident | None:
    """Return the model that it would drop first. Its others would follow one by one, so this stands for them all."""
    name, load = service.least_used_model, service.last_load
    if name is None:
        return None
    activity, departure = service.activity_of(name), service.departure
    return Resident(
        service.name,
        Release.DROP_MODEL,
        service.loaded,
        start_s=load.ready_s if load else 0,
        up_since=load.at + load.ready_s if load else 0,
        idle_since=None if activity.in_flight else activity.last_use or 0,
        leaves_for=departure.waiter_key if departure and departure.release is Release.DROP_MODEL else None,
    )
