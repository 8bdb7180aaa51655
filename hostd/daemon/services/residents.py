"""Services as the planner's swaps see them: what each could give up, and how it has been used."""

from collections import Counter
from dataclasses import replace

from hostd.core.clock import Clock
from hostd.core.services import Phase
from hostd.core.swaps import Release
from hostd.planner.clock import MINUTE_S
from hostd.planner.lenders import Lender, LenderState
from hostd.planner.residents import Resident
from hostd.servers.service import Service

LATE_MEMORY_S = 30.0  # memory can show as free this long after its release
RETRY_AFTER_FAILURE_S = MINUTE_S

_IDLE_BEFORE_BRIEF_JOB_S = 30.0
_GOING = (Phase.LEAVING, Phase.LENDING, Phase.FALLING_ASLEEP, Phase.STOPPING)


def start_s_of(service: Service) -> float | None:
    """Return how long its callers waited for its latest start and load."""
    records = filter(None, (service.record.last_start, service.last_load))
    return sum(each.first_token_s or each.ready_s for each in records) or None


def resident(service: Service, lender: Lender | None, recent_use: float, clock: Clock) -> Resident | None:
    config, rest = service.config, service.record.rest
    assert config
    leaves_for = service.departure.waiter_key if service.departure else None
    if service.phase in _GOING:
        frees = (rest and rest.held) or service.held
        return Resident(
            service.name,
            Release.STOP if config.on_demand else Release.LEND,
            frees,
            leaves_for=leaves_for,
            is_going=True,
        )
    ends = (each.at + each.ready_s for each in (service.record.last_start, service.last_load) if each)
    common = Resident(
        service.name,
        Release.LEND,
        service.held,
        start_s_of(service) or MINUTE_S,
        recent_use,
        max(ends, default=0),
        leaves_for=leaves_for,
    )
    if not config.on_demand:
        if lender is None or lender.is_away:
            return None
        idle_since = lender.idle_since if lender.state is LenderState.IDLE else None
        return replace(common, frees=lender.frees, idle_since=idle_since, after_idle_s=lender.after_idle_s)
    has_failed = service.failed_at is not None and clock.monotonic() < service.failed_at + RETRY_AFTER_FAILURE_S
    frees = service.held | (service.admitted or Counter())
    if has_failed or not frees or (service.measured and service.measured.lease_id):
        return None
    is_in_use = service.activity.in_flight or service.admitted is not None or service.reason
    is_tuned = config.lend and "after_idle" in config.lend.model_fields_set
    return replace(
        common,
        release=Release.STOP,
        frees=frees,
        idle_since=None if is_in_use else clock.time() - (clock.monotonic() - service.activity.used_at),
        after_idle_s=config.lend.after_idle if config.lend and is_tuned else _IDLE_BEFORE_BRIEF_JOB_S,
        max_wait_s=config.max_wait,
        unload_after_s=config.unload_after,
    )


def spare_model(service: Service) -> Resident | None:
    """Its other models would follow one by one, so it stands for them all."""
    name, load = service.least_used_model, service.last_load
    if name is None:
        return None
    activity = service.activity_of(name)
    return Resident(
        service.name,
        Release.DROP_MODEL,
        service.loaded,
        start_s=load.ready_s if load else 0,
        up_since=load.at + load.ready_s if load else 0,
        idle_since=None if activity.in_flight else activity.last_use or 0,
        leaves_for=service.departure.waiter_key
        if service.departure and service.phase is Phase.DROPPING_MODEL
        else None,
    )
