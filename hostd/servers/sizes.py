"""How much room a service's start or wake must find, and how much its release would make."""

import time
from collections import Counter
from collections.abc import Mapping

from hostd.core.claims import HOST, Amounts
from hostd.core.ledger import Ledger, Pool
from hostd.core.units import GIB, MIB
from hostd.servers.protocol import Memory
from hostd.servers.record import Method, Rest
from hostd.servers.service import Service

# Until one has been measured with no model loaded.
_EMPTY_SERVER_BYTES = {Memory.ON_REQUEST: 256 * MIB, Memory.CACHE: GIB}
_MOST_EMPTY_BYTES = 2 * GIB
_FREEING_S = 2.0
# A share of 0.9 is more than a GB10 has above its floor, and owners run it.
_DIP_FRACTION = 1 / 10
# Or one small, long job would keep such a server down, for the sake of a peak that it cannot have in full anyway.
_SMALL_WORK_FRACTION = 1 / 32


def learn_size(service: Service) -> None:
    """Take in a reading of a service that is neither being released nor being restored."""
    record, measured = service.record, service.measured
    if not (measured and measured.usage.is_whole and service.lifecycle.observation):
        return
    if record.sized != measured.sighting.top.id:
        record.sized = measured.sighting.top.id
        record.most_held, record.empty_held, record.kept_asleep = Counter(), Counter(), Counter()
        if measured.sighting.launch.model != record.model:
            record.model, record.was_model_found = measured.sighting.launch.model, False
    record.share = service.share
    record.most_held |= service.held
    if service.observation.models == () or service.adapter.MEMORY is Memory.CACHE:
        # ComfyUI does not say what it has loaded, and may have been full when it was first seen.
        record.empty_held = service.held & (
            record.empty_held or Counter(dict.fromkeys(service.held, _MOST_EMPTY_BYTES))
        )
    if record.rest and time.time() - record.rest.since > _FREEING_S:
        record.kept_asleep = service.held


def awake_size(service: Service, rest: Rest | None, pools: Mapping[str, Pool]) -> Amounts | None:
    """Return all that it will hold once it is back from `rest`, or newly started. None if that is unknown."""
    record, memory = service.record, service.adapter.MEMORY
    shares = +Counter({pool.name: service.share_bytes(pool) or 0 for pool in service.homes(pools)})
    if memory is Memory.CACHE or (memory is Memory.ON_REQUEST and not (rest and rest.models)):
        is_running = rest.by == "sleep" if rest else service.lifecycle.observation
        return Counter() if is_running else record.empty_held or Counter({HOST: _EMPTY_SERVER_BYTES[memory]})
    if rest and rest.held and (rest.by == "sleep" or memory is Memory.ON_REQUEST):
        return rest.held
    if memory is Memory.SHARE and shares:
        return shares + Counter({name: size for name, size in record.most_held.items() if name not in shares})
    return (rest.held if rest and rest.held else record.most_held) | shares or None


def freed_by(service: Service, by: Method) -> Amounts:
    if by == "stop":
        return service.held
    return service.held - (service.record.kept_asleep or service.record.empty_held)


def least_claim_bytes(size_bytes: int, held_bytes: int, pool: Pool) -> int:
    dip_bytes = min(round(size_bytes * _DIP_FRACTION), pool.floor_bytes - pool.critical_bytes)
    return max(0, size_bytes - held_bytes - dip_bytes)


def claim_bytes(size_bytes: int, held_bytes: int, peak_bytes: int, pool: Pool, later_bytes: int) -> int:
    """Return what to wait for. The peak may use the floor, and is capped at what running work will leave."""
    more_bytes = size_bytes - held_bytes
    if more_bytes <= 0:
        return 0
    with_peak_bytes = more_bytes + max(0, peak_bytes - (pool.floor_bytes - pool.critical_bytes))
    attainable_bytes = later_bytes - round(size_bytes * _SMALL_WORK_FRACTION)
    return max(least_claim_bytes(size_bytes, held_bytes, pool), min(with_peak_bytes, attainable_bytes))


def would_fit_again(service: Service, by: Method, ledger: Ledger) -> bool:
    """Whether there would be room to restore it, once running work had ended."""
    size = awake_size(service, Rest(by, 0, service.held, service.observation.models or ()), ledger.pools)
    later = ledger.headroom_later()
    return size is not None and all(
        least_claim_bytes(size_bytes, service.held[name], ledger.pools[name]) <= max(0, later.get(name, 0))
        for name, size_bytes in size.items()
    )
