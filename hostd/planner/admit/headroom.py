"""What is left to hand out during one plan, and why a placement does not fit in it."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

from hostd.core.claims import HOST, Amounts, Grant, card_pool
from hostd.core.ledger import Ledger, ServiceHolding, total
from hostd.core.reasons import (
    FloorInUse,
    KeptForService,
    MemoryHeld,
    NeedsMemory,
    NeedsSlot,
    ReadingMissing,
    Reason,
    ServiceStarting,
)
from hostd.planner.floor import SMALL_JOBS_BYTES
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter


class Headroom:
    def __init__(self, snapshot: Snapshot) -> None:
        self._ledger = ledger = snapshot.ledger
        self._floor_for = snapshot.floor_for
        self._now = cache(lambda may_use_floor: ledger.headroom_for_encodes() if may_use_floor else ledger.headroom())
        self._later = cache(lambda may_use_floor: ledger.headroom_later(may_use_floor=may_use_floor))
        self.starting = [service for service in ledger.services if service.is_starting]
        self._taken: Amounts = Counter()
        self._taken_by_small_jobs_bytes = 0

    def take(self, waiter: Waiter, grant: Grant) -> None:
        taken = grant.amounts - grant.drawn
        self._taken += taken
        if waiter.is_job and not waiter.claim.may_use_floor:  # only a full box reads this, and there all are small
            self._taken_by_small_jobs_bytes += taken[HOST]

    def left(self, waiter: Waiter) -> dict[str, int]:
        left = {name: amount - self._taken[name] for name, amount in self._now(waiter.claim.may_use_floor).items()}
        if floor := self._floor_for(waiter):
            unclaimed_bytes = floor.unclaimed_bytes - self._taken_by_small_jobs_bytes
            left[HOST] = min(unclaimed_bytes, floor.to_critical_bytes - self._taken[HOST])
        return left

    def owed(self, waiter: Waiter, grant: Grant, lent: Mapping[str, Amounts]) -> Reason | None:
        """Return why `grant` would keep a lent service from waking once the jobs on its memory have ended."""
        owed = total(lent.values())
        for pool, needed in (grant.amounts - grant.drawn).items():
            if not owed[pool]:
                continue
            spare = self.left(waiter).get(pool, 0) - owed[pool]
            jobs = (each for each in self._ledger.accounts if not each.is_lasting and each.leases[0].job_id)
            for borrowed in sorted((job.held[pool] for job in jobs), reverse=True):
                spare += borrowed if spare < 0 else 0
            if needed > spare:
                return KeptForService(max(lent, key=lambda name: lent[name][pool]), pool, needed - spare)
        return None

    def later(self, waiter: Waiter) -> dict[str, int]:
        """What it could have once the leases that end by themselves have ended."""
        later, floor = self._later(waiter.claim.may_use_floor), self._floor_for(waiter)
        return later | {HOST: floor.later_bytes} if floor else later

    def left_on_card(self, grant: Grant) -> int:
        if grant.card is None:
            return 0
        pool = card_pool(grant.card)
        return self._now(False).get(pool, 0) - self._taken[pool]

    def obstacle(self, waiter: Waiter, grant: Grant) -> Reason | None:
        """Return why `grant` cannot be made now, if it cannot."""
        needed = grant.amounts - grant.drawn
        if needed and waiter.claim.uses_gpu and self.starting:
            return starting_reason(self.starting[0])
        headroom = self.left(waiter)
        for name, amount in needed.items():
            if name not in headroom:
                return missing_reading(self._ledger)
            left = headroom[name]
            if amount <= left:
                continue
            if name in self._ledger.slots:
                lasting = (each.name for each in self._ledger.accounts if each.is_lasting and each.granted[name])
                holders = tuple(lasting) if amount > self.later(waiter)[name] else ()
                return NeedsSlot(name, amount, max(0, left), self._ledger.slots[name], holders)
            return self._explain_shortage(waiter, NeedsMemory(name, amount, max(0, left), amount - left))
        return None

    def _explain_shortage(self, waiter: Waiter, shortage: NeedsMemory) -> Reason:
        pool = self._ledger.pools[shortage.pool]
        for service in self.starting:
            if service.promised(with_peak=not waiter.claim.may_use_floor)[pool.name] >= shortage.short_bytes:
                return starting_reason(service)
        lasting_short_bytes = shortage.needed_bytes - self.later(waiter)[pool.name]
        if lasting_short_bytes <= 0:
            return FloorInUse(**vars(shortage), limit_bytes=SMALL_JOBS_BYTES) if self._floor_for(waiter) else shortage
        known_bytes = total([*(account.used for account in self._ledger.accounts), self._ledger.late])[pool.name]
        return MemoryHeld(
            **vars(shortage),
            held_by_services_bytes=self._services_to_stop(pool.name, lasting_short_bytes),
            held_by_others_bytes=max(0, pool.total_bytes - (pool.available_bytes or 0) - known_bytes),
        )

    def _services_to_stop(self, pool: str, short_bytes: int) -> dict[str, int]:
        held_bytes = Counter(
            {
                account.name: (account.used + account.promised(with_peak=False))[pool]
                for account in self._ledger.accounts
                if account.is_lasting
            }
        )
        chosen: dict[str, int] = {}
        for name, size_bytes in held_bytes.most_common():
            chosen[name] = size_bytes
            if sum(chosen.values()) >= short_bytes:
                return chosen
        return {}


def missing_reading(ledger: Ledger) -> ReadingMissing:
    """When /proc is stuck, so is the whole reading, and the cards' figures are missing too."""
    return ReadingMissing("/proc" if ledger.pools[HOST].available_bytes is None else ledger.gpu_source)


def starting_reason(service: ServiceHolding) -> Reason:
    return ServiceStarting(service.name, max(service.promised(with_peak=True).values(), default=0))
