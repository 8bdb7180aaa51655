"""Which windows of lending a plan may use, and which loans it then turns out to need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hostd.planner.day_plan import Loan
from hostd.planner.layout import Layout, Task
from hostd.planner.lenders import LenderState, Window, within_swap_limit
from hostd.planner.snapshot import Snapshot


_MOST_WINDOWS_WEIGHED = 5

@dataclass(frozen=True)
class Use:
    """The part of a window in which jobs need the service's memory."""

    window: Window
    start_at: float
    end_at: float
    borrowers: list[Task]


def choose_windows(offered: Sequence[Window], worth_with: Callable[[Sequence[Window]], float]) -> list[Window]:
    """Where a service has more windows than swaps, keep those that add most for the known jobs, then the longest."""
    chosen = []
    for name in dict.fromkeys(window.lender.name for window in offered):
        own = [window for window in offered if window.lender.name == name]
        if within_swap_limit(own) != own:
            own = _best_first(own, [window for window in offered if window.lender.name != name], worth_with)
        chosen += within_swap_limit(own)
    return chosen


def _best_first(
    own: list[Window], others: list[Window], worth_with: Callable[[Sequence[Window]], float]
) -> list[Window]:
    ranked = [window for window in own if window.is_open]
    left = sorted((each for each in own if not each.is_open), key=lambda each: each.opens_at - each.closes_at)
    while left and len(ranked) < _MOST_WINDOWS_WEIGHED:
        ranked.append(max(left[:_MOST_WINDOWS_WEIGHED], key=lambda window: worth_with([*others, *ranked, window])))
        left.remove(ranked[-1])
    return ranked + left


def uses(windows: Sequence[Window], layout: Layout) -> list[Use]:
    """Give each window back wherever the jobs can do without it. Those that cost a swap are given back first."""
    timeline = layout.timeline.copy()
    found = []
    for window in sorted(windows, key=lambda window: (window.is_open, -window.lender.wake_s)):
        loan = layout.packing.need(window.lender.frees)
        short = {
            task: timeline.shortages(loan, max(place.start_at, window.opens_at), min(place.end_at, window.closes_at))
            for task, place in layout.places.items()
            if place.start_at < window.closes_at and place.end_at > window.opens_at
            if place.need.top_bits & loan.top_bits and not task.waiter.claim.may_use_floor
        }
        timeline.add(-loan.taken, window.opens_at, window.closes_at)
        if edges := [at for spans in short.values() for span in spans for at in span]:
            found.append(Use(window, min(edges), max(edges), [task for task, spans in short.items() if spans]))
            timeline.add(loan.taken, min(edges), max(edges))
    return found


@dataclass(frozen=True)
class Lending:
    loans: list[Loan]
    lend: list[str]
    restore: list[str]
    kept_until: dict[str, float]


def decide_lending(
    snapshot: Snapshot, offered: Sequence[Window], needed: Sequence[Use], repaid_at: dict[str, float]
) -> Lending:
    """`repaid_at` is when the work that is running will have given each lent service its memory back."""
    now = snapshot.now
    new = [use for use in needed if not use.window.is_open]
    is_any_starting = any(service.is_starting for service in snapshot.ledger.services)
    lending = Lending(
        loans=[Loan(use.window.lender.name, use.start_at, use.end_at) for use in new],
        lend=[use.window.lender.name for use in new if use.start_at == now and not is_any_starting],
        restore=[],
        kept_until={},
    )
    for lender in (lender for lender in snapshot.lenders if lender.is_away):
        own = [window for window in offered if window.lender is lender]
        end_at = max([repaid_at[lender.name], *(u.end_at for u in needed if u.window.is_open and u.window in own)])
        if end_at == now and lender.state is LenderState.LENT:
            earlier = snapshot.day.kept_until if snapshot.day else {}
            lending.kept_until[lender.name] = kept_until = earlier.get(lender.name, now + lender.keep_s)
            end_at = _unneeded_loan_end(own, kept_until, now, is_trusted=lender.demand.is_trusted)
        if end_at <= now or lender.state is LenderState.WANTED:
            lending.restore.append(lender.name)
        if end_at > now:
            lending.loans.append(Loan(lender.name, now, end_at))
    lending.loans.sort(key=lambda loan: loan.start_at)
    return lending


def _unneeded_loan_end(windows: Sequence[Window], kept_until: float, now: float, *, is_trusted: bool) -> float:
    """Keep it a while for the next job, or all through the quiet stretch if there is no swap to spare for that job."""
    if not (windows and windows[0].is_open):
        return now if is_trusted else kept_until
    spare_at = windows[0].lender.next_swap_at(planned=len(windows) - 1)
    is_worth_keeping = is_trusted and (spare_at is None or spare_at > now)
    return windows[0].closes_at if is_worth_keeping else min(kept_until, windows[0].closes_at)
