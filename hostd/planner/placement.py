"""Where a claim could go on this box, however long it had to wait."""

from hostd.core.claims import Claim, Grant, card_pool
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.reasons import NoSuchGpu, ReadingMissing, Reason, TooLarge, TooManySlots


def placements(claim: Claim, ledger: Ledger) -> list[Grant] | Reason:
    """Return each way to place `claim`, or the reason that there is none. A claim never spans cards."""
    cards = _cards_for(claim, ledger)
    if isinstance(cards, Reason):
        return cards
    options = [Grant(claim.on(card), card) for card in cards]
    obstacles = [_obstacle(option, claim, ledger) for option in options]
    possible = [option for option, obstacle in zip(options, obstacles, strict=True) if obstacle is None]
    return possible or next(filter(None, obstacles))


def _cards_for(claim: Claim, ledger: Ledger) -> list[int | None] | Reason:
    if not claim.uses_gpu or ledger.kind is BoxKind.UNIFIED:
        return [None]
    if ledger.kind is BoxKind.UNKNOWN:
        return ReadingMissing(ledger.gpu_source)
    if ledger.kind is BoxKind.HOST:
        return NoSuchGpu() if claim.gpu_memory_bytes else [None]
    cards = [pool.card for pool in ledger.pools.values() if pool.card is not None]
    cards.sort(key=lambda card: ledger.pools[card_pool(card)].total_bytes, reverse=True)
    return [card for card in cards if not claim.cards or card in claim.cards] or NoSuchGpu(claim.cards)


def _obstacle(option: Grant, claim: Claim, ledger: Ledger) -> Reason | None:
    for name, needed in option.amounts.items():
        if pool := ledger.pools.get(name):
            limit_bytes = pool.total_bytes - (pool.critical_bytes if claim.may_use_floor else pool.floor_bytes)
            if needed > limit_bytes:
                return TooLarge(name, needed, pool.total_bytes, max(0, limit_bytes))
        elif needed > (total := ledger.slots.get(name, 0)):
            return TooManySlots(name, needed, total)
    return None
