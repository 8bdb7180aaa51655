"""Why a claim is not granted. Every front end shows these same codes, numbers and words."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from hostd.core.claims import HOST
from hostd.core.units import MIB, format_duration, format_size

_NOTABLE_BYTES = 64 * MIB
_NOTABLE_FRACTION = 1 / 4


@dataclass(frozen=True)
class Reason:
    code: ClassVar[str]
    is_final: ClassVar[bool] = False  # no amount of waiting would help
    is_promised: ClassVar[bool] = False  # the wait is certain to end, so it does not count toward `max_wait`

    def describe(self) -> dict[str, Any]:
        return {"code": self.code, "message": str(self), **asdict(self)}

    def is_news_after(self, earlier: "Reason") -> bool:
        """Sizes drift with every reading, so only a large change in the shortfall counts."""
        if type(self) is not type(earlier):
            return True
        for (name, new), old in zip(vars(self).items(), vars(earlier).values(), strict=True):
            if name in ("short", "short_bytes"):
                if abs(new - old) > max(_NOTABLE_BYTES, old * _NOTABLE_FRACTION):
                    return True
            elif "_bytes" not in name and name != "start_at" and new != old:
                return True
        return False


@dataclass(frozen=True)
class Blocked(Reason):
    """It could not start however much room there was. A job waits this out, even one that would not wait for room."""


def _listed(names: Iterable[str]) -> str:
    return " and ".join(names)


def _memory_of(pool: str) -> str:
    return "memory" if pool == HOST else f"memory on {pool}"


@dataclass(frozen=True)
class NeedsMemory(Reason):
    code = "needs_memory"
    pool: str
    needed_bytes: int
    grantable_bytes: int
    short_bytes: int

    def __str__(self) -> str:
        return (
            f"needs {format_size(self.short_bytes)} more {_memory_of(self.pool)}: it claims "
            f"{format_size(self.needed_bytes)} and {format_size(self.grantable_bytes)} is grantable"
        )


@dataclass(frozen=True)
class MemoryHeld(NeedsMemory):
    """Short of memory even once all running work has ended."""

    code = "memory_held"
    # The fewest servers or streams that would free enough. It is empty if all of them would not.
    held_by_services_bytes: dict[str, int]
    held_by_others_bytes: int
    could_borrow: bool = False  # it is a service's start, for which lenders would make room if it were on demand

    def __str__(self) -> str:
        if self.could_borrow:
            remedy = "set 'on_demand: true' for it, so that it may borrow from " + _listed(self.held_by_services_bytes)
        elif self.held_by_services_bytes:
            held = self.held_by_services_bytes.items()
            remedy = "stopping " + " and ".join(f"{name} ({format_size(size)})" for name, size in held) + " would"
        else:
            remedy = (
                f"programs outside hostd hold {format_size(self.held_by_others_bytes)}, "
                "so stop some of them, or lower the claim or memory.floor"
            )
        return f"{super().__str__()}. Nothing that will end by itself frees enough; {remedy}"


@dataclass(frozen=True)
class FloorInUse(NeedsMemory):
    code = "floor_in_use"
    limit_bytes: int

    def __str__(self) -> str:
        return (
            f"needs {format_size(self.short_bytes)} more memory: the box is full, so small jobs share at most "
            f"{format_size(self.limit_bytes)} of the floor, and running work leaves {format_size(self.grantable_bytes)}"
        )


@dataclass(frozen=True)
class WaitsForTurn(NeedsMemory):
    code = "waits_for_turn"
    is_promised = True
    services: tuple[str, ...]
    start_at: float  # when they will stop taking requests

    def __str__(self) -> str:
        return f"waits for its turn: it needs {format_size(self.short_bytes)} that is held by {_listed(self.services)}"


@dataclass(frozen=True)
class WaitsForIdle(NeedsMemory):
    code = "waits_for_idle"
    services: tuple[str, ...]
    idle_s: float
    start_at: float  # if no more requests come

    def __str__(self) -> str:
        return (
            f"needs {format_size(self.short_bytes)} that is held by {_listed(self.services)}, "
            f"and gets it after {format_duration(self.idle_s)} with no request there"
        )


@dataclass(frozen=True)
class WaitsForPlace(Reason):
    code = "waits_for_place"
    is_promised = True
    service: str
    start_at: float

    def __str__(self) -> str:
        return f"waits for its turn: {self.service} holds as many models as it may"


@dataclass(frozen=True)
class Interrupting(Reason):
    code = "interrupting"
    is_promised = True
    jobs: tuple[str, ...]
    start_at: float  # when their grace ends

    def __str__(self) -> str:
        return f"waits for {_listed(self.jobs)} to save {'its' if len(self.jobs) == 1 else 'their'} work and stop"


@dataclass(frozen=True)
class NeedsSlot(Reason):
    code = "needs_slot"
    slot: str
    needed: int
    free: int
    total: int
    held_for_good_by: tuple[str, ...] = ()  # set when running work will not free enough

    def __str__(self) -> str:
        shortage = f"needs {self.needed} of the {self.slot} slots, and {self.free} of {self.total} are free"
        remedy = f"raising slots.{self.slot} or stopping {' or '.join(self.held_for_good_by)} would"
        return (
            f"{shortage}. Nothing that will end by itself frees enough; {remedy}" if self.held_for_good_by else shortage
        )


@dataclass(frozen=True)
class Behind(Reason):
    code = "behind"
    ahead: str
    resource: str
    short: int  # bytes of a pool, or a count of slots
    is_slot: bool

    def __str__(self) -> str:
        lack = f"{self.short} {self.resource} slot" if self.is_slot else format_size(self.short)
        return f"fits now, but would leave {self.ahead}, which is ahead in the queue, {lack} short"


@dataclass(frozen=True)
class ServiceStarting(Reason):
    code = "service_starting"
    is_promised = True
    service: str
    promised_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.service} is starting; until it is ready, {format_size(self.promised_bytes)} more is kept for it "
            "and GPU work and large jobs wait"
        )


@dataclass(frozen=True)
class ReadingMissing(Reason):
    code = "reading_missing"
    source: str

    def __str__(self) -> str:
        return f"{self.source} is not answering, so the memory that is free is unknown"


@dataclass(frozen=True)
class Suspended(Blocked):
    code = "suspended"
    pid: int

    def __str__(self) -> str:
        return f"its caller (PID {self.pid}) is suspended, so others go first; resume it with 'fg'"


@dataclass(frozen=True)
class WaitsForService(Blocked):
    code = "waits_for_service"
    service: str
    condition: str

    def __str__(self) -> str:
        return f"needs {self.service}, which {self.condition}"


@dataclass(frozen=True)
class MemoryFalling(Reason):
    code = "memory_falling"
    available_bytes: int
    falling_bytes_per_s: int

    def __str__(self) -> str:
        return (
            f"the guard admits nothing until memory has steadied: {format_size(self.available_bytes)} was available, "
            f"and falling by {format_size(self.falling_bytes_per_s)} a second"
        )


@dataclass(frozen=True)
class CannotStart(Blocked):
    code = "cannot_start"
    error: str

    def __str__(self) -> str:
        return f"hostd cannot record or spawn it, and keeps trying: {self.error}"


@dataclass(frozen=True)
class Paused(Blocked):
    code = "paused"

    def __str__(self) -> str:
        return "admissions are paused; 'hostd resume' starts them again"


@dataclass(frozen=True)
class TooLarge(Reason):
    code = "too_large"
    is_final = True
    pool: str
    needed_bytes: int
    total_bytes: int
    limit_bytes: int

    def __str__(self) -> str:
        fix = "claim less, or lower memory.floor" if self.needed_bytes <= self.total_bytes else "claim less"
        return (
            f"can never fit: it claims {format_size(self.needed_bytes)} of {_memory_of(self.pool)}, and at most "
            f"{format_size(self.limit_bytes)} of the {format_size(self.total_bytes)} there can be granted; {fix}"
        )


@dataclass(frozen=True)
class TooManySlots(Reason):
    code = "too_many_slots"
    is_final = True
    slot: str
    needed: int
    total: int

    def __str__(self) -> str:
        return (
            f"can never fit: it claims {self.needed} of the {self.slot} slots, and there are {self.total}; "
            f"claim fewer, or raise slots.{self.slot}"
        )


@dataclass(frozen=True)
class NoSuchGpu(Reason):
    code = "no_such_gpu"
    is_final = True
    cards: tuple[int, ...] = ()

    def __str__(self) -> str:
        if self.cards:
            return f"can never fit: this box has no card {self.cards[0]}; change or unset CUDA_VISIBLE_DEVICES"
        return "can never fit: it claims GPU memory, and this box has no NVIDIA GPU; claim plain memory instead"


@dataclass(frozen=True)
class WaitsForJobs(Blocked):
    code = "waits_for_jobs"
    job_ids: tuple[str, ...]

    def __str__(self) -> str:
        first, *others = self.job_ids
        return f"starts after job {first}" + (f" and {len(others)} more" if others else "")


@dataclass(frozen=True)
class WaitsForTime(Blocked):
    code = "waits_for_time"
    start_at: float
    start_clock: str  # the same, in the box's local time

    def __str__(self) -> str:
        return f"was asked not to start before {self.start_clock}"


@dataclass(frozen=True)
class BeingPrepared(Blocked):
    code = "being_prepared"

    def __str__(self) -> str:
        return "is being sized, now that the jobs before it have made its inputs"


@dataclass(frozen=True)
class Evicting(Reason):
    """It has its room, and starts in a moment. Nothing is refused for this."""

    code = "evicting"
    short_bytes: int

    def __str__(self) -> str:
        return f"CUDA sees only MemFree, which is {format_size(self.short_bytes)} short, so cached model files go first"


@dataclass(frozen=True)
class PlannedLater(Reason):
    code = "planned_later"
    ahead: str
    start_at: float | None  # None when the next 24 hours have no place for it
    start_clock: str | None  # the same, in the box's local time

    def __str__(self) -> str:
        when = f"it is planned for {self.start_clock}" if self.start_clock else "the next 24 hours are full"
        return f"fits now, but would still be running when {self.ahead} must start; {when}"


@dataclass(frozen=True)
class BeingPlanned(Reason):
    code = "being_planned"
    longest_wait_s: float

    def __str__(self) -> str:
        longest = format_duration(self.longest_wait_s)
        return f"is being fitted around deadlines and loans, which takes {longest} at most"


@dataclass(frozen=True)
class WaitsForQuiet(Reason):
    code = "waits_for_quiet"
    service: str
    run_s: float  # how long the service must do without its memory
    start_at: float | None  # None when the next 24 hours have no such stretch
    start_clock: str | None
    is_preemptible: bool = False
    is_guess: bool = False  # nothing is known of how long the job runs

    def __str__(self) -> str:
        need = f"needs {self.service}'s memory for up to {format_duration(self.run_s)}" + " (a guess)" * self.is_guess
        if self.start_clock:
            return f"{need}, and is planned for {self.start_clock}, when {self.service} should be idle"
        return (
            f"{need}, and the next 24 hours have no free stretch that long in which it may be lent; "
            f"name more hours for lending it, allow it more swaps, or stop {self.service}"
            + ("" if self.is_preemptible else ". A job with --preemptible or a short --timeout may borrow more often")
        )


@dataclass(frozen=True)
class LoanFailed(Reason):
    code = "loan_failed"
    service: str
    failure: str

    def __str__(self) -> str:
        return f"needs {self.service}'s memory, and hostd {self.failure}"


@dataclass(frozen=True)
class KeptForService(Reason):
    code = "kept_for_service"
    service: str
    pool: str
    short_bytes: int

    def __str__(self) -> str:
        return (
            f"fits now, but would leave {self.service}, whose memory is only on loan, "
            f"{format_size(self.short_bytes)} short of the {_memory_of(self.pool)} that it needs to wake"
        )
