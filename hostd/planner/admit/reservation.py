"""The room that is kept for the first claim that must wait for running work.

Later claims may pass it while they, together with all that passed it before, leave room for it once the older leases
have ended, or if they will be over before it could start. A claim that running work could never make room for gets no
reservation, since holding others back would not help it.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from hostd.core.claims import Amounts, Grant, Rank, Slot
from hostd.core.leases import Lease
from hostd.core.ledger import total
from hostd.core.reasons import Behind, Reason
from hostd.planner.admit.headroom import Headroom
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter

Return = tuple[float, Amounts]  # in how many seconds, and what


@dataclass
class Reservation:
    waiter: Waiter
    options: list[Grant]
    room_later: dict[str, int]
    passed: Amounts
    gap_s: float  # it cannot start sooner than this
    slots: Collection[str]

    def objection(self, passer: Waiter, grant: Grant) -> Reason | None:
        """Return why `grant` may not pass, if it may not."""
        claim = passer.claim
        if claim.may_use_floor and (claim.is_lasting or not self.passed[Slot.CPU_ENCODE]):
            return None  # renders always get through, but one at a time, so that each gap is the waiter's chance
        if not claim.is_lasting and passer.length_s <= self.gap_s:
            return None
        shortfalls = [self._shortfall(option, grant) for option in self.options]
        if not all(shortfalls):
            return None
        [(resource, short)] = shortfalls[0].most_common(1)
        return Behind(self.waiter.label, resource, short, is_slot=resource in self.slots)

    def _shortfall(self, option: Grant, passing: Grant) -> Amounts:
        needed = option.amounts + self.passed + passing.amounts
        contested = option.amounts.keys() & passing.amounts.keys()
        return +Counter({name: needed[name] - self.room_later[name] for name in contested})


def reserve(
    waiter: Waiter,
    options: list[Grant],
    snapshot: Snapshot,
    room: Headroom,
    just_granted: Iterable[Return],
    from_services: Amounts,
) -> Reservation | None:
    later = {name: amount + from_services[name] for name, amount in room.later(waiter).items()}
    reachable = [option for option in options if _fits(option, later)]
    if not reachable:
        return None
    running = [account for account in snapshot.ledger.accounts if not account.is_lasting]
    passed = total(each.granted for each in running if _has_passed(each.leases[0], waiter.rank_at(snapshot.now)))
    releases = [(0.0, from_services + snapshot.ledger.late), *just_granted]
    for account in running:
        run, elapsed_s = snapshot.run_of(account), snapshot.now - account.leases[0].granted_at
        is_cut_short = run.stopping_since is not None or (run.preemptible and waiter.growth)
        releases.append((0 if is_cut_short else run.typical_s - elapsed_s, account.held))
    # Forecasts can be wrong time after time, so a job that has waited too long stops relying on them.
    gap_s = 0 if waiter.is_starved(snapshot.now) else _gap_s(reachable, room.left(waiter), releases)
    return Reservation(waiter, reachable, later, passed, gap_s, snapshot.ledger.slots)


def _gap_s(options: list[Grant], left: dict[str, int], releases: list[Return]) -> float:
    """Work that is overdue, or whose end is unknown, may end at any moment."""
    room = Counter(left)
    for left_s, amounts in sorted([(0, Counter()), *releases], key=lambda release: release[0]):
        room.update(amounts)
        if any(_fits(option, room) for option in options):
            return left_s
    return 0


def _fits(option: Grant, room: dict[str, int]) -> bool:
    return all(need <= room.get(name, 0) for name, need in option.amounts.items())


def _has_passed(lease: Lease, rank: Rank) -> bool:
    return rank < lease.rank and lease.granted_at >= rank.queued_at
