"""What a service's start, wake or load must find room for, in each pool."""

from collections import Counter

from hostd.core.claims import Amounts, Claim
from hostd.core.ledger import Pool, total
from hostd.planner.snapshot import Snapshot

# A share of 0.9 is more than a GB10 has above its floor, and owners run it, so a tenth of a size may use the floor.
_DIP_FRACTION = 1 / 10
# A server whose peak can never fit in full claims a little less than the most that it could get. Otherwise one small,
# long job would keep it down.
_SMALL_WORK_FRACTION = 1 / 32


def claims_to_grow(service: str, size: Amounts, snapshot: Snapshot) -> list[Claim]:
    """A server may span cards, as a claim may not. So it has a claim in each pool, and needs them all at once."""
    standing, later = snapshot.services[service], snapshot.ledger.headroom_later()
    # A service keeps its memory indefinitely. If it started in memory that another service has lent out,
    # the lender could never come back, so lent memory counts as taken here.
    owed = Counter() if standing.is_released else total(each.owed for each in snapshot.services.values())
    claims = []
    for name, pool in snapshot.ledger.pools.items():
        room_bytes = later.get(name, 0) - owed[name]
        own_bytes = _claim_bytes(size[name], standing.held[name], standing.start_peak[name], pool, room_bytes)
        claim_bytes = own_bytes + owed[name] if own_bytes and not standing.is_booting else 0
        on_card = Claim(gpu_memory_bytes=claim_bytes, cards=(pool.card or 0,), is_lasting=True)
        claims.append(Claim(claim_bytes, is_lasting=True) if pool.card is None else on_card)
    return claims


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
