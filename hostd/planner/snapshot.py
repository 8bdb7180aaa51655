"""All that the planner is told: whatever can hold work up, but no true duration and nothing of the future."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

from hostd.core.claims import HOST, Amounts, card_pool
from hostd.core.ledger import Account, Ledger
from hostd.core.reasons import (
    BeingPrepared,
    Blocked,
    CannotStart,
    MemoryFalling,
    Paused,
    Suspended,
    WaitsForJobs,
    WaitsForService,
    WaitsForTime,
)
from hostd.planner.clock import format_moment
from hostd.planner.day_plan import DayPlan
from hostd.planner.floor import Floor
from hostd.planner.lenders import Lender
from hostd.planner.line import Line
from hostd.planner.residents import Resident
from hostd.planner.runs import Run
from hostd.planner.waiter import Waiter


@dataclass(frozen=True)
class ServiceStanding:
    """A configured service, as far as its own starts and the jobs that it works for depend on it."""

    hindrance: str | None = None  # why it cannot take a job now, such as "is asleep"
    held: Amounts = field(default_factory=Counter)
    start_peak: Amounts = field(default_factory=Counter)
    is_booting: bool = False  # its process is starting, so the ledger holds its share already
    is_released: bool = False
    owed: Amounts = field(default_factory=Counter)  # what it has lent, and must get back
    is_on_demand: bool = False
    start_s: float | None = None  # of its latest start
    resident: Resident | None = None  # set while it holds memory that it may give up

    loaded: Amounts = field(default_factory=Counter)  # the part of `held` that its models take
    kept_models: frozenset[str] = frozenset()  # those of its latest job, if it should still have them
    has_leftovers: bool = False  # it may hold models that hostd's jobs loaded, which are hostd's to unload
    may_unload: bool = False  # the config lets hostd unload any of its models
    is_unloading: bool = False
    model_count: int = 0
    spare_model: Resident | None = None  # the one that it would drop first


@dataclass(frozen=True)
class Snapshot:
    ledger: Ledger
    waiters: Iterable[Waiter]  # a `Line` saves the sorting
    now: float = 0
    runs: Mapping[str, Run] = field(default_factory=dict)  # by lease id
    lenders: Sequence[Lender] = ()
    utc_offset_s: float = 0
    day: DayPlan | None = None  # the latest, however old
    services: Mapping[str, ServiceStanding] = field(default_factory=dict)
    is_paused: bool = False
    alarm: MemoryFalling | None = None  # the guard's
    store_trouble: str | None = None
    suspended_pids: Collection[int] = ()
    can_evict: bool = False  # hostd knows of files whose eviction would raise MemFree
    evictions: Mapping[str, bool] = field(default_factory=dict)  # whether each is over, by the waiter that it is for
    pinned_until: Mapping[str, float] = field(default_factory=dict)  # by service: the owner wants it up till then

    @cached_property
    def line(self) -> Line:
        return Line.of(self.waiters, self.day and self.day.unless_expired(self.now), self.now)

    @cached_property
    def floor(self) -> Floor | None:
        return Floor.of(self.ledger)

    @cached_property
    def awaited_services(self) -> frozenset[str]:
        """Those for which a queued job is ready."""
        ready = (each for each in self.line.heads if isinstance(self.blocker(each), WaitsForService | None))
        return frozenset(each.service.name for each in ready if each.service)

    @cached_property
    def needed_services(self) -> frozenset[str]:
        """Those, and the ones that are working for a job."""
        return self.awaited_services.union(lease.service for lease in self.ledger.leases.values() if lease.service)

    @cached_property
    def lendable(self) -> list[Lender]:
        free = (each for each in self.lenders if each.is_away or each.name not in self.needed_services)
        return [each.pinned(self.pinned_until[each.name]) if self.is_pinned(each.name) else each for each in free]

    @cached_property
    def residents(self) -> list[Resident]:
        """One that a job needs counts as in use, and one that is pinned is left out."""
        every = filter(None, (each.resident for each in self.services.values()))
        found = (each for each in every if each.is_going or not self.is_pinned(each.name))
        return [replace(each, idle_since=None) if each.name in self.needed_services else each for each in found]

    def is_pinned(self, service: str) -> bool:
        return self.now < self.pinned_until.get(service, -inf)

    def floor_for(self, waiter: Waiter) -> Floor | None:
        """Return the floor, if this is a small job that only the floor has room for."""
        return self.floor if self.floor and self.floor.is_open_to(waiter) else None

    def run_of(self, account: Account) -> Run:
        return self.runs.get(account.leases[0].id, Run())

    def blocker(self, waiter: Waiter) -> Blocked | None:
        """Return why it cannot start, however much room there is."""
        if waiter.caller_pid and waiter.caller_pid in self.suspended_pids:
            return Suspended(waiter.caller_pid)  # a grant to a process that cannot run would only hold others up
        if waiter.is_job and self.store_trouble:
            return CannotStart(self.store_trouble)
        if self.is_paused and waiter.obeys_pause and waiter.parent_id not in self.ledger.leases:
            return Paused()
        if waiter.after:
            return WaitsForJobs(waiter.after)
        if waiter.is_provisional:
            return BeingPrepared()
        if waiter.earliest_at is not None and self.now < waiter.earliest_at:
            return WaitsForTime(waiter.earliest_at, format_moment(waiter.earliest_at, self.now, self.utc_offset_s))
        if waiter.service:
            standing = self.services.get(waiter.service.name, ServiceStanding("is no longer in the config"))
            return WaitsForService(waiter.service.name, standing.hindrance) if standing.hindrance else None
        return None

    def discounted(self, waiter: Waiter) -> Waiter:
        """Return it less the models that its service has loaded already, or with its guess cut to fit a full box."""
        standing = self.services.get(waiter.service.name) if waiter.service else None
        if not (waiter.service and standing and standing.kept_models):
            return self.floor.fitted(waiter) if self.floor else waiter
        claim, models = waiter.claim, waiter.service.model_bytes
        shared_bytes = sum(size for name, size in models.items() if name in standing.kept_models)
        kept_bytes = min(shared_bytes, self.loaded_bytes(waiter))
        if claim.gpu_memory_bytes:  # a byte stays, so that it is still GPU work
            return replace(waiter, claim=replace(claim, gpu_memory_bytes=max(1, claim.gpu_memory_bytes - kept_bytes)))
        return replace(waiter, claim=replace(claim, memory_bytes=max(0, claim.memory_bytes - kept_bytes)))

    def loaded_bytes(self, waiter: Waiter) -> int:
        """What the models in a job's service take of the pool that the job would use."""
        assert waiter.service
        pool = card_pool(waiter.claim.cards[0]) if waiter.claim.cards else HOST
        return self.services[waiter.service.name].loaded[pool]
