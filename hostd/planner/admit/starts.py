"""What a service's start, wake or load must find room for, in each pool."""

from collections import Counter

from hostd.core.claims import Amounts, Claim, Grant
from hostd.core.ledger import Pool, total
from hostd.core.units import GIB
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Load, Start

# A share of 0.9 is more than a GB10 has above its floor, and owners run it, so a tenth of a size may use the floor.
_DIP_FRACTION = 1 / 10
# A server whose peak can never fit in full claims a little less than the most that it could get. Otherwise one small,
# long job would keep it down.
_SMALL_WORK_FRACTION = 1 / 32
_LEAST_UNKNOWN_BYTES = GIB


def final_size(growth: Start | Load, snapshot: Snapshot) -> Amounts:
    """Return all that the service may hold afterwards."""
    if isinstance(growth, Load):
        room_bytes = snapshot.ledger.headroom_later().get(growth.pool, 0)
        more_bytes = max(0, growth.least_bytes, min(growth.most_bytes, room_bytes))
        return snapshot.services[growth.service].held + Counter({growth.pool: more_bytes})
    if (pool := growth.unknown_in) is None:
        return growth.size
    # Until it has been measured, it starts with all the room that running work and services on demand can make.
    on_demand = total(each.resident.frees for each in snapshot.services.values() if each.resident and each.is_on_demand)
    home = snapshot.ledger.pools[pool]  # the memory of one that is just leaving may count twice
    room_bytes = min(
        snapshot.ledger.headroom_later().get(pool, 0) + on_demand[pool], home.total_bytes - home.floor_bytes
    )
    return Counter({pool: max(_LEAST_UNKNOWN_BYTES, round(room_bytes * (1 - _SMALL_WORK_FRACTION)))})


def claims_to_grow(service: str, size: Amounts, releasable: Amounts, snapshot: Snapshot) -> list[Claim]:
    """A server may span cards, as a claim may not. So it has a claim in each pool, and needs them all at once."""
    standing, later = snapshot.services[service], snapshot.ledger.headroom_later()
    # Unless it is on demand, a service keeps its memory indefinitely. If it started in memory that another service has
    # lent out, the lender could never come back, so lent memory counts as taken here.
    may_borrow = standing.is_released or standing.is_on_demand
    owed = Counter() if may_borrow else total(each.owed for each in snapshot.services.values())
    in_services = total(each.held for each in snapshot.services.values())
    claims = []
    for name, pool in snapshot.ledger.pools.items():
        room_bytes, held_bytes = later.get(name, 0) + releasable[name] - owed[name], standing.held[name]
        own_bytes = _claim_bytes(size[name], held_bytes, standing.start_peak[name], pool, room_bytes)
        if standing.is_on_demand and size[name] <= later.get(name, 0) + in_services[name]:
            own_bytes = max(own_bytes, size[name] - held_bytes)  # it would fit an empty box, so it keeps the floor
        claim_bytes = own_bytes + owed[name] if own_bytes and not standing.is_booting else 0
        on_card = Claim(gpu_memory_bytes=claim_bytes, cards=(pool.card or 0,), is_lasting=True)
        claims.append(Claim(claim_bytes, is_lasting=True) if pool.card is None else on_card)
    return claims


def together(claims: list[Claim]) -> Grant:
    """Return what all of a service's claims take."""
    return Grant(total(claim.on(claim.cards[0] if claim.cards else None) for claim in claims))


def least_claim_bytes(size_bytes: int, held_bytes: int, pool: Pool) -> int:
    dip_bytes = min(round(size_bytes * _DIP_FRACTION), pool.floor_bytes - pool.critical_bytes)
    return max(0, size_bytes - held_bytes - dip_bytes)


def _claim_bytes(size_bytes: int, held_bytes: int, peak_bytes: int, pool: Pool, later_bytes: int) -> int:
    """The peak may use the floor, and is capped at what running work will leave."""
    more_bytes = size_bytes - held_bytes
    if more_bytes <= 0:
        return 0
    with_peak_bytes = more_bytes + max(0, peak_bytes - (pool.floor_bytes - pool.critical_bytes))
    attainable_bytes = later_bytes - round(size_bytes * _SMALL_WORK_FRACTION)
    return max(least_claim_bytes(size_bytes, held_bytes, pool), min(with_peak_bytes, attainable_bytes))
