"""A plan for the next 24 hours. Only its present is acted on; the rest is a forecast that the next plan revises."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hostd.core.reasons import PlannedLater, WaitsForQuiet
from hostd.planner.clock import DAY_S, MINUTE_S

HORIZON_S = DAY_S
GRACE_S = MINUTE_S  # for acting on a plan, and for making the next


@dataclass(frozen=True)
class Booking:
    start_at: float | None = None  # None when it finds no place within the horizon
    end_at: float | None = None  # None too for work that does not end by itself
    card: int | None = None
    will_miss_deadline: bool = False
    wait: PlannedLater | WaitsForQuiet | None = None  # what it waits for, besides room


@dataclass(frozen=True)
class Loan:
    service: str
    start_at: float
    end_at: float  # when the service begins to wake


@dataclass(frozen=True)
class DayPlan:
    made_at: float
    replan_at: float
    waiting: Mapping[str, Booking]  # by waiter's key, in the order of their claim on the box
    running: Mapping[str, Booking]  # by lease id
    loans: Sequence[Loan] = ()
    lend: Sequence[str] = ()  # the services to release now
    restore: Sequence[str] = ()  # the services to wake now, or as soon as their memory is back
    is_firm: bool = False  # deadlines or loans depend on it; otherwise it only foretells what the queue will do
    kept_until: Mapping[str, float] = field(default_factory=dict)  # for each loan that no job needs any more
    facts: Hashable = None  # what it was made from, so that a change can be noticed
    room_later: Mapping[str, int] = field(default_factory=dict)
    lendable_bytes: Mapping[str, int] = field(default_factory=dict)  # by pool
    borrowers: Mapping[str, str] = field(default_factory=dict)  # the service whose memory each uses, by job id
    interruptible: Collection[str] = ()  # the running jobs whose room is planned for others now
    order: Sequence[str] = ()  # of the search, with the preemptible jobs that are running

    def starts_now(self, key: str, now: float) -> bool:
        booking = self.waiting.get(key)
        return booking is not None and booking.start_at == self.made_at and now <= self.made_at + GRACE_S

    def awaits_loan(self, key: str) -> bool:
        """Whether a job can start only in a loan that has yet to begin, so that no room should be kept for it now."""
        booking = self.waiting.get(key, Booking())
        ends_at = [loan.end_at for loan in self.loans if loan.start_at == self.made_at]
        is_in_present_loan = booking.start_at is not None and booking.start_at < max(ends_at, default=self.made_at)
        return isinstance(booking.wait, WaitsForQuiet) and not is_in_present_loan

    @cached_property
    def has_starts(self) -> bool:
        return any(each.start_at == self.made_at for each in self.waiting.values())

    def unless_expired(self, now: float) -> "DayPlan | None":
        return self if self.made_at <= now <= self.replan_at + GRACE_S else None
