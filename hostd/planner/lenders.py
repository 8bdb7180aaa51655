"""Services whose memory may be lent, and the windows of time in which it may."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import inf

from hostd.core.claims import Amounts
from hostd.planner.clock import DAY_S, HOUR_S, MINUTE_S, Span, daily, merged, without
from hostd.planner.forecast.demand import Demand

_HABIT_SKIPPED_AFTER_S = 2 * HOUR_S
_LONGEST_OVERTIME_S = HOUR_S


class LenderState(StrEnum):
    IDLE = "idle"
    BUSY = "busy"  # answering, starting or waking
    LENT = "lent"  # the ledger shows its memory as free
    WANTED = "wanted"  # lent, and a request waits for it


@dataclass(frozen=True)
class Lender:
    name: str
    frees: Amounts  # what lending it frees, and waking it takes back
    state: LenderState = LenderState.IDLE
    idle_since: float = 0
    after_idle_s: float = 5 * MINUTE_S
    wake_s: float = MINUTE_S
    keep_s: float = 2 * MINUTE_S  # how long a loan outlasts its last job, in case another follows
    swap_limit: int = 6  # loans begun in any 24 hours
    swapped_at: Sequence[float] = ()  # when its recent loans began, the present one included
    hours: Sequence[Span] = ()  # the owner's, in seconds from local midnight
    demand: Demand = field(default_factory=Demand)
    failure: str | None = None  # why its latest loan did not come about

    @property
    def is_away(self) -> bool:
        return self.state in (LenderState.LENT, LenderState.WANTED)

    def pinned(self, until: float) -> "Lender":
        """Return it as if it were in use for just long enough that no loan can begin before then."""
        state = LenderState.WANTED if self.is_away else self.state
        return replace(self, state=state, idle_since=max(self.idle_since, until - self.after_idle_s))

    def tolerable_s(self, now: float) -> float:
        """The longest job that may borrow outside quiet times, although it cannot be interrupted."""
        is_in_habit = any(start <= now < end for start, end in self.demand.habits((now, now)))
        return 0 if is_in_habit else self.demand.tolerable_s

    def may_go(self, now: float) -> bool:
        """Whether its owner's terms allow a loan to begin now."""
        swap_at = self.next_swap_at(planned=0)
        is_idle = self.state is LenderState.IDLE and now >= self.idle_since + self.after_idle_s
        return is_idle and swap_at is not None and swap_at <= now

    def next_swap_at(self, planned: int) -> float | None:
        """Return when the limit allows one more loan after `planned` others, which all begin within the coming day."""
        allowed_earlier = self.swap_limit - planned - 1
        if allowed_earlier < 0:
            return None
        must_expire = sorted(self.swapped_at, reverse=True)[allowed_earlier:]
        return must_expire[0] + DAY_S if must_expire else float("-inf")


@dataclass(frozen=True)
class Window:
    """A time in which one loan may be made."""

    lender: Lender
    opens_at: float
    closes_at: float  # when the service must begin to wake
    is_open: bool = False  # the loan is under way, so it costs no swap
    is_quiet: bool = True  # otherwise a request may well come, so it is only for jobs that can give way soon


def windows(lender: Lender, now: float, utc_offset_s: float, *, is_needed: bool, with_risk: bool) -> list[Window]:
    """Return the windows that open within a day, whatever the limit on swaps.

    A curve that is not yet trusted opens a quiet one only when `is_needed`: some job cannot run any other way.
    """
    ahead = (now, now + 2 * DAY_S)
    forecast = lender.demand.quiet(ahead) if lender.demand.is_trusted or is_needed else []
    quiet = merged(forecast + daily(lender.hours, ahead, utc_offset_s))
    risky = without(_outside_habits(lender, ahead), quiet) if with_risk else []
    swaps = lender.swap_limit - sum(at > now - DAY_S for at in lender.swapped_at)
    pause_s = max(lender.after_idle_s, lender.demand.pause_s(swaps)) if risky else 0
    starts = {start for start, _ in quiet + risky}
    found = []
    for (start, end), is_quiet in sorted([*((each, True) for each in quiet), *((each, False) for each in risky)]):
        opens_at = max(start, _idle_at(lender, lender.after_idle_s if is_quiet else pause_s, now))
        closes_at = end if end in starts else min(end, ahead[1]) - lender.wake_s
        if opens_at < min(closes_at, now + DAY_S):
            is_open = lender.state is LenderState.LENT and opens_at == now
            found.append(Window(lender, opens_at, closes_at, is_open, is_quiet))
    return found


def overtime(lender: Lender, chosen: Sequence[Window], now: float) -> Window | None:
    """Return the first part of a habit, as a window into which the loan that is under way could run on.

    A habit begins later on some days than on others, and a loan that only goes on costs no swap.
    """
    own = [window for window in chosen if window.lender is lender]
    opens_at = max((window.closes_at for window in own if window.is_open), default=now)
    next_at = min((window.opens_at for window in own if not window.is_open), default=inf)
    habits = merged(lender.demand.habits((now - DAY_S, now + DAY_S))) if lender.state is LenderState.LENT else []
    for start, end in habits:
        closes_at = min(start + _LONGEST_OVERTIME_S, end, next_at)
        if start - _LONGEST_OVERTIME_S <= opens_at < closes_at:
            return Window(lender, opens_at, closes_at, is_open=True, is_quiet=False)
    return None


def _idle_at(lender: Lender, idle_s: float, now: float) -> float:
    """Return when it will have been idle that long, if no more requests come."""
    if lender.state is LenderState.LENT:
        return now
    if lender.state is LenderState.IDLE:
        return max(now, lender.idle_since + idle_s)
    return max(now + lender.wake_s * lender.is_away, lender.idle_since) + max(idle_s, 1)


def _outside_habits(lender: Lender, ahead: Span) -> list[Span]:
    """A habit does not count if today's has not come about, or if it fills the day and so shows no better time."""
    now, habits = ahead[0], merged(lender.demand.habits((ahead[0] - DAY_S, ahead[1])))
    if not without([(now, now + DAY_S)], habits):
        return [ahead]
    is_unused = lender.state in (LenderState.IDLE, LenderState.LENT)
    kept = (
        (start, end)
        for start, end in habits
        if not (is_unused and max(start, lender.idle_since) + _HABIT_SKIPPED_AFTER_S <= now)
    )
    return without([ahead], kept)


def within_swap_limit(best_first: Sequence[Window]) -> list[Window]:
    """Keep the windows of one service that its limit allows. One may open late, but not for a worse one's sake."""
    chosen: list[Window] = []
    kept: list[Window] = []
    for window in best_first:
        trial = _delayed([*chosen, window])
        if trial is not None and all(each in trial for each in kept):
            chosen, kept = [*chosen, window], trial
    return kept


def _delayed(chosen: Sequence[Window]) -> list[Window] | None:
    """Open each window once the limit allows, or return None if that is too late for one of them."""
    allowed = [window for window in chosen if window.is_open]
    new = sorted((window for window in chosen if not window.is_open), key=lambda window: window.opens_at)
    for planned, window in enumerate(new):
        allowed_at = window.lender.next_swap_at(planned)
        if allowed_at is None or allowed_at >= window.closes_at:
            return None
        allowed.append(replace(window, opens_at=max(window.opens_at, allowed_at)))
    return allowed
