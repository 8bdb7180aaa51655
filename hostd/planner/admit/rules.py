"""The rules that grant one waiter its claim, or give it a reason, after all that went before it.

The first waiter that must wait for running work gets a reservation. The day plan adds to that: it may hold a job back,
let it pass, or let it use a lent service's memory. A plan that has expired counts for nothing.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from hostd.core.claims import HOST, Amounts, Grant
from hostd.core.leases import Lease, outermost
from hostd.core.ledger import BoxKind, ServiceHolding
from hostd.core.reasons import (
    BeingPlanned,
    Blocked,
    Evicting,
    LoanFailed,
    NeedsMemory,
    ReadingMissing,
    Reason,
    WaitsForQuiet,
    WaitsForService,
)
from hostd.planner.admit.headroom import Headroom, starting_reason
from hostd.planner.admit.reservation import Release, Reservation, reserve
from hostd.planner.admit.starts import claims_to_grow
from hostd.planner.day_plan import Booking
from hostd.planner.lenders import LenderState
from hostd.planner.placement import placements
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Load, Start, Waiter

Decision = Grant | Reason

_LONGEST_WAIT_FOR_PLAN_S = 2
_MUST_UNLOAD = "must first unload the models of its earlier work"


class Rules:
    """One pass down the line. It keeps what has been granted and reserved so far."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._ledger = snapshot.ledger
        self._day = snapshot.line.day
        self._room = Headroom(snapshot.ledger)
        self._reservation: Reservation | None = None
        self._granted: list[Release] = []
        self._drawn_by_family: dict[str, Amounts] = {}
        self._is_a_service_short = False
        self._for_gpu_work_bytes = 0
        self.evict: dict[str, int] = {}

    def decide(self, waiter: Waiter) -> Decision:
        if waiter.growth:
            return self._decide_growth(waiter, waiter.growth)
        if parent := self._ledger.leases.get(waiter.parent_id or ""):
            decision = self._snapshot.blocker(waiter) or self._decide_nested(waiter, parent)
        else:
            decision = self._decide_claim(self._snapshot.discounted(waiter))
            if isinstance(decision, Grant) and waiter.service:
                whole = waiter.claim.on(decision.card)  # of which its service holds the models that it has loaded
                decision = Grant(whole, decision.card, drawn=whole - decision.amounts)
        if isinstance(decision, Grant) and waiter.claim.uses_gpu:
            return self._eviction_before(waiter, decision) or decision
        return decision

    def has_a_chance(self, waiter: Waiter) -> bool:
        """Whether `decide` would grant it or reserve for it. This takes nothing."""
        decision, reservation = self._weigh(self._snapshot.discounted(waiter))
        return isinstance(decision, Grant) or reservation is not None

    def _decide_claim(self, waiter: Waiter) -> Decision:
        decision, reservation = self._weigh(waiter)
        self._reservation = self._reservation or reservation
        if isinstance(decision, Reason):
            return self._in_terms_of_loans(waiter, decision)
        self._room.take(decision)
        if not waiter.claim.is_lasting:
            self._granted.append((waiter.forecast.typical_s if waiter.forecast else 0, decision.amounts))
        if self._reservation:
            self._reservation.passed += decision.amounts
        return decision

    def _weigh(self, waiter: Waiter) -> tuple[Decision, Reservation | None]:
        options, blocker = placements(waiter.claim, self._ledger), self._blocker(waiter)
        if isinstance(options, Reason):
            # A job's service goes first, since one that has left the config has taken its slots with it.
            is_hopeless = options.is_final and not isinstance(blocker, WaitsForService)
            return options if is_hopeless else blocker or options, None
        if blocker:
            return blocker, None
        decision = self._choose(waiter, options, self._objection)
        awaits_loan = self._day is not None and self._day.awaits_loan(waiter.key)
        if isinstance(decision, Grant) or self._reservation or not waiter.may_wait or awaits_loan:
            return decision, None
        return decision, reserve(waiter, options, self._snapshot, self._room, self._granted)

    def _blocker(self, waiter: Waiter) -> Blocked | None:
        blocker = self._snapshot.blocker(waiter)
        if blocker is None and waiter.service:
            service = self._snapshot.services[waiter.service.name]
            # One job after another would keep its models loaded, and a start that lacks their memory waiting.
            if service.is_unloading or (service.has_leftovers and self._is_a_service_short):
                return WaitsForService(waiter.service.name, _MUST_UNLOAD)
        return blocker

    def _choose(
        self, waiter: Waiter, options: list[Grant], objection: Callable[[Waiter, Grant], Reason | None]
    ) -> Decision:
        """Return the fitting option on the planned card or else the emptiest, or what stands in the way there."""
        planned_card = self._booking(waiter).card if self._day and self._day.is_firm else None
        reasons = []
        for option in sorted(options, key=lambda each: (each.card != planned_card, -self._room.left_on_card(each))):
            reason = self._room.obstacle(waiter.claim, option) or objection(waiter, option)
            if not reason:
                return option
            reasons.append(reason)
        return reasons[0]

    def _objection(self, waiter: Waiter, option: Grant) -> Reason | None:
        """Return why `option` should not be granted, although there is room for it."""
        reservation, behind = self._reservation, None
        if reservation and not self._is_planned_to_pass(waiter, reservation.waiter):
            behind = reservation.objection(waiter, option)
        return self._snapshot.alarm or behind or self._hold(waiter) or self._owed(waiter, option)

    def _booking(self, waiter: Waiter) -> Booking:
        return self._day.waiting.get(waiter.key, Booking()) if self._day else Booking()

    def _starts_now(self, waiter: Waiter) -> bool:
        return self._day is not None and self._day.starts_now(waiter.key, self._snapshot.now)

    def _is_planned_to_pass(self, waiter: Waiter, first: Waiter) -> bool:
        is_trusted = self._day is not None and self._day.is_firm and waiter.forecast is not None
        may_be_passed = self._booking(first).start_at is not None and not first.is_starved(self._snapshot.now)
        return is_trusted and may_be_passed and self._starts_now(waiter)

    def _hold(self, waiter: Waiter) -> Reason | None:
        if self._day is None or self._starts_now(waiter) or waiter.claim.may_use_floor or waiter.growth:
            return None
        if booking := self._day.waiting.get(waiter.key):
            return booking.wait
        is_new = self._snapshot.now - waiter.rank.queued_at < _LONGEST_WAIT_FOR_PLAN_S
        return BeingPlanned(_LONGEST_WAIT_FOR_PLAN_S) if self._day.is_firm and waiter.may_wait and is_new else None

    def _owed(self, waiter: Waiter, option: Grant) -> Reason | None:
        """Lent memory is only for the jobs that the plan puts on it, and only until a request comes."""
        if waiter.growth or waiter.claim.may_use_floor:
            return None
        lent = {
            lender.name: lender.frees
            for lender in self._snapshot.lenders
            if lender.state is LenderState.WANTED or (lender.is_away and not self._starts_now(waiter))
        }
        return self._room.owed(waiter.claim, option, lent) if lent else None

    def _in_terms_of_loans(self, waiter: Waiter, reason: Reason) -> Reason:
        """A job that lacks a lender's memory is told when the loan should come, or why it has not."""
        wait = self._booking(waiter).wait
        if not (isinstance(wait, WaitsForQuiet) and isinstance(reason, NeedsMemory | WaitsForQuiet)):
            return reason
        failure = next((each.failure for each in self._snapshot.lenders if each.name == wait.service), None)
        return LoanFailed(wait.service, failure) if failure else wait

    def _decide_nested(self, waiter: Waiter, parent: Lease) -> Decision:
        """A nested claim is part of work that is running already, so neither a reservation nor the guard holds it."""
        drawn = self._drawn_by_family.setdefault(outermost(parent, self._ledger.leases).id, Counter())
        claim, spare = waiter.claim, self._ledger.spare_within(parent) - drawn
        if claim.is_guess:
            claim = replace(claim, memory_bytes=min(claim.memory_bytes, spare[HOST]))
        if parent.grant.card is not None:
            claim = replace(claim, cards=(parent.grant.card,))
        options = [Grant(claim.on(None))] if claim.may_use_floor else placements(claim, self._ledger)
        if isinstance(options, Reason):
            return options
        drawing = [replace(option, drawn=option.amounts & spare) for option in options]
        decision = (
            drawing[0] if claim.may_use_floor else self._choose(replace(waiter, claim=claim), drawing, self._owed)
        )
        if isinstance(decision, Grant):
            self._room.take(decision)
            drawn.update(decision.drawn)
        return decision

    def _decide_growth(self, waiter: Waiter, growth: Start | Load) -> Decision:
        """Services grow one at a time. The grant is all that the service may then hold."""
        name, service = growth.service, self._snapshot.services[growth.service]
        size = growth.final_size(service.held, self._ledger.headroom_later())
        if size.keys() - self._ledger.pools.keys():
            return ReadingMissing(self._ledger.gpu_source)
        if service.is_unloading:
            return WaitsForService(name, _MUST_UNLOAD)
        by_pool = [
            self._decide_claim(replace(waiter, claim=each)) for each in claims_to_grow(name, size, self._snapshot)
        ]
        others = (starting_reason(each) for each in self._room.starting if each.name != name)
        if reason := next(others, None) or next((each for each in by_pool if isinstance(each, Reason)), None):
            self._is_a_service_short |= isinstance(reason, NeedsMemory)
            return reason
        self._room.starting.append(ServiceHolding(name, service.held, is_starting=True, share=size))
        return Grant(size)

    def _eviction_before(self, waiter: Waiter, grant: Grant) -> Evicting | None:
        """CUDA sees only MemFree of unified memory. Where that is short, GPU work starts after one eviction."""
        free_bytes = self._ledger.pools[HOST].free_bytes
        self._for_gpu_work_bytes += (grant.amounts - grant.drawn)[HOST]
        if self._ledger.kind is not BoxKind.UNIFIED or free_bytes is None or not self._for_gpu_work_bytes:
            return None
        short_bytes = max(0, self._for_gpu_work_bytes + self._ledger.promised_to_gpu_work() - free_bytes)
        if self._snapshot.evictions.get(waiter.key, not (short_bytes and self._snapshot.can_evict)):
            return None
        self.evict[waiter.key] = self._for_gpu_work_bytes
        return Evicting(short_bytes)
