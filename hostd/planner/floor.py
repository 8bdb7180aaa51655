"""The part of the floor that keeps a full box useful.

A server at its usual share leaves less than the floor, for as long as it runs. Small jobs that use no GPU may then go
down to `critical`, up to 1 GiB in all. Unlike CPU encodes, they leave a starting server its peak.
"""

from dataclasses import dataclass, replace

from hostd.core.claims import HOST, Slot
from hostd.core.ledger import Account, Ledger
from hostd.core.units import GIB, MIB
from hostd.planner.waiter import Waiter

SMALL_JOBS_BYTES = GIB
_LEAST_GUESS_BYTES = 128 * MIB


@dataclass(frozen=True)
class Floor:
    """The room for small jobs on a box that stays full when all that ends by itself has ended."""

    above_bytes: int  # what there will then be above the floor; less than `SMALL_JOBS_BYTES`, and often negative
    later_bytes: int  # what small jobs can then have
    unclaimed_bytes: int  # of `SMALL_JOBS_BYTES`, now
    to_critical_bytes: int  # now

    @classmethod
    def of(cls, ledger: Ledger) -> "Floor | None":
        """Return None unless the box is that full."""
        host, above_bytes = ledger.pools[HOST], ledger.headroom_later().get(HOST, SMALL_JOBS_BYTES)
        depth_bytes = host.floor_bytes - host.critical_bytes
        if above_bytes >= SMALL_JOBS_BYTES or not depth_bytes:
            return None
        held_bytes = sum(account.held[HOST] for account in ledger.accounts if _is_small_job(account))
        later_bytes = min(SMALL_JOBS_BYTES, above_bytes + depth_bytes)
        return cls(above_bytes, later_bytes, SMALL_JOBS_BYTES - held_bytes, ledger.headroom()[HOST] + depth_bytes)

    def is_open_to(self, waiter: Waiter) -> bool:
        claim = waiter.claim
        is_plain = not (claim.uses_gpu or claim.is_lasting or claim.may_use_floor or waiter.service)
        return waiter.is_job and is_plain and self.above_bytes < claim.memory_bytes <= SMALL_JOBS_BYTES

    def fitted(self, waiter: Waiter) -> Waiter:
        """A job of unknown size claims what is left, since the usual guess would need all of the room."""
        if not (waiter.claim.is_guess and self.is_open_to(waiter)):
            return waiter
        left_bytes = max(_LEAST_GUESS_BYTES, min(self.unclaimed_bytes, self.to_critical_bytes))
        return replace(waiter, claim=replace(waiter.claim, memory_bytes=min(waiter.claim.memory_bytes, left_bytes)))


def _is_small_job(account: Account) -> bool:
    if account.is_lasting or not account.leases[0].job_id:
        return False
    amounts = account.leases[0].grant.amounts
    return amounts[HOST] <= SMALL_JOBS_BYTES and amounts.keys().isdisjoint(Slot)
