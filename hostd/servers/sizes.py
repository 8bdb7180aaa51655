"""How much room a service's start or wake must find, and how much its release would make."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from hostd.core.claims import HOST, Amounts
from hostd.core.ledger import Ledger, Pool
from hostd.core.units import GIB, MIB
from hostd.planner.admit.starts import least_claim_bytes
from hostd.servers.protocol import Launch, Memory
from hostd.servers.record import Method, Record, Rest
from hostd.servers.service import Service

# Until one has been measured with no model loaded.
_EMPTY_SERVER_BYTES = {Memory.ON_REQUEST: 256 * MIB, Memory.CACHE: GIB}
_MOST_EMPTY_BYTES = 2 * GIB
_FREEING_S = 2.0


def learned(service: Service, now: float) -> Record:
    """Return its record, with what a reading teaches. It must be neither being released nor being restored."""
    record, measured = service.record, service.measured
    if not (measured and measured.usage.is_whole and service.health.observation):
        return record
    if record.sized != measured.sighting.top.id:
        record = with_model(record, measured.sighting.launch.model or record.model)
        record = replace(
            record, sized=measured.sighting.top.id, most_held=Counter(), empty_held=Counter(), kept_asleep=Counter()
        )
    if service.observation.models == () or service.adapter.memory is Memory.CACHE:
        # A cache does not say what it has loaded, and may have been full when it was first seen.
        at_most = record.empty_held or Counter(dict.fromkeys(service.held, _MOST_EMPTY_BYTES))
        record = replace(record, empty_held=service.held & at_most)
    record = _with_kept_asleep(record, service.held, now)
    return replace(with_limits(record, service.launch), share=service.share, most_held=record.most_held | service.held)


def _with_kept_asleep(record: Record, held: Amounts, now: float) -> Record:
    """The least that it has held counts, since a reading shows that somebody has woken it before a poll does."""
    rest = record.rest
    if not (rest and rest.by == "sleep" and rest.released_at is not None):
        return record
    if rest.least_held is None:  # the first reading may have begun before the release ended
        return replace(record, rest=replace(rest, least_held=held))
    least = held & rest.least_held
    kept = least if now - rest.released_at > _FREEING_S else record.kept_asleep
    return replace(record, rest=replace(rest, least_held=least), kept_asleep=kept)


def learned_while_starting(service: Service) -> Record:
    if service.record.rest and service.record.rest.models:
        return service.record  # it is loading those again, which is no part of its start
    return replace(service.record, most_while_starting=service.record.most_while_starting | service.held)


def with_runaway(service: Service, peak_bytes: int, pools: Mapping[str, Pool]) -> Record:
    """It was killed as it grew, so `peak_bytes` is only the least that it takes of the host's memory."""
    record, is_on_host = service.record, service.homes(pools)[0].card is None
    if service.launch.model:  # or the first sight of its model would wipe this out
        record = with_model(record, service.launch.model)
    size_bytes = (service.share_bytes(pools[HOST]) if is_on_host else 0) or record.most_held[HOST]
    if size_bytes:
        record = replace(record, overshoot_bytes=max(record.overshoot_bytes, peak_bytes - size_bytes))
    if "start" not in service.actions:
        return record  # hostd cannot tell when its launch changes, so it would keep the peak for ever
    return replace(record, most_while_starting=record.most_while_starting | Counter({HOST: peak_bytes}))


def with_model(record: Record, model: str | None) -> Record:
    """What was learned of one model says nothing of another."""
    if model == record.model:
        return record
    return replace(_unsized(record), model=model, was_model_found=False, overshoot_bytes=0)


def with_launch(record: Record, digest: str) -> Record:
    """Nor does what was learned under other flags."""
    return replace(record if record.sized_for in (None, digest) else _unsized(record), sized_for=digest)


def with_limits(record: Record, launch: Launch) -> Record:
    return replace(record, share=launch.share, limit_bytes=launch.limit_bytes, kv_cache_bytes=launch.kv_cache_bytes)


def _unsized(record: Record) -> Record:
    return replace(record, most_held=Counter(), most_while_starting=Counter())


def awake_size(service: Service, rest: Rest | None, pools: Mapping[str, Pool]) -> Amounts | None:
    """Return all that it will hold once it is back from `rest`, or newly started. None if that is unknown."""
    record, memory, config = service.record, service.adapter.memory, service.config
    if config and config.own_command and config.memory is None:
        memory = service.adapter.memory_of(config.own_command)
    shares = +Counter({pool.name: service.share_bytes(pool) or 0 for pool in service.homes(pools)})
    if memory is Memory.CACHE or (memory is Memory.ON_REQUEST and not (rest and rest.models)):
        is_running = rest.by == "sleep" if rest else service.health.observation
        return Counter() if is_running else record.empty_held or Counter({HOST: _EMPTY_SERVER_BYTES[memory]})
    if rest and rest.held and (rest.by == "sleep" or memory is Memory.ON_REQUEST):
        return rest.held
    if memory is Memory.SHARE and shares:
        return shares | record.most_held | (rest.held if rest else Counter())
    return (rest.held if rest and rest.held else record.most_held) | shares or None


def free_to_start(service: Service, pools: Mapping[str, Pool]) -> Amounts:
    """Return what it insists on finding free. With a KV cache of a given size, that is no longer what it takes."""
    share = (service.record.share or service.adapter.default_share) if service.record.kv_cache_bytes else 0
    return +Counter({pool.name: round(share * pool.total_bytes) for pool in service.homes(pools)})


def freed_by(service: Service, by: Method) -> Amounts:
    if by == "stop":
        return service.held
    return service.held - (service.record.kept_asleep or service.record.empty_held)


def would_fit_again(service: Service, by: Method, ledger: Ledger) -> bool:
    """Whether there would be room to restore it, once running work had ended."""
    size = awake_size(service, Rest(by, 0, service.held, service.observation.models or ()), ledger.pools)
    if size is not None and by == "stop":
        size = size | free_to_start(service, ledger.pools)
    later = ledger.headroom_later()
    return size is not None and all(
        least_claim_bytes(size_bytes, service.held[name], ledger.pools[name]) <= max(0, later.get(name, 0))
        for name, size_bytes in size.items()
    )
