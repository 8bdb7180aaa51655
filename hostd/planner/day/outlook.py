"""A snapshot in the terms of a layout: the room ahead, the work that is running, and the tasks to place."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from hostd.core.claims import HOST, Amounts, Claim
from hostd.core.leases import Lease
from hostd.core.ledger import total
from hostd.core.reasons import Reason, WaitsForJobs
from hostd.core.units import MIB
from hostd.planner.day.layout import Layout, Task
from hostd.planner.day.timeline import Need, Packing, Timeline
from hostd.planner.day_plan import HORIZON_S
from hostd.planner.forecast.durations import UNKNOWN
from hostd.planner.lenders import Lender, Window, windows
from hostd.planner.placement import placements
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter

_LEEWAY_SHARE = 0.4  # of a cautious run's excess; about one run in five ends that much early


@dataclass(frozen=True)
class Running:
    lease: Lease
    held: Amounts
    expected_s: float  # left
    cautious_s: float
    is_open_ended: bool  # a plain lease, which its holder may keep for ever


class Outlook:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        ledger = snapshot.ledger
        self._packing = Packing([*ledger.pools, *ledger.slots])
        self._room = Counter(ledger.headroom_later())  # with nothing running, and every service awake
        self._room.subtract(total(lender.frees for lender in snapshot.lendable if lender.is_away))
        self.running = self._running()
        self.queue = self._queue()

    def windows(self) -> list[Window]:
        """Return every window in which a service might be lent."""
        now, utc_offset_s = self._snapshot.now, self._snapshot.utc_offset_s
        open_ended = total(each.held for each in self.running if each.is_open_ended)
        sure_room = self._packing.room(self._room) - self._packing.pack(open_ended)
        stuck = (task for task in self.queue if _may_borrow(task.waiter.claim) and not _fits(task.options, sure_room))
        needed = {name for task in stuck for name in self.lenders_for(task)}
        return [
            window
            for lender in self._snapshot.lendable
            for window in windows(lender, now, utc_offset_s, is_needed=lender.name in needed)
        ]

    def lenders_for(self, task: Task) -> list[str]:
        """Name the services that share a pool with `task`, the largest first, if lending them all would let it run."""
        room = self._packing.room(self._room) + sum(self._packing.pack(each.frees) for each in self._snapshot.lendable)
        needs = [need for need, _ in task.options if need.fits(room)]
        return [
            lender.name
            for lender in sorted(self._snapshot.lendable, key=lambda lender: -lender.frees.total())
            if any(need.top_bits & self._packing.need(lender.frees).top_bits for need in needs)
        ]

    def empty_layout(self, lent: Sequence[Window]) -> Layout:
        now = self._snapshot.now
        timeline = Timeline(now, self._packing.room(self._room))
        for window in lent:
            timeline.add(self._packing.pack(window.lender.frees), window.opens_at, window.closes_at)
        timeline.set_recalls(window.closes_at for window in lent)
        for each in self.running:
            timeline.book(self._packing.pack(each.held), now, each.expected_s, each.cautious_s)
        return Layout(timeline, self._packing, now + HORIZON_S)

    def set_last_starts(self, lent: Sequence[Window]) -> None:
        for task in self.queue:
            task.last_start_at = _last_start_at(task, lent)
            task.is_timed = task.ready_at - task.leeway_s <= task.last_start_at < inf

    def repaid_at(self, lender: Lender) -> float:
        """Return when enough of the running work should have ended for a lent service to wake."""
        room = self._room.copy()
        for each in sorted(self.running, key=lambda each: each.expected_s, reverse=True):
            room.subtract(each.held)
            if any(room[pool] < 0 and each.held[pool] for pool in lender.frees):
                return self._snapshot.now + each.expected_s
        return self._snapshot.now

    def _running(self) -> list[Running]:
        running = []
        for account in self._snapshot.ledger.accounts:
            if not account.is_lasting:
                lease, forecast = account.leases[0], self._snapshot.run_of(account).forecast
                elapsed_s = self._snapshot.now - lease.granted_at if forecast else 0
                left_s = (forecast or UNKNOWN).expected_s(elapsed_s), (forecast or UNKNOWN).cautious_s(elapsed_s)
                running.append(Running(lease, account.held, *left_s, is_open_ended=not (forecast or lease.job_id)))
        return running

    def _queue(self) -> list[Task]:
        now = self._snapshot.now
        waiters = [self._snapshot.discounted(each) for each in self._snapshot.waiters if self._is_to_be_placed(each)]
        tasks = {waiter.key: self._task(waiter) for waiter in sorted(waiters, key=lambda each: each.rank_at(now))}
        ends_at = {each.lease.job_id: now + each.expected_s for each in self.running}
        for task in tasks.values():
            for key in task.waiter.after:
                if parent := tasks.get(key):
                    task.parents.append(parent)
                    parent.is_awaited = True
                else:
                    task.ready_at = max(task.ready_at, ends_at.get(key, inf))
        return list(tasks.values())

    def _is_to_be_placed(self, waiter: Waiter) -> bool:
        """Nothing foretells the end of a pause or the like, so the work that waits for one has no time."""
        return waiter.is_planned and isinstance(self._snapshot.blocker(waiter), WaitsForJobs | None)

    def _task(self, waiter: Waiter) -> Task:
        ledger, claim, forecast = self._snapshot.ledger, waiter.claim, waiter.forecast or UNKNOWN
        allowance = {HOST: self._floor_bytes(waiter)}
        found = placements(claim, ledger)
        grants = [] if isinstance(found, Reason) else found
        options = [(self._packing.need(grant.amounts, allowance), grant.card) for grant in grants]
        fits = _fits(options, self._packing.room(self._room))
        return Task(
            waiter,
            options,
            expected_s=inf if claim.is_lasting else forecast.expected_s(),
            cautious_s=inf if claim.is_lasting else forecast.cautious_s(),
            leeway_s=_LEEWAY_SHARE * (forecast.cautious_s() - forecast.expected_s()),
            worth=waiter.rank.priority * max(claim.memory_bytes + claim.gpu_memory_bytes, MIB) * forecast.expected_s(),
            due_at=inf if waiter.deadline_at is None or claim.is_lasting else waiter.deadline_at,
            ready_at=self._snapshot.now,
            is_starved=waiter.is_starved(self._snapshot.now),
            uses_floor=claim.may_use_floor or (allowance[HOST] > 0 and fits),
            needs_loan=_may_borrow(claim) and not fits,
        )

    def _floor_bytes(self, waiter: Waiter) -> int:
        """Return how far into the floor it may go."""
        if floor := self._snapshot.floor_for(waiter):
            return floor.later_bytes - floor.above_bytes
        host = self._snapshot.ledger.pools[HOST]
        return host.floor_bytes - host.critical_bytes if waiter.claim.may_use_floor else 0


def _may_borrow(claim: Claim) -> bool:
    """A stream would never give the memory back, and a CPU encode has the floor."""
    return not claim.is_lasting and not claim.may_use_floor


def _fits(options: Sequence[tuple[Need, int | None]], room: int) -> bool:
    return any(need.fits(room) for need, _ in options)


def _last_start_at(task: Task, lent: Sequence[Window]) -> float:
    by_deadline = task.due_at - task.expected_s if task.due_at < inf else inf
    if not task.needs_loan:
        return by_deadline
    for run_s in (task.cautious_s, task.expected_s):
        spans = [(each.opens_at - task.leeway_s, min(by_deadline, each.closes_at - run_s)) for each in lent]
        if lasts := [last for first, last in spans if first <= last]:
            return max(lasts)
    return -inf
