"""What the ledger leaves for the page cache. Pure."""

from hostd.core.claims import HOST, Slot
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.units import MIB

_WINDOW_UNDER_PRESSURE_BYTES = 64 * MIB  # a loader is about to read this much anyway


def room_for_windows(ledger: Ledger) -> int:
    """Return what all windows together may take. They get what no work has claimed, and give way to any that does."""
    pool = ledger.pools[HOST]
    if pool.available_bytes is None:
        return _WINDOW_UNDER_PRESSURE_BYTES
    if pool.available_bytes < pool.critical_bytes:
        return 0
    promised_bytes = sum(account.promised(with_peak=False)[HOST] for account in ledger.accounts)
    room_bytes = pool.available_bytes - pool.floor_bytes - promised_bytes
    if ledger.kind is BoxKind.UNIFIED and pool.free_bytes is not None:
        room_bytes = min(room_bytes, pool.free_bytes + ledger.readahead_bytes - promised_to_gpu_work(ledger))
    return max(room_bytes, _WINDOW_UNDER_PRESSURE_BYTES)


def short_of_free_bytes(ledger: Ledger, claim_bytes: int) -> int:
    """How far MemFree, which is all that CUDA sees of unified memory, falls short of new GPU work's claim."""
    free_bytes = ledger.pools[HOST].free_bytes
    if ledger.kind is not BoxKind.UNIFIED or free_bytes is None or not claim_bytes:
        return 0
    return max(0, claim_bytes + promised_to_gpu_work(ledger) - free_bytes)


def promised_to_gpu_work(ledger: Ledger) -> int:
    """What CUDA has yet to allocate on unified memory, all of which must come from MemFree."""
    return sum(
        account.promised(with_peak=False)[HOST]
        for account in ledger.accounts
        if account.granted[Slot.GPU] or any(each.is_starting for each in account.services)
    )
