"""Which windows of lending a plan may use, and which loans it then turns out to need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hostd.planner.clock import merged
from hostd.planner.day.layout import Layout, Task, Worth
from hostd.planner.day_plan import Loan
from hostd.planner.lenders import Lender, LenderState, Window, windows, within_swap_limit
from hostd.planner.snapshot import Snapshot

_MOST_WINDOWS_WEIGHED = 5


@dataclass(frozen=True)
class Use:
    """The part of a window in which jobs need the service's memory."""

    window: Window
    start_at: float
    end_at: float
    borrowers: list[Task]


def choose_windows(offered: Sequence[Window], worth_with: Callable[[Sequence[Window]], Worth]) -> list[Window]:
    """Where a service has more windows than swaps, keep those that add most and soonest, and then the longest.

    The quiet ones come first, so a risky loan never takes a swap that one of them needs.
    """
    chosen = []
    for name in dict.fromkeys(window.lender.name for window in offered):
        own = [window for window in offered if window.lender.name == name]
        if within_swap_limit(own) != own:
            others = [window for window in offered if window.lender.name != name]
            own = _best_first([each for each in own if each.is_quiet or each.is_open], others, worth_with) + [
                each for each in own if not (each.is_quiet or each.is_open)
            ]
        chosen += within_swap_limit(own)
    return chosen


def _best_first(
    own: list[Window], others: list[Window], worth_with: Callable[[Sequence[Window]], Worth]
) -> list[Window]:
    ranked = [window for window in own if window.is_open]
    left = sorted((each for each in own if not each.is_open), key=lambda each: each.opens_at - each.closes_at)
    while left and len(ranked) < _MOST_WINDOWS_WEIGHED:
        worth = worth_with([*others, *ranked])
        gains = [(worth_with([*others, *ranked, each]), each) for each in left[:_MOST_WINDOWS_WEIGHED]]
        most, soonest = max(gains, key=lambda gain: (gain[0], -gain[1].opens_at))
        ranked.append(soonest if most > worth else left[0])
        left.remove(ranked[-1])
    return ranked + left


def uses(lent: Sequence[Window], layout: Layout) -> list[Use]:
    """Give each window back wherever the jobs can do without it. Those that cost a swap are given back first."""
    timeline = layout.timeline.copy()
    found = []
    for window in sorted(lent, key=lambda window: (window.is_open, -window.lender.wake_s)):
        loan = layout.packing.need(window.lender.frees)
        short = {
            task: [
                span
                for start_at, end_at in place.pieces
                if start_at < window.closes_at and end_at > window.opens_at
                for span in timeline.shortages(loan, max(start_at, window.opens_at), min(end_at, window.closes_at))
            ]
            for task, place in layout.places.items()
            if place.start_at < window.closes_at and place.end_at > window.opens_at
            if place.need.top_bits & loan.top_bits and not task.uses_floor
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


def decide_lending(snapshot: Snapshot, needed: Sequence[Use], repaid_at: Callable[[Lender], float]) -> Lending:
    """`repaid_at` says when the work that is running will have given a lent service its memory back."""
    now = snapshot.now
    loans = [Loan(use.window.lender.name, use.start_at, use.end_at) for use in needed if not use.window.is_open]
    is_any_starting = any(service.is_starting for service in snapshot.ledger.services)
    lend = [loan.service for loan in loans if loan.start_at == now and not is_any_starting]
    under_way = sorted((use for use in needed if use.window.is_open), key=lambda use: use.end_at)
    needed_until = {use.window.lender.name: use.end_at for use in under_way}
    kept_before = snapshot.day.kept_until if snapshot.day else {}
    restore, kept_until = [], {}
    for lender in (lender for lender in snapshot.lendable if lender.is_away):
        end_at = max(repaid_at(lender), needed_until.get(lender.name, now))
        if end_at == now and lender.state is LenderState.LENT:
            kept_until[lender.name] = kept_before.get(lender.name, now + lender.keep_s)
            end_at = _unneeded_loan_end(lender, kept_until[lender.name], snapshot)
        if end_at <= now or lender.state is LenderState.WANTED:
            restore.append(lender.name)
        if end_at > now:
            loans.append(Loan(lender.name, now, end_at))
    return Lending(_joined(loans), lend, restore, kept_until)


def _joined(loans: Sequence[Loan]) -> list[Loan]:
    """A loan that runs on from one window into the next is one loan."""
    by_service = (
        Loan(name, *span)
        for name in dict.fromkeys(loan.service for loan in loans)
        for span in merged((loan.start_at, loan.end_at) for loan in loans if loan.service == name)
    )
    return sorted(by_service, key=lambda loan: loan.start_at)


def _unneeded_loan_end(lender: Lender, kept_until: float, snapshot: Snapshot) -> float:
    """Keep it a while for the next job, or all through the quiet stretch if there is no swap to spare for that job."""
    ahead = windows(lender, snapshot.now, snapshot.utc_offset_s, is_needed=True, with_risk=True)
    if not (ahead and ahead[0].is_open):
        return snapshot.now
    spare_at = lender.next_swap_at(planned=sum(each.is_quiet for each in ahead[1:]))
    is_worth_keeping = ahead[0].is_quiet and lender.demand.is_trusted and (spare_at is None or spare_at > snapshot.now)
    return ahead[0].closes_at if is_worth_keeping else min(kept_until, ahead[0].closes_at)
