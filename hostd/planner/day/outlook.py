"""A snapshot in the terms of a layout: the room ahead, the work that is running, and the tasks to place.

A long job that cannot be interrupted may borrow only at quiet times. To enforce that, each pool that a service could
lend has a twin, which grows only in quiet windows, while the pool itself grows in all. Such a job needs room in both.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from hostd.core.claims import HOST, Amounts, Claim
from hostd.core.leases import Lease
from hostd.core.ledger import Account, total
from hostd.core.reasons import Reason, WaitsForJobs, WaitsForTime
from hostd.core.units import MIB
from hostd.planner.clock import merged, without
from hostd.planner.day.attempts import mark_running, rank_of, weigh_against
from hostd.planner.day.layout import Layout, Task
from hostd.planner.day.odds import last_start_at
from hostd.planner.day.timeline import Need, Packing, Timeline
from hostd.planner.day_plan import HORIZON_S
from hostd.planner.forecast.durations import UNKNOWN
from hostd.planner.lenders import Lender, Window, overtime, windows
from hostd.planner.placement import placements
from hostd.planner.runs import Run
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter

_LEEWAY_SHARE = 0.4  # of a cautious run's excess; about one run in five ends that much early


@dataclass(frozen=True)
class Running:
    """Work that the plan must leave where it is."""

    lease: Lease
    held: Amounts
    expected_s: float  # left
    cautious_s: float
    is_open_ended: bool  # a plain lease, which its holder may keep for ever
    is_preemptible: bool
    takes_risk: bool


class Outlook:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        ledger, lenders = snapshot.ledger, snapshot.lendable
        self._twins = {pool: f"{pool} when quiet" for lender in lenders for pool in lender.frees}
        self._packing = Packing([*ledger.pools, *ledger.slots, *self._twins.values()])
        self._room = Counter(ledger.headroom_later())  # with nothing running, and every service awake
        self._room.subtract(total(lender.frees for lender in lenders if lender.is_away))
        self._own_room = self._packing.room(self._twinned(self._room))
        self._most_room = self._own_room + sum(self._packing.pack(self._twinned(each.frees)) for each in lenders)
        self._tolerable_s = min((lender.tolerable_s(snapshot.now) for lender in lenders), default=0)
        self.running, attempts = self._sort_work()
        self.queue = self._queue(attempts)

    def windows(self) -> list[Window]:
        """Return every window in which a service might be lent."""
        now, utc_offset_s = self._snapshot.now, self._snapshot.utc_offset_s
        open_ended = total(each.held for each in self.running if each.is_open_ended)
        sure_room = self._own_room - self._packing.pack(open_ended)
        stuck = (task for task in self.queue if _may_borrow(task.waiter.claim) and not _fits(task.options, sure_room))
        needed = {name for task in stuck for name in self.lenders_for(task)}
        with_risk = any(task.takes_risk for task in self.queue)
        return [
            window
            for lender in self._snapshot.lendable
            for window in windows(lender, now, utc_offset_s, is_needed=lender.name in needed, with_risk=with_risk)
        ]

    def with_overtime(self, chosen: list[Window]) -> list[Window]:
        """Let loans run on into a habit, if nothing else can keep a job's deadline.

        A request is then likely, so all the work that could have the memory must be preemptible.
        """
        borrowers = [task for task in self.queue if task.takes_risk]
        dated = [task for task in borrowers if task.needs_loan and task.due_at < inf]
        is_safe = all(task.waiter.preemptible for task in borrowers) and not any(
            each.takes_risk and not each.is_preemptible for each in self.running
        )
        if not (dated and is_safe):
            return chosen
        more = (overtime(lender, chosen, self._snapshot.now) for lender in self._snapshot.lendable)
        longer = [*chosen, *filter(None, more)]
        usual, stretched = self.empty_layout(chosen), self.empty_layout(longer)
        return (
            longer if any(stretched.has_time_for(task) and not usual.has_time_for(task) for task in dated) else chosen
        )

    def lenders_for(self, task: Task) -> list[str]:
        """Name the services that share a pool with `task`, the largest first, if lending them all would let it run."""
        needs = [need for need, _ in task.options if need.fits(self._most_room)]
        return [
            lender.name
            for lender in sorted(self._snapshot.lendable, key=lambda lender: -lender.frees.total())
            if any(need.top_bits & self._packing.need(lender.frees).top_bits for need in needs)
        ]

    def empty_layout(self, lent: Sequence[Window]) -> Layout:
        now = self._snapshot.now
        timeline = Timeline(now, self._own_room)
        for window in lent:
            frees = self._twinned(window.lender.frees) if window.is_quiet else window.lender.frees
            timeline.add(self._packing.pack(frees), window.opens_at, window.closes_at)
        timeline.set_recalls(window.closes_at for window in lent)
        for each in self.running:
            held = each.held if each.takes_risk else self._twinned(each.held)
            timeline.book(self._packing.pack(held), now, now + each.expected_s, each.cautious_s)
        return Layout(timeline, self._packing, now + HORIZON_S)

    def set_last_starts(self, lent: Sequence[Window]) -> None:
        quiet = [(each.opens_at, each.closes_at) for each in lent if each.is_quiet]
        every = merged((each.opens_at, each.closes_at) for each in lent)
        for task in self.queue:
            if task.needs_loan and task.waiter.preemptible and task.waiter.preemptible.resumes:
                task.loan_time = without(every, [(task.due_at, inf)])
            task.last_start_at = last_start_at(task, every if task.takes_risk else quiet)
            task.is_timed = task.ready_at - task.leeway_s <= task.last_start_at < inf

    def repaid_at(self, lender: Lender) -> float:
        """Return when enough of the running work should have ended for a lent service to wake."""
        room = self._room.copy()
        for each in sorted(
            (each for each in self.running if not each.is_preemptible), key=lambda each: each.expected_s, reverse=True
        ):
            room.subtract(each.held)
            if any(room[pool] < 0 and each.held[pool] for pool in lender.frees):
                return self._snapshot.now + each.expected_s
        return self._snapshot.now

    def _twinned(self, amounts: Mapping[str, int]) -> dict[str, int]:
        return {**amounts, **{twin: amounts[pool] for pool, twin in self._twins.items() if pool in amounts}}

    def _takes_risk(self, run: Run, elapsed_s: float) -> bool:
        return run.preemptible is not None or run.longest_s(elapsed_s) <= self._tolerable_s

    def _sort_work(self) -> tuple[list[Running], list[Task]]:
        """Return the work that must stay as it is, and the preemptible jobs as tasks.

        Such a task needs no more than the room that there is now. Otherwise a box that is a little overdrawn would look
        like a reason to interrupt it.
        """
        ledger, running, attempts = self._snapshot.ledger, [], []
        left = Counter(ledger.headroom_later())
        ending = (account for account in ledger.accounts if not account.is_lasting)
        for account in sorted(ending, key=lambda each: self._snapshot.run_of(each).preemptible is not None):
            needed = account.held & left
            if self._snapshot.run_of(account).preemptible and needed.keys() == account.held.keys():
                attempts.append(self._attempt(account.leases[0], needed))
            else:
                running.append(self._running(account))
            left -= account.held
        return running, attempts

    def _running(self, account: Account) -> Running:
        lease, run = account.leases[0], self._snapshot.run_of(account)
        elapsed_s = self._snapshot.now - lease.granted_at
        return Running(
            lease,
            account.held,
            run.expected_s(elapsed_s),
            run.cautious_s(elapsed_s),
            is_open_ended=not (run.forecast or lease.job_id),
            is_preemptible=run.preemptible is not None,
            takes_risk=self._takes_risk(run, elapsed_s),
        )

    def _attempt(self, lease: Lease, needed: Amounts) -> Task:
        run, now = self._snapshot.runs[lease.id], self._snapshot.now
        assert lease.job_id
        claim = Claim(sum(lease.grant.amounts[pool] for pool in self._snapshot.ledger.pools))
        waiter = Waiter(lease.job_id, f"job {lease.job_id} ({lease.name})", claim, lease.rank, is_job=True)
        waiter = replace(waiter, forecast=run.forecast, deadline_at=run.deadline_at, preemptible=run.preemptible)
        task = self._task(waiter, [(self._packing.need(needed), lease.grant.card)], run, now - lease.granted_at)
        mark_running(task, run, lease.granted_at, now)
        return task

    def _queue(self, attempts: list[Task]) -> list[Task]:
        now = self._snapshot.now
        waiters = [self._snapshot.discounted(each) for each in self._snapshot.waiters if self._is_to_be_placed(each)]
        waiting = [self._task(waiter, self._options(waiter), waiter.run) for waiter in waiters]
        weigh_against(attempts, waiting)
        in_order = sorted([*attempts, *waiting], key=lambda task: rank_of(task, now))
        tasks = {task.waiter.key: task for task in in_order}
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
        return waiter.is_planned and isinstance(self._snapshot.blocker(waiter), WaitsForJobs | WaitsForTime | None)

    def _options(self, waiter: Waiter) -> list[tuple[Need, int | None]]:
        found = placements(waiter.claim, self._snapshot.ledger)
        takes_risk = _may_borrow(waiter.claim) and self._takes_risk(waiter.run, 0)
        shaped = dict if takes_risk else self._twinned
        allowance = shaped({HOST: self._floor_bytes(waiter)})
        grants = [] if isinstance(found, Reason) else found
        return [(self._packing.need(shaped(grant.amounts), allowance), grant.card) for grant in grants]

    def _task(self, waiter: Waiter, options: list[tuple[Need, int | None]], run: Run, elapsed_s: float = 0) -> Task:
        claim, now, fits = waiter.claim, self._snapshot.now, _fits(options, self._own_room)
        expected_s, cautious_s = run.expected_s(elapsed_s), run.cautious_s(elapsed_s)
        whole_s = (run.forecast or UNKNOWN).expected_s() if run.preemptible else expected_s
        return Task(
            waiter,
            options,
            expected_s=inf if claim.is_lasting else expected_s,
            cautious_s=inf if claim.is_lasting else cautious_s,
            leeway_s=_LEEWAY_SHARE * (cautious_s - expected_s),
            worth=waiter.rank.priority * max(claim.memory_bytes + claim.gpu_memory_bytes, MIB) * whole_s,
            due_at=inf if waiter.deadline_at is None or claim.is_lasting else waiter.deadline_at,
            ready_at=max(now, waiter.earliest_at or now),
            is_starved=waiter.is_starved(now),
            uses_floor=claim.may_use_floor or (fits and self._floor_bytes(waiter) > 0),
            needs_loan=_may_borrow(claim) and not fits,
            takes_risk=_may_borrow(claim) and self._takes_risk(run, elapsed_s),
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
