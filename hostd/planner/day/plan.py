"""The plan for the next 24 hours, from a snapshot.

It keeps five rules: no pool or slot is overbooked; a job has its whole claim whenever it runs; only a preemptible job
is stopped; a service is swapped at most its limit; and a job that cannot give way soon borrows only in quiet times.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import inf

from hostd.core.reasons import PlannedLater, WaitsForQuiet
from hostd.planner.clock import MINUTE_S
from hostd.planner.day.layout import Layout, Task, parents_first
from hostd.planner.day.loans import Use, choose_windows, decide_lending, uses
from hostd.planner.day.outlook import Outlook
from hostd.planner.day.search import best_order
from hostd.planner.day.waits import Waits
from hostd.planner.day_plan import Booking, DayPlan
from hostd.planner.line import Line
from hostd.planner.replanning import facts, lendable_bytes
from hostd.planner.snapshot import Snapshot

_LONGEST_PLAN_LIFE_S = 30 * MINUTE_S
_SHORTEST_PLAN_LIFE_S = 1
_JOBS_WEIGHED = 100


def plan_day(snapshot: Snapshot) -> DayPlan:
    now, outlook = snapshot.now, Outlook(snapshot)
    earlier = _earlier_order(snapshot, outlook.queue)

    offered = outlook.windows()
    windows = choose_windows(
        offered, lambda lent: outlook.empty_layout(lent).worth_of(parents_first(earlier[:_JOBS_WEIGHED]))
    )
    windows = outlook.with_overtime(windows)
    outlook.set_last_starts(windows)
    empty = outlook.empty_layout(windows)
    layout = empty.filled(order := best_order(empty, outlook.queue, earlier, now))
    needed = uses(windows, layout)
    lending = decide_lending(snapshot, needed, outlook.repaid_at)

    pressing = _pressing(order, layout, needed)
    waits = Waits(snapshot, outlook, empty, layout, needed, pressing)
    bookings = {task: _booking(task, layout, waits.of(task)) for task in order}
    order.sort(key=lambda task: bookings[task].will_miss_deadline and task.yields_if_late)
    turns_at = [start_at for place in layout.places.values() for start_at, _ in place.pieces]
    turns_at += [task.attempt.protected_until for task in order if task.attempt]
    turns_at += [at for loan in lending.loans for at in (loan.start_at, loan.end_at)]
    next_turn_at = min((at for at in turns_at if at > now), default=inf)
    staying = {task for task in order if task.attempt and bookings[task].start_at == now}
    return DayPlan(
        made_at=now,
        replan_at=max(min(next_turn_at, now + _LONGEST_PLAN_LIFE_S), now + _SHORTEST_PLAN_LIFE_S),
        waiting={task.waiter.key: bookings[task] for task in order if task not in staying},
        running=_running_bookings(snapshot, outlook, bookings),
        loans=lending.loans,
        lend=lending.lend,
        restore=lending.restore,
        is_firm=bool(pressing),
        kept_until=lending.kept_until,
        facts=facts(snapshot, lending.lend),
        room_later=snapshot.ledger.headroom_later(),
        lendable_bytes=lendable_bytes(snapshot),
        borrowers=_borrowers(snapshot, needed),
        interruptible={task.waiter.key for task in order if task not in staying and _is_displaced(task, empty)},
        order=[task.waiter.key for task in order],
    )


def _earlier_order(snapshot: Snapshot, queue: Sequence[Task]) -> list[Task]:
    """Return the line's order, with each running job back where the last plan had it."""
    tasks = {task.waiter.key: task for task in queue}
    earlier = [
        tasks.pop(each.key) for each in Line.of(snapshot.waiters, snapshot.day, snapshot.now) if each.key in tasks
    ]
    indices = {key: index for index, key in enumerate(snapshot.day.order if snapshot.day and tasks else ())}
    for key, task in tasks.items():
        later = (place for place, other in enumerate(earlier) if indices.get(other.waiter.key, -1) > indices[key])
        earlier.insert(next(later, len(earlier)) if key in indices else 0, task)
    return earlier


def _is_displaced(task: Task, empty: Layout) -> bool:
    """Whether it is running, and only other jobs keep the plan from leaving it where it is."""
    if not task.attempt or task.is_pinned:
        return False
    alone = empty.find(task)
    return alone is not None and alone.start_at == task.ready_at


def _borrowers(snapshot: Snapshot, needed: Iterable[Use]) -> dict[str, str]:
    before = snapshot.day.borrowers if snapshot.day else {}
    running = (lease.job_id for lease in snapshot.ledger.leases.values())
    started = {job_id: before[job_id] for job_id in running if job_id and job_id in before}
    return started | {task.waiter.key: use.window.lender.name for use in needed for task in use.borrowers}


def _pressing(order: Sequence[Task], layout: Layout, needed: Iterable[Use]) -> list[Task]:
    """Return the jobs that must keep their times: for a deadline, for a loan, or for such a job that follows them."""
    pressing = {task for use in needed for task in use.borrowers}
    for task in reversed(order):
        if task in layout.places and (task in pressing or layout.places[task].end_at <= task.due_at < inf):
            pressing.update([task, *task.parents])
    return sorted(pressing & layout.places.keys(), key=lambda task: (layout.places[task].start_at, task.waiter.key))


def _booking(task: Task, layout: Layout, wait: PlannedLater | WaitsForQuiet | None) -> Booking:
    if place := layout.places.get(task):
        end_at = place.end_at if place.end_at < inf else None
        return Booking(place.start_at, end_at, place.card, place.end_at > task.due_at, wait)
    return Booking(will_miss_deadline=task.due_at < layout.horizon_at + task.expected_s, wait=wait)


def _running_bookings(snapshot: Snapshot, outlook: Outlook, planned: Mapping[Task, Booking]) -> dict[str, Booking]:
    ends_at: dict[str, float | None] = {each.lease.id: snapshot.now + each.expected_s for each in outlook.running}
    by_job = {task.waiter.key: booking.end_at for task, booking in planned.items()}
    ends_at |= {each.id: by_job[each.job_id] for each in snapshot.ledger.leases.values() if each.job_id in by_job}
    bookings = {}
    for lease in snapshot.ledger.leases.values():
        run = snapshot.runs.get(lease.id)
        end_at = ends_at.get(lease.id) if run and run.forecast else None
        is_late = run is not None and run.deadline_at is not None and (end_at or snapshot.now) > run.deadline_at
        bookings[lease.id] = Booking(lease.granted_at, end_at, lease.grant.card, is_late)
    return bookings
