"""The ledger: what may still be granted from each pool.

    promised  = sum over leases of max(0, granted - seen in use by its holder)
    grantable = max(0, available - floor - promised)

Live readings alone would double-book work that has not allocated yet, and promises alone would miss programs that
hostd did not start. Memory in use is already missing from `available`, so only the rest of a grant is promised.
Doubt lowers `grantable`: use that cannot be seen stays promised, and a pool that cannot be read grants nothing.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from hostd.core.claims import HOST, Amounts, Slot
from hostd.core.leases import Lease, families, lineage, outermost
from hostd.core.units import MIB

# The shell or interpreter that makes a nested claim must not stop it from drawing on the whole enclosing lease.
_NESTING_SLACK_BYTES = 64 * MIB


class BoxKind(StrEnum):
    UNIFIED = "unified"
    DISCRETE = "discrete"
    HOST = "host"
    UNKNOWN = "unknown"  # the GPUs' driver has not answered yet


@dataclass(frozen=True)
class Pool:
    name: str
    total_bytes: int
    available_bytes: int | None
    free_bytes: int | None = None
    floor_bytes: int = 0
    critical_bytes: int = 0
    unexplained_bytes: int | None = None
    card: int | None = None


@dataclass(frozen=True)
class ServiceHolding:
    """What a model server uses, and what is kept for it."""

    name: str
    used: Amounts = field(default_factory=Counter)
    is_starting: bool = False
    share: Amounts = field(default_factory=Counter)
    start_peak: Amounts = field(default_factory=Counter)
    mapped_weights: Amounts = field(default_factory=Counter)
    lease_id: str | None = None  # set when the server runs inside a lease
    is_on_demand: bool = False
    is_whole: bool = True  # else `used` lacks what it holds on a GPU, whose driver did not answer

    def promised(self, *, with_peak: bool) -> Amounts:
        if not self.is_starting:
            return self.mapped_weights  # the kernel calls these available, but the server would thrash without them
        return (self.share + self.start_peak if with_peak else self.share) - self.used


@dataclass(frozen=True)
class Account:
    """A family of leases, and the servers that run inside it."""

    leases: list[Lease]
    granted: Amounts
    used: Amounts
    credited: Amounts  # the part of `used` that counts against `granted`
    services: list[ServiceHolding]

    @property
    def name(self) -> str:
        return (self.services or self.leases)[0].name

    @property
    def is_lasting(self) -> bool:
        """Servers and streams do not end by themselves."""
        return bool(self.services) or self.leases[0].is_lasting

    @property
    def held(self) -> Amounts:
        """What comes back when its work ends."""
        return self.used + self.promised(with_peak=True)

    def promised(self, *, with_peak: bool) -> Amounts:
        return (self.granted - self.credited) | total(
            service.promised(with_peak=with_peak) for service in self.services
        )


def total(amounts: Iterable[Amounts]) -> Amounts:
    return sum(amounts, Counter())


@dataclass(frozen=True)
class Ledger:
    kind: BoxKind
    pools: Mapping[str, Pool]
    slots: Mapping[str, int]
    leases: Mapping[str, Lease] = field(default_factory=dict)
    used: Mapping[str, Amounts] = field(default_factory=dict)  # by lease id; includes the leases nested in it
    services: tuple[ServiceHolding, ...] = ()
    last_seen: Mapping[str, Amounts] = field(default_factory=dict)  # as `used`, from the last whole reading
    readahead_bytes: int = 0  # windows of page cache: not grantable as things stand, but they shrink for any claim
    gpu_source: str = "the GPU's driver"  # what reads the GPUs, for messages
    late: Amounts = field(default_factory=Counter)  # what has been let go of, but does not show as available yet

    def used_by(self, lease: Lease) -> Amounts:
        return self.used.get(lease.id, Counter())

    @cached_property
    def accounts(self) -> list[Account]:
        """Every holder, once. A server outside any lease is an account with no leases."""
        accounts = [
            Account(
                leases=family,
                granted=total(lease.grant.amounts - lease.grant.drawn for lease in family),
                used=self.used_by(family[0]),
                credited=self._credited(family),
                services=[each for each in self.services if any(each.lease_id == lease.id for lease in family)],
            )
            for family in families(self.leases)
        ]
        unleased = (service for service in self.services if service.lease_id not in self.leases)
        return accounts + [Account([], Counter(), service.used, Counter(), [service]) for service in unleased]

    @cached_property
    def promised(self) -> Amounts:
        """Memory granted but not yet in use, and the slots that are taken."""
        return total(account.promised(with_peak=True) for account in self.accounts)

    def grantable_bytes(self, pool_name: str) -> int | None:
        headroom_bytes = self.headroom().get(pool_name)
        return None if headroom_bytes is None else max(0, headroom_bytes - self.readahead_in(pool_name))

    def readahead_in(self, pool_name: str) -> int:
        return self.readahead_bytes if pool_name == HOST else 0

    def headroom(self) -> dict[str, int]:
        """What ordinary work can have now. It is negative where overdrawn, and unread pools are left out."""
        return self._above_reserve(self.promised)

    def headroom_for_encodes(self) -> dict[str, int]:
        """What a CPU encode can have now: it may go down to `critical`, and ignores start-up peaks."""
        promised = total(account.promised(with_peak=False) for account in self.accounts)
        return self._above_reserve(promised, may_use_floor=True)

    def headroom_later(self, *, may_use_floor: bool = False) -> dict[str, int]:
        """What work could have once all that ends by itself has ended."""
        lasting = total(account.promised(with_peak=False) for account in self.accounts if account.is_lasting)
        returning = total(account.used for account in self.accounts if not account.is_lasting) + self.late
        room = self._above_reserve(lasting, may_use_floor=may_use_floor)
        return {name: amount + returning[name] for name, amount in room.items()}

    def promised_to_gpu_work(self) -> int:
        """What CUDA has yet to allocate on unified memory, all of which must come from MemFree."""
        return sum(
            account.promised(with_peak=False)[HOST]
            for account in self.accounts
            if account.granted[Slot.GPU] or any(each.is_starting for each in account.services)
        )

    def spare_within(self, lease: Lease) -> Amounts:
        """What a claim made from inside `lease` can draw from it and from the leases around it."""
        return total(each.grant.amounts - self._spent(each) for each in lineage(lease, self.leases))

    def _spent(self, lease: Lease) -> Amounts:
        """What a lease's holder uses or has passed on. Whatever a nested lease spends beyond its own falls on it."""

        def known_use(holder: Lease) -> Amounts:  # memory does not become spare by going out of sight
            return self.used_by(holder) | self.last_seen.get(holder.id, Counter())

        nested = [other for other in self.leases.values() if other.parent_id == lease.id]
        own_use = known_use(lease) - total(map(known_use, nested))
        passed_on = total(other.grant.drawn + (self._spent(other) - other.grant.amounts) for other in nested)
        for_servers = total(each.promised(with_peak=False) for each in self.services if each.lease_id == lease.id)
        return own_use - Counter(dict.fromkeys(own_use, _NESTING_SLACK_BYTES)) + passed_on + for_servers

    def _credited(self, family: list[Lease]) -> Amounts:
        """One process's growth counts once, newest lease first, and for no lease that was granted after it."""
        granted: dict[str, Amounts] = {}
        for lease in family:
            root = outermost(lease, self.leases)
            granted.setdefault(root.id, Counter()).update(lease.grant.amounts - lease.grant.drawn)
        credited: Amounts = Counter()
        for lease_id, amounts in reversed(granted.items()):
            credited += amounts & (self.used_by(self.leases[lease_id]) - credited)
        return credited

    def _above_reserve(self, promised: Amounts, *, may_use_floor: bool = False) -> dict[str, int]:
        limits = dict(self.slots)
        for pool in self.pools.values():
            if pool.available_bytes is not None:
                limits[pool.name] = pool.available_bytes - (pool.critical_bytes if may_use_floor else pool.floor_bytes)
        return {name: limit - promised[name] for name, limit in limits.items()}
