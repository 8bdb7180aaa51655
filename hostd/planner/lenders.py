"""Services whose memory may be lent, and the windows of time in which it may."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from hostd.core.claims import Amounts
from hostd.planner.clock import DAY_S, MINUTE_S, Span, daily, merged
from hostd.planner.forecast.demand import Demand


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


def windows(lender: Lender, now: float, utc_offset_s: float, *, is_needed: bool) -> list[Window]:
    """Return the windows that open within a day, whatever the limit on swaps.

    A curve that is not yet trusted opens one only when `is_needed`: some job cannot run any other way.
    """
    ahead = (now, now + 2 * DAY_S)
    quiet = lender.demand.quiet(ahead) if lender.demand.is_trusted or is_needed else []
    idle_at = {
        LenderState.IDLE: max(now, lender.idle_since + lender.after_idle_s),
        LenderState.BUSY: now + max(lender.after_idle_s, 1),
        LenderState.LENT: now,
        LenderState.WANTED: now + lender.wake_s + max(lender.after_idle_s, 1),
    }[lender.state]
    found = []
    for start, end in merged(quiet + daily(lender.hours, ahead, utc_offset_s)):
        opens_at, closes_at = max(start, idle_at), min(end, ahead[1]) - lender.wake_s
        if opens_at < min(closes_at, now + DAY_S):
            found.append(Window(lender, opens_at, closes_at, lender.state is LenderState.LENT and opens_at == now))
    return found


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
