"""What the ledger leaves for the page cache. Pure."""

from hostd.core.claims import HOST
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
        room_bytes = min(room_bytes, pool.free_bytes + ledger.readahead_bytes - ledger.promised_to_gpu_work())
    return max(room_bytes, _WINDOW_UNDER_PRESSURE_BYTES)
