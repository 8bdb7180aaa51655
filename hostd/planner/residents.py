"""Services whose memory another waiter may have now or soon, and the terms on which each gives it up."""

from dataclasses import dataclass

from hostd.core.claims import Amounts
from hostd.core.swaps import Release

_TURN_PER_ROUND_TRIP = 2  # so that two busy models spend a fifth of their time starting
_SHORTEST_TURN_S = 10.0
_LONGEST_PAUSE_S = 30.0
_SOONEST_END_S = 1.0  # of a request that is running


@dataclass(frozen=True)
class Resident:
    name: str
    release: Release
    frees: Amounts
    start_s: float = 0  # what bringing it back takes
    recent_use: float = 0
    up_since: float = 0
    idle_since: float | None = 0  # None while it is in use
    after_idle_s: float = 0  # before a job may have its memory, or anyone a lender's
    max_wait_s: float = 0  # the longest job that its callers would sit out
    unload_after_s: float | None = None
    leaves_for: str | None = None  # the key of the waiter that it has begun to give way to
    is_going: bool = False  # its release is past calling off

    def idle_at(self, idle_s: float, now: float) -> float:
        """Return when it will have been idle for `idle_s`, if no more requests come."""
        return now + max(idle_s, _SOONEST_END_S) if self.idle_since is None else self.idle_since + idle_s

    def turn_ends_at(self, asked_at: float, other_start_s: float | None, now: float) -> float:
        """Return when it must give way to a request for another model, which has waited since `asked_at`.

        If it has been in use since then, two apps want the memory. It keeps it for a turn, or until its app pauses for
        longer than a swap there and back would take.
        """
        if self.idle_since is not None and self.idle_since <= asked_at:
            return now
        round_trip_s = self.start_s + (self.start_s if other_start_s is None else other_start_s)
        turn_s = max(_SHORTEST_TURN_S, _TURN_PER_ROUND_TRIP * round_trip_s)
        return min(self.up_since + turn_s, self.idle_at(min(round_trip_s, _LONGEST_PAUSE_S), now))
