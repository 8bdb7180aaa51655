"""What is known of a job's run, whether it waits or has started: how long it should take, and whether it may be cut."""

from dataclasses import dataclass
from math import inf

from hostd.planner.clock import MINUTE_S
from hostd.planner.forecast.durations import SHORTEST_S, UNKNOWN, Forecast

RESUMING_S = 5 * MINUTE_S  # what an interruption is taken to cost: work since the last checkpoint, and loading again
_PROTECTED_S_PER_INTERRUPTION = 15 * MINUTE_S


@dataclass(frozen=True)
class Preemptible:
    """The terms and the record of a job that may be interrupted."""

    grace_s: float = 30
    interruptions: int = 0
    ran_s: float = 0  # in the attempts that were interrupted
    resumes: bool = True  # otherwise each attempt starts from the beginning

    @property
    def done_s(self) -> float:
        return max(0, self.ran_s - self.interruptions * RESUMING_S) if self.resumes else 0

    @property
    def protected_s(self) -> float:
        """How long an attempt runs before another job may interrupt it. It grows, so that every job ends."""
        return self.interruptions * _PROTECTED_S_PER_INTERRUPTION

    def lost_s(self, elapsed_s: float) -> float:
        """What interrupting an attempt would waste."""
        return self.grace_s + (min(elapsed_s, RESUMING_S) if self.resumes else elapsed_s)


@dataclass(frozen=True)
class Run:
    """One attempt. If it has started, it began when its lease was granted."""

    forecast: Forecast | None = None  # of the whole job
    deadline_at: float | None = None
    timeout_s: float | None = None  # of this attempt
    preemptible: Preemptible | None = None
    stopping_since: float | None = None  # when it was told to stop

    @property
    def typical_s(self) -> float:
        """Zero for work of which nothing is known, since that may end at any moment."""
        return self._within_timeout(self.forecast.typical_s - self._done_s(0), 0) if self.forecast else 0

    def expected_s(self, elapsed_s: float = 0) -> float:
        return self._within_timeout((self.forecast or UNKNOWN).expected_s(self._done_s(elapsed_s)), elapsed_s)

    def cautious_s(self, elapsed_s: float = 0) -> float:
        return self._within_timeout((self.forecast or UNKNOWN).cautious_s(self._done_s(elapsed_s)), elapsed_s)

    def longest_s(self, elapsed_s: float = 0) -> float:
        """As `cautious_s`, but endless for work of which nothing is known."""
        return self.cautious_s(elapsed_s) if self.forecast else self._within_timeout(inf, elapsed_s)

    def _done_s(self, elapsed_s: float) -> float:
        return elapsed_s + (self.preemptible.done_s if self.preemptible else 0) if self.forecast else 0

    def _within_timeout(self, left_s: float, elapsed_s: float) -> float:
        return left_s if self.timeout_s is None else min(left_s, max(self.timeout_s - elapsed_s, SHORTEST_S))
