"""Which waiting claims are granted now. This is the ledger's last word, and it never waits for a search.

Claims go by priority, then age, and the first that must wait for running work gets a reservation. The day plan
adds to that: it may reorder the jobs that it knows, hold one back, or let one use a lent service's memory.
Claims that are newer than it take their places by rank, and a plan that has expired counts for nothing.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from hostd.core.claims import HOST, Amounts, Grant
from hostd.core.leases import Lease, outermost
from hostd.core.reasons import BeingPlanned, NeedsMemory, Reason, WaitsForJobs, WaitsForQuiet
from hostd.planner.admit.headroom import Room
from hostd.planner.admit.reservation import Release, Reservation, reserve
from hostd.planner.day_plan import Booking
from hostd.planner.lenders import LenderState
from hostd.planner.placement import placements
from hostd.planner.snapshot import Snapshot, Waiter

__all__ = ["Decision", "Snapshot", "Waiter", "plan", "plan_with_line"]

Decision = Grant | Reason

_LONGEST_WAIT_FOR_PLAN_S = 2


def plan(snapshot: Snapshot) -> dict[str, Decision]:
    """Return a grant or a reason for every waiter, by key, in the order decided."""
    return _Round(snapshot).decide()


def plan_with_line(snapshot: Snapshot) -> tuple[dict[str, Decision], Waiter | None]:
    """Also return the first in line, for whom room is kept."""
    deciding = _Round(snapshot)
    return deciding.decide(), deciding.first_in_line


class _Round:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._day = snapshot.day if snapshot.day and not snapshot.day.is_expired(snapshot.now) else None
        self._bookings = self._day.waiting if self._day else {}
        self._room = Room(snapshot.ledger)
        self._reservation: Reservation | None = None
        self._granted: list[Release] = []

    @property
    def first_in_line(self) -> Waiter | None:
        return self._reservation.waiter if self._reservation else None

    def decide(self) -> dict[str, Decision]:
        leases, waiters = self._snapshot.ledger.leases, self._snapshot.in_order_of(self._day)
        decisions: dict[str, Decision] = {}

        # Nested claims go first and never queue: the lease around them cannot end until they have.
        drawn_by_family: dict[str, Amounts] = {}
        for waiter in waiters:
            if parent := leases.get(waiter.parent_id or ""):
                drawn = drawn_by_family.setdefault(outermost(parent, leases).id, Counter())
                decisions[waiter.key] = decision = self._decide_nested(waiter, parent, drawn)
                if isinstance(decision, Grant):
                    self._room.take(decision)
                    drawn.update(decision.drawn)

        for waiter in waiters:
            if waiter.key not in decisions:
                decisions[waiter.key] = self._decide(waiter)
        return decisions

    def _decide(self, waiter: Waiter) -> Decision:
        options = placements(waiter.claim, self._snapshot.ledger)
        if isinstance(options, Reason):
            return options
        if waiter.after:
            return WaitsForJobs(waiter.after)
        decision = self._choose(waiter, options, lambda option: self._objection(waiter, option))
        if isinstance(decision, Grant):
            self._grant(waiter, decision)
            return decision
        if self._reservation is None and waiter.may_wait and not (self._day and self._day.awaits_loan(waiter.key)):
            self._reservation = reserve(waiter, options, self._snapshot, self._room, self._granted)
        wait = self._booking(waiter).wait
        return wait if isinstance(wait, WaitsForQuiet) and isinstance(decision, NeedsMemory) else decision

    def _booking(self, waiter: Waiter) -> Booking:
        return self._bookings.get(waiter.key, Booking())

    def _grant(self, waiter: Waiter, grant: Grant) -> None:
        self._room.take(grant)
        if not waiter.claim.is_lasting:
            self._granted.append((waiter.forecast.typical_s if waiter.forecast else 0, grant.amounts))
        if self._reservation:
            self._reservation.passed += grant.amounts

    def _choose(self, waiter: Waiter, options: list[Grant], objection: Callable[[Grant], Reason | None]) -> Decision:
        """Return the fitting option on the planned card or else the emptiest, or what stands in the way there."""
        planned_card = self._booking(waiter).card if self._day and self._day.is_firm else None
        reasons = []
        for option in sorted(options, key=lambda each: (each.card != planned_card, -self._room.left_on_card(each))):
            reason = self._room.obstacle(waiter.claim, option) or objection(option)
            if not reason:
                return option
            reasons.append(reason)
        return reasons[0]

    def _objection(self, waiter: Waiter, option: Grant) -> Reason | None:
        """Return why `option` should not be granted, although there is room for it."""
        reservation, behind = self._reservation, None
        if reservation and not self._is_planned_to_pass(waiter, reservation.waiter):
            behind = reservation.objection(waiter, option)
        return behind or self._hold(waiter) or self._owed(waiter, option)

    def _starts_now(self, waiter: Waiter) -> bool:
        return self._day is not None and self._day.starts_now(waiter.key, self._snapshot.now)

    def _is_planned_to_pass(self, waiter: Waiter, first: Waiter) -> bool:
        is_trusted = self._day is not None and self._day.is_firm and waiter.forecast is not None
        may_be_passed = self._booking(first).start_at is not None and not first.is_starved(self._snapshot.now)
        return is_trusted and may_be_passed and self._starts_now(waiter)

    def _hold(self, waiter: Waiter) -> Reason | None:
        if self._day is None or self._starts_now(waiter) or waiter.claim.may_use_floor or waiter.restores:
            return None
        if booking := self._bookings.get(waiter.key):
            return booking.wait
        is_new = self._snapshot.now - waiter.rank.queued_at < _LONGEST_WAIT_FOR_PLAN_S
        return BeingPlanned(_LONGEST_WAIT_FOR_PLAN_S) if self._day.is_firm and waiter.may_wait and is_new else None

    def _owed(self, waiter: Waiter, option: Grant) -> Reason | None:
        """Lent memory is only for the jobs that the plan puts on it, and only until a request comes."""
        if waiter.restores or waiter.claim.may_use_floor:
            return None
        lent = {
            lender.name: lender.frees
            for lender in self._snapshot.lenders
            if lender.state is LenderState.WANTED or (lender.is_away and not self._starts_now(waiter))
        }
        return self._room.owed(waiter.claim, option, lent) if lent else None

    def _decide_nested(self, waiter: Waiter, parent: Lease, already_drawn: Amounts) -> Decision:
        claim, ledger = waiter.claim, self._snapshot.ledger
        spare = ledger.spare_within(parent) - already_drawn
        if claim.may_use_floor:
            return Grant(claim.on(None), drawn=claim.on(None) & spare)
        if claim.is_guess:
            claim = replace(claim, memory_bytes=min(claim.memory_bytes, spare[HOST]))
        if parent.grant.card is not None:
            claim = replace(claim, cards=(parent.grant.card,))
        options = placements(claim, ledger)
        if isinstance(options, Reason):
            return options
        drawing = [replace(option, drawn=option.amounts & spare) for option in options]
        return self._choose(replace(waiter, claim=claim), drawing, lambda option: self._owed(waiter, option))
