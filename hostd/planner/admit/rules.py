"""The rules that grant one waiter its claim, or give it a reason, after all that went before it.

The first waiter that must wait for running work gets a reservation. The day plan adds to that: it may hold a job back,
let it pass, or let it use a lent service's memory. A plan that has expired counts for nothing.

A service makes room for one waiter at a time: the first for which it can. So do preemptible jobs, and until that
waiter has started, no other may have what they free.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from hostd.core.claims import HOST, Amounts, Grant, Slot
from hostd.core.leases import Lease, outermost
from hostd.core.ledger import BoxKind, ServiceHolding, total
from hostd.core.reasons import (
    BeingPlanned,
    Blocked,
    Evicting,
    LoanFailed,
    MemoryHeld,
    NeedsMemory,
    NeedsSlot,
    Reason,
    ServiceStarting,
    WaitsForPlace,
    WaitsForQuiet,
    WaitsForService,
    WaitsForTurn,
)
from hostd.core.swaps import Departure, Interruption
from hostd.core.units import GIB
from hostd.planner.admit.headroom import Headroom, missing_reading, starting_reason
from hostd.planner.admit.interruptions import Preemption, find_preemption, victims, with_more
from hostd.planner.admit.reservation import Reservation, Return, reserve
from hostd.planner.admit.starts import claims_to_grow, final_size, together
from hostd.planner.admit.swaps import Trade, figures, find_trade, has_a_turn, releasable, trade_for_a_place
from hostd.planner.day_plan import Booking
from hostd.planner.lenders import LenderState
from hostd.planner.placement import placements
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Load, Start, Waiter

Decision = Grant | Reason

_LONGEST_WAIT_FOR_PLAN_S = 2
_SMALL_JOB_BYTES = GIB
_MUST_UNLOAD = "must first unload the models of its earlier work"


class _Verdict(NamedTuple):
    decision: Decision
    reservation: Reservation | None = None
    trade: Trade | None = None
    preemption: Preemption | None = None


class Rules:
    """One pass down the line. It keeps what has been granted and reserved so far."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._ledger = snapshot.ledger
        self._day = snapshot.line.day
        self._room = Headroom(snapshot)
        self._reservation: Reservation | None = None
        self._granted: list[Return] = []
        self._drawn_by_family: dict[str, Amounts] = {}
        self._is_a_service_short = False
        self._for_gpu_work_bytes = 0
        self._trades: list[Trade] = []
        self._preemption: Preemption | None = None
        self._freed_room: Reservation | None = None  # what is kept for the waiter of that preemption
        self._victims_for_jobs = victims(snapshot, self._day.interruptible if self._day else ())
        self._turn_taker: str | None = None
        self.evict: dict[str, int] = {}
        self.expected_at: dict[str, float] = {}

    def departures(self) -> dict[str, Departure]:
        """Call after the pass. No service begins to leave during a start, or while room may yet come without that."""
        snapshot = self._snapshot
        departures: dict[str, Departure] = {}
        working = {lease.service for lease in self._ledger.leases.values()}
        will_unload = any(each.has_leftovers and name not in working for name, each in snapshot.services.items())
        for trade in self._trades:
            may_get_room = self._ledger.late or (trade.waiter.growth and will_unload)
            must_wait = trade.at > snapshot.now or self._room.starting or may_get_room
            departures |= (trade.as_far_as_begun() if must_wait else trade).departures()
        return departures

    def interruptions(self) -> dict[str, Interruption]:
        """Call after the pass."""
        return self._preemption.interruptions(self._snapshot) if self._preemption and not self._ledger.late else {}

    def may_take_turn(self, waiter: Waiter) -> bool:
        """Whether it is a job that could go first, as a service leaves."""
        if not has_a_turn(waiter, self._snapshot):
            return False
        return isinstance(self._weigh(self._snapshot.discounted(waiter), has_turn=True).decision, Grant)

    def give_turn(self, waiter: Waiter) -> Decision:
        self._turn_taker = waiter.key
        return self.decide(waiter)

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
        """Whether `decide` would grant it, or reserve or interrupt for it. This takes nothing."""
        verdict = self._weigh(self._snapshot.discounted(waiter))
        return isinstance(verdict.decision, Grant) or bool(verdict.reservation or verdict.preemption)

    def _decide_claim(self, waiter: Waiter) -> Decision:
        decision, reservation, trade, preemption = self._weigh(waiter, has_turn=waiter.key == self._turn_taker)
        if preemption:
            self._preempt(preemption)
        self._reservation = self._reservation or reservation
        self._adopt(trade)
        if waiter.growth and reservation:
            self.expected_at[waiter.key] = self._snapshot.now + reservation.gap_s
        if isinstance(decision, Reason):
            return self._in_terms_of_loans(waiter, decision)
        self._room.take(waiter, decision)
        if not waiter.claim.is_lasting:
            self._granted.append((waiter.run.typical_s, decision.amounts))
        for kept in filter(None, (self._reservation, self._freed_room)):
            kept.passed += decision.amounts
        return decision

    def _preempt(self, preemption: Preemption, trade: Trade | None = None) -> None:
        waiter, frees = preemption.waiter, preemption.frees + (trade.frees if trade else Counter())
        room = with_more(self._room.left(waiter), frees)
        self._preemption = preemption
        passed: Amounts = Counter({Slot.CPU_ENCODE: 1})  # as if one had, so that an encode has no right of way
        self._freed_room = Reservation(waiter, [preemption.option], room, passed, 0, self._ledger.slots)
        self._adopt(trade)

    def _preemption_for_job(self, waiter: Waiter, options: list[Grant]) -> Preemption | None:
        """The day plan weighs what a job is worth. It says which should start now, and which may give way to those."""
        if not (self._victims_for_jobs and self._starts_now(waiter)) or self._preemption or self._room.starting:
            return None
        unopposed = (option for option in options if not self._objection(waiter, option))
        return find_preemption(waiter, unopposed, self._room.left(waiter), self._victims_for_jobs)

    def _preempt_for_service(self, waiter: Waiter, need: Grant) -> Reason | None:
        """Services that are free to go do so first. Nothing stops while another starts, since that may upset it."""
        candidates, left, now = victims(self._snapshot), self._room.left(waiter), self._snapshot.now
        if not candidates or self._preemption or self._room.starting or self._snapshot.blocker(waiter):
            return None
        stopping = [each for each in candidates if each.is_stopping]
        for jobs in (stopping, candidates):
            trade, preemption = None, find_preemption(waiter, [need], left, jobs)
            if not preemption:
                trade = find_trade(waiter, [need], with_more(left, total(each.frees for each in jobs)), self._snapshot)
                if not trade or trade.at > now:
                    continue
                preemption = find_preemption(waiter, [need], with_more(left, trade.frees), jobs)
            if not preemption:
                return None
            self._preempt(preemption, trade)
            self.expected_at[waiter.key] = preemption.reason().start_at
            return preemption.reason()
        return None

    def _adopt(self, trade: Trade | None) -> None:
        if trade and all(trade.may_go_beside(each) for each in self._trades):
            self._trades.append(trade)

    def _find_trade(self, waiter: Waiter, options: list[Grant]) -> Trade | None:
        """Prefer services that no earlier waiter counts on, since a request need not wait its turn for those."""
        left, spoken_for = self._room.left(waiter), {name for each in self._trades for name in each.names}
        apart = find_trade(waiter, options, left, self._snapshot, spoken_for) if spoken_for and waiter.growth else None
        return apart or find_trade(waiter, options, left, self._snapshot)

    def _weigh(self, waiter: Waiter, *, has_turn: bool = False) -> _Verdict:
        options, blocker = placements(waiter.claim, self._ledger), self._blocker(waiter)
        if isinstance(options, Reason):
            # A job's service goes first, since one that has left the config has taken its slots with it.
            is_hopeless = options.is_final and not isinstance(blocker, WaitsForService)
            return _Verdict(options if is_hopeless else blocker or options)
        if blocker:
            return _Verdict(blocker)
        decision = self._choose(waiter, options, self._objection_to_turn if has_turn else self._objection)
        if isinstance(decision, Grant) or not waiter.may_wait:
            return _Verdict(decision)
        if isinstance(decision, NeedsMemory | NeedsSlot) and (preemption := self._preemption_for_job(waiter, options)):
            return _Verdict(preemption.reason(), preemption=preemption)
        return self._weigh_wait(waiter, options, decision)

    def _weigh_wait(self, waiter: Waiter, options: list[Grant], decision: Reason) -> _Verdict:
        trade, coming = None, releasable(waiter, self._snapshot) if waiter.growth else Counter()
        if isinstance(decision, NeedsMemory | ServiceStarting):
            trade = self._find_trade(waiter, options)
        if isinstance(decision, NeedsMemory):
            decision = self._in_terms_of_swaps(waiter, decision, trade, coming)
        if trade and not waiter.growth:  # nothing is kept for a job until the services are free to go
            is_due = trade.at <= self._snapshot.now and not (self._reservation or self._snapshot.alarm)
            trade, coming = (trade, trade.frees) if is_due else (None, coming)
        elif trade and trade.at > self._snapshot.now and trade.awaited_idle():
            trade = None  # its services may never be idle for long enough, so a later request may have them
        awaits_loan = not trade and self._day is not None and self._day.awaits_loan(waiter.key)
        if self._reservation or awaits_loan:
            return _Verdict(decision, trade=trade)
        return _Verdict(decision, reserve(waiter, options, self._snapshot, self._room, self._granted, coming), trade)

    def _in_terms_of_swaps(self, waiter: Waiter, shortage: NeedsMemory, trade: Trade | None, coming: Amounts) -> Reason:
        if trade:
            return trade.reason(shortage, self._snapshot.now)
        if not (isinstance(shortage, MemoryHeld) and waiter.growth):
            return shortage
        pool, own = shortage.pool, self._snapshot.services[waiter.growth.service]
        short_bytes = shortage.needed_bytes - self._room.later(waiter)[pool] - coming[pool]
        if short_bytes <= 0:  # once running work has ended, the services can make up the rest
            return NeedsMemory(**figures(shortage))
        others = (each for each in self._snapshot.lenders if each.name != waiter.growth.service)
        lenders = [each for each in others if not self._snapshot.services[each.name].is_on_demand and each.frees[pool]]
        if own.is_on_demand or own.is_released or total(each.frees for each in lenders)[pool] < short_bytes:
            return shortage
        held_bytes = {each.name: each.frees[pool] for each in lenders}
        return replace(shortage, held_by_services_bytes=held_bytes, could_borrow=True)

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
            reason = self._room.obstacle(waiter, option) or objection(waiter, option)
            if not reason:
                return option
            reasons.append(reason)
        return reasons[0]

    def _objection(self, waiter: Waiter, option: Grant) -> Reason | None:
        """Return why `option` should not be granted, although there is room for it."""
        reservation, behind = self._reservation, None
        if waiter.growth and self._snapshot.services[waiter.growth.service].is_on_demand:
            # It can be stopped again, so it need not leave room, except what is being freed for another just now.
            behind = self._trade_under_way(option)
        elif reservation and not self._is_planned_to_pass(waiter, reservation.waiter):
            behind = reservation.objection(waiter, option)
        behind = behind or self._wanted(waiter, option)
        return self._unrest(waiter, option) or behind or self._hold(waiter) or self._owed(waiter, option)

    def _objection_to_turn(self, waiter: Waiter, option: Grant) -> Reason | None:
        return self._unrest(waiter, option) or self._owed(waiter, option)

    def _wanted(self, waiter: Waiter, option: Grant) -> Reason | None:
        """Return why it may not have room that is being freed for another. It may be the very job that freed it."""
        if self._freed_room:
            return self._freed_room.objection(waiter, option)
        return self._trade_under_way(option) if waiter.preemptible else None

    def _unrest(self, waiter: Waiter, option: Grant) -> Reason | None:
        """vLLM sizes itself by what is free as it starts, and on unified memory any job changes that.

        A CPU encode may still go, since it can be a live stream's fallback.
        """
        is_large = waiter.is_job and not waiter.claim.may_use_floor and option.amounts[HOST] > _SMALL_JOB_BYTES
        if is_large and self._room.starting and self._ledger.kind is BoxKind.UNIFIED:
            return self._snapshot.alarm or starting_reason(self._room.starting[0])
        return self._snapshot.alarm

    def _trade_under_way(self, option: Grant) -> Reason | None:
        for trade in self._trades:
            if trade.is_imminent(self._snapshot.now) and option.amounts & trade.frees:
                [(pool, needed_bytes)] = option.amounts.most_common(1)
                return WaitsForTurn(pool, needed_bytes, 0, needed_bytes, trade.names, trade.at)
        return None

    def _booking(self, waiter: Waiter) -> Booking:
        return self._day.waiting.get(waiter.key, Booking()) if self._day else Booking()

    def _starts_now(self, waiter: Waiter) -> bool:
        return self._day is not None and self._day.starts_now(waiter.key, self._snapshot.now)

    def _is_planned_to_pass(self, waiter: Waiter, first: Waiter) -> bool:
        is_trusted = self._day is not None and self._day.is_firm and waiter.forecast is not None
        may_be_passed = self._booking(first).start_at is not None and not first.is_starved(self._snapshot.now)
        return is_trusted and may_be_passed and self._starts_now(waiter)

    def _uses_floor(self, waiter: Waiter) -> bool:
        return waiter.claim.may_use_floor or self._snapshot.floor_for(waiter) is not None

    def _hold(self, waiter: Waiter) -> Reason | None:
        if self._day is None or self._starts_now(waiter) or self._uses_floor(waiter) or waiter.growth:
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
            for lender in self._snapshot.lendable
            if lender.state is LenderState.WANTED or (lender.is_away and not self._starts_now(waiter))
        }
        return self._room.owed(waiter, option, lent) if lent else None

    def _in_terms_of_loans(self, waiter: Waiter, reason: Reason) -> Reason:
        """A job that lacks a lender's memory is told when the loan should come, or why it has not."""
        wait = self._booking(waiter).wait
        if not (isinstance(wait, WaitsForQuiet) and type(reason) in (NeedsMemory, MemoryHeld, WaitsForQuiet)):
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
            self._room.take(waiter, decision)
            drawn.update(decision.drawn)
        return decision

    def _decide_growth(self, waiter: Waiter, growth: Start | Load) -> Decision:
        """Services grow one at a time. The grant is all that the service may then hold."""
        name, service = growth.service, self._snapshot.services[growth.service]
        size = final_size(growth, self._snapshot)
        pools = {*size, growth.pool} if isinstance(growth, Load) else set(size)
        if pools - self._ledger.headroom().keys():
            return missing_reading(self._ledger)
        if service.is_unloading:
            return WaitsForService(name, _MUST_UNLOAD)
        if trade := trade_for_a_place(waiter, self._snapshot):
            self._adopt(trade)
            return WaitsForPlace(name, trade.at)
        claims = claims_to_grow(name, size, releasable(waiter, self._snapshot), self._snapshot)
        if reason := self._preempt_for_service(waiter, together(claims)):
            return reason
        by_pool = (self._decide_claim(replace(waiter, claim=each)) for each in claims)
        reasons = [each for each in by_pool if isinstance(each, Reason)]
        hopeless = (each for each in reasons if isinstance(each, MemoryHeld) and service.is_on_demand)
        others = (starting_reason(each) for each in self._room.starting if each.name != name)
        if reason := next(chain(hopeless, others, reasons), None):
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
