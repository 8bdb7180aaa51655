"""What to tell the owner about a server, with the value or command that fixes it."""

import math
from collections.abc import Iterator, Mapping

from hostd.config.services import SHARE
from hostd.core.claims import HOST
from hostd.core.ledger import Pool
from hostd.core.units import format_duration, format_size
from hostd.machine import procfs
from hostd.replies import Notice
from hostd.servers.launchers.command import launch_digest
from hostd.servers.service import Service

_BYPASS_SHOWN_S = 3600.0
_CRASH_SHOWN_S = 24 * 3600.0
_SHARE_STEPS = 20  # suggest shares in steps of 0.05


def safe_share(pool: Pool, start_peak_fraction: float) -> float | None:
    """Return the largest share that leaves the floor and, if there is room for it, the start-up peak."""
    above_floor = 1 - pool.floor_bytes / pool.total_bytes
    steps = (math.floor(room * _SHARE_STEPS) for room in (above_floor - start_peak_fraction, above_floor))
    return next((step / _SHARE_STEPS for step in steps if step > 0), None)


def fix_for_runaway(service: Service, peak_bytes: int, pools: Mapping[str, Pool]) -> str:
    """Say what would let it start beside all that the box holds now."""
    pool, option = pools[HOST], service.adapter.share_option
    share_bytes = service.share_bytes(pool)
    if option and service.homes(pools)[0] is pool:
        room_bytes = max(peak_bytes, (pool.available_bytes or 0) + service.held[HOST]) - pool.floor_bytes
        most = room_bytes / pool.total_bytes - _advised_peak_fraction(service, pool)
        if share_bytes:
            most = min(most, share_bytes / pool.total_bytes - 1 / _SHARE_STEPS / 2)
        if (share := math.floor(most * _SHARE_STEPS) / _SHARE_STEPS) > 0:
            if service.config and service.config.mentions(SHARE):
                return f"set its memory to {format_size(round(share * pool.total_bytes))} or less"
            return f"start it with {option} {share:g} or less"
    return "give it a smaller model or context, or free more memory for it"


def _advised_peak_fraction(service: Service, pool: Pool) -> float:
    adapter = service.adapter
    least = adapter.start_peak_fraction if service.knows_its_peak(pool) else adapter.worst_peak_fraction
    return max(least, service.measured_peak_bytes(pool) / pool.total_bytes)


def is_outdated(service: Service) -> bool:
    """Whether the config has changed the command that it is running."""
    spawned_with, config = service.record.spawned_with, service.config
    is_running = service.measured and service.record.wrapper and procfs.is_alive(service.record.wrapper)
    return bool(config and spawned_with and is_running and spawned_with != launch_digest(config))


def advice_for(service: Service, pool: Pool, now: float) -> Iterator[Notice]:
    if service.health.state(now) == "stuck":
        timeout = format_duration(service.health.start_timeout_s)
        trouble = "has stopped answering" if service.health.observation else f"is not ready after {timeout}"
        where = f", and that it answers at {service.url}" if service.url else ""
        yield Notice(code="stuck", message=f"{service.name} {trouble}, and holds up no work; check its log{where}")
    if service.detail:
        yield Notice(code="service", message=f"{service.name}: {service.detail}")
    if (crash := service.crash) and now - crash.at < _CRASH_SHOWN_S:
        what = "crashed" if crash.count == 1 else f"has crashed {crash.count} times in a row"
        who = "the next request" if service.is_on_demand else "hostd"
        then = "it is up again" if service.health.observation else f"{who} will start it again"
        yield Notice(code="crashed", message=f"{service.name} {what}, and {then}: {crash.how}")
    if service.gateway and now - service.activity.bypassed_at < _BYPASS_SHOWN_S:
        yield Notice(
            code="gateway_bypassed",
            message=f"{service.name} has lately done work that did not come through its gateway, which hostd can "
            f"neither admit nor hold during a loan; point its clients at {service.gateway}",
        )
    if service.measured and service.gateway and service.exposed_host:
        yield Notice(
            code="listens_beyond_loopback",
            message=f"{service.name} listens on {service.exposed_host}, where callers bypass its gateway and need no "
            "token; start it on 127.0.0.1",
        )
    if is_outdated(service):
        yield Notice(
            code="old_command",
            message=f"{service.name} still runs its old command; 'hostd service restart {service.name}' runs the new",
        )
    yield from _advice_on_share(service, pool)


def _advice_on_share(service: Service, pool: Pool) -> Iterator[Notice]:
    if service.measured is None or not (option := service.adapter.share_option):
        return
    if service.launch.kv_cache_bytes and service.launch.share is None:
        yield Notice(
            code="default_share",
            message=f"{service.name} starts only if {service.adapter.default_share:.0%} of the memory is free, "
            f"whatever its KV cache takes; give it a smaller {option} too",
        )
    share = safe_share(pool, _advised_peak_fraction(service, pool))
    fix = f"start it with {option} {share:g} or less" if share else "lower memory.floor"
    left_bytes = max(0, pool.total_bytes - (service.share_bytes(pool) or 0))
    if service.lacks_share:
        yield Notice(
            code="no_share", message=f"{service.name} has no share set, so it takes nearly all the memory; {fix}"
        )
    elif service.share_bytes(pool) and left_bytes < pool.floor_bytes:
        yield Notice(
            code="share_too_large",
            message=f"{service.name}'s share leaves {format_size(left_bytes)}, "
            f"less than the floor of {format_size(pool.floor_bytes)}; {fix}",
        )
