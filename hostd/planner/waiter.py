"""One entry in the queue: a job, a lease, or a service's start or load."""

from dataclasses import dataclass
from functools import cached_property

from hostd.core.claims import Amounts, Claim, Rank
from hostd.core.jobs import ServiceUse
from hostd.planner.clock import DAY_S
from hostd.planner.forecast.durations import Forecast
from hostd.planner.runs import Preemptible, Run

STARVED_AFTER_S = DAY_S
_ABOVE_ALL_PRIORITIES = 11


@dataclass(frozen=True)
class Start:
    """A service's start or wake."""

    service: str
    size: Amounts  # all that it will hold
    unknown_in: str | None = None  # in place of that, the pool in which it may take any amount


@dataclass(frozen=True)
class Load:
    """One more model in a running service. Its size may be a range, and it claims as much as there is room for."""

    service: str
    pool: str
    least_bytes: int
    most_bytes: int
    most_models: int | None = None  # that the service will hold at once


@dataclass(frozen=True)
class Waiter:
    key: str
    label: str  # how other waiters' reasons name it
    claim: Claim
    rank: Rank
    may_wait: bool = True  # for room
    parent_id: str | None = None  # the lease from inside which the claim was made
    obeys_pause: bool = True
    growth: Start | Load | None = None  # in place of a claim

    is_job: bool = False  # the rest are for jobs
    forecast: Forecast | None = None
    deadline_at: float | None = None
    after: tuple[str, ...] = ()  # the jobs that must end first, and have not
    is_provisional: bool = False  # its claim is a guess until they have
    caller_pid: int | None = None  # of the process that waits to run it
    is_attached: bool = False  # its caller waits for an answer
    service: ServiceUse | None = None
    earliest_at: float | None = None  # it may not start before then
    timeout_s: float | None = None  # of the coming attempt
    preemptible: Preemptible | None = None

    @property
    def is_planned(self) -> bool:
        """Whether the day plan gives it a time. The rest are decided at once, or ahead of everything."""
        return self.may_wait and not self.parent_id and not self.growth

    @property
    def is_unattended(self) -> bool:
        """Whether it is a job that stays queued whatever its reason, so that no caller needs an answer."""
        return self.is_job and self.is_planned and self.caller_pid is None

    @cached_property
    def run(self) -> Run:
        return Run(self.forecast, self.deadline_at, self.timeout_s, self.preemptible)

    @cached_property
    def length_s(self) -> float:
        """The longest that it should run."""
        return self.run.longest_s()

    @property
    def starves_at(self) -> float:
        return max(self.rank.queued_at, self.earliest_at or self.rank.queued_at) + STARVED_AFTER_S

    def is_starved(self, now: float) -> bool:
        return now >= self.starves_at

    def rank_at(self, now: float) -> Rank:
        """A service goes ahead of everything, and a job that has waited for a day goes ahead of the rest."""
        if self.growth:
            return Rank(_ABOVE_ALL_PRIORITIES + 1, self.rank.queued_at)
        return Rank(_ABOVE_ALL_PRIORITIES, self.rank.queued_at) if self.is_starved(now) else self.rank
