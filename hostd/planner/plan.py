"""Which waiting claims are granted now.

Claims go by priority, then age. The first that must wait for running work gets a reservation: later claims may pass
it only while they, together with all that passed it before, leave room for it once the older leases have ended.
A claim that running work could never make room for gets no reservation, since holding others back would not help it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hostd.core.claims import HOST, Amounts, Claim, Grant, Rank, Slot
from hostd.core.leases import Lease, outermost
from hostd.core.ledger import Ledger, total
from hostd.core.reasons import Behind, Reason
from hostd.planner.placement import placements
from hostd.planner.room import Room

Decision = Grant | Reason


@dataclass(frozen=True)
class Waiter:
    key: str
    label: str  # how other waiters' reasons name it
    claim: Claim
    rank: Rank
    may_wait: bool = True
    parent_id: str | None = None  # the lease from inside which the claim was made


@dataclass(frozen=True)
class Snapshot:
    ledger: Ledger
    waiters: Sequence[Waiter]


def plan(snapshot: Snapshot) -> dict[str, Decision]:
    """Return a grant or a reason for every waiter, by key, in the order decided."""
    ledger = snapshot.ledger
    room = Room(ledger)
    decisions: dict[str, Decision] = {}
    waiters = sorted(snapshot.waiters, key=lambda waiter: waiter.rank)

    # Nested claims go first and never queue: the lease around them cannot end until they have.
    drawn_by_family: dict[str, Amounts] = {}
    for waiter in waiters:
        if parent := ledger.leases.get(waiter.parent_id or ""):
            drawn = drawn_by_family.setdefault(outermost(parent, ledger.leases).id, Counter())
            decisions[waiter.key] = decision = _decide_nested(waiter.claim, parent, drawn, ledger, room)
            if isinstance(decision, Grant):
                room.take(decision)
                drawn.update(decision.drawn)

    reservation: _Reservation | None = None
    for waiter in waiters:
        if waiter.key in decisions:
            continue
        options = placements(waiter.claim, ledger)
        if isinstance(options, Reason):
            decisions[waiter.key] = options
            continue
        decisions[waiter.key] = decision = _choose(waiter.claim, options, room, reservation)
        if isinstance(decision, Grant):
            room.take(decision)
            if reservation:
                reservation.passed += decision.amounts
        elif reservation is None and waiter.may_wait:
            reservation = _reserve(waiter, options, ledger, room)
    return decisions


@dataclass
class _Reservation:
    waiter: Waiter
    options: list[Grant]
    room_later: dict[str, int]
    passed: Amounts

    def objection(self, claim: Claim, grant: Grant) -> Reason | None:
        """Return why `grant` may not pass, if it may not."""
        if claim.may_use_floor and (claim.is_lasting or not self.passed[Slot.CPU_ENCODE]):
            return None  # renders always get through, but one at a time, so that each gap is the waiter's chance
        shortfalls = [self._shortfall(option, grant) for option in self.options]
        if not all(shortfalls):
            return None
        [(resource, short)] = shortfalls[0].most_common(1)
        return Behind(self.waiter.label, resource, short, is_slot=resource in list(Slot))

    def _shortfall(self, option: Grant, passing: Grant) -> Amounts:
        needed = option.amounts + self.passed + passing.amounts
        contested = option.amounts.keys() & passing.amounts.keys()
        return +Counter({name: needed[name] - self.room_later[name] for name in contested})


def _reserve(waiter: Waiter, options: list[Grant], ledger: Ledger, room: Room) -> _Reservation | None:
    later = room.later(waiter.claim)
    reachable = [each for each in options if all(need <= later.get(name, 0) for name, need in each.amounts.items())]
    if not reachable:
        return None
    passed = total(
        account.granted
        for account in ledger.accounts
        if not account.is_lasting and _has_passed(account.leases[0], waiter.rank)
    )
    return _Reservation(waiter, reachable, later, passed)


def _has_passed(lease: Lease, rank: Rank) -> bool:
    return rank < lease.rank and lease.granted_at >= rank.queued_at


def _choose(claim: Claim, options: list[Grant], room: Room, reservation: _Reservation | None) -> Decision:
    """Return the fitting option on the emptiest card, or what stands in the way on that card."""
    reasons = []
    for option in sorted(options, key=room.left_on_card, reverse=True):
        reason = room.obstacle(claim, option) or (reservation and reservation.objection(claim, option))
        if not reason:
            return option
        reasons.append(reason)
    return reasons[0]


def _decide_nested(claim: Claim, parent: Lease, already_drawn: Amounts, ledger: Ledger, room: Room) -> Decision:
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
    return _choose(claim, [replace(option, drawn=option.amounts & spare) for option in options], room, None)
