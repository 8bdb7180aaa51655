"""How firmly a running preemptible job holds its place against the jobs that wait.

The search weighs an interruption's cost against the deadlines that it would keep. A job that is pinned is not weighed.
"""

from collections.abc import Sequence
from math import inf

from hostd.core.claims import Rank
from hostd.planner.day.layout import Attempt, Task
from hostd.planner.runs import Run

_SOONEST_STOP_S = 1
_CLEARLY_HIGHER_PRIORITY = 3
_COST_PER_LOST_S = 2  # so that only a clear gain is worth an interruption


def mark_running(task: Task, run: Run, started_at: float, now: float) -> None:
    """One that has been told to stop is planned as the waiter that it will be once its grace is over."""
    terms, waiter = run.preemptible, task.waiter
    assert terms
    if run.stopping_since is not None:
        task.ready_at = max(run.stopping_since + terms.grace_s, now + _SOONEST_STOP_S)
        task.is_starved = False  # or it would be planned straight back into the room that it is leaving
        return
    lost_s = terms.lost_s(now - started_at)
    cost = _COST_PER_LOST_S * waiter.rank.priority * waiter.claim.memory_bytes * lost_s
    task.attempt = Attempt(lost_s, cost, protected_until=started_at + terms.protected_s)
    task.is_pinned = now < task.attempt.protected_until or task.expected_s <= lost_s


def weigh_against(running: Sequence[Task], waiting: Sequence[Task]) -> None:
    """A job with a deadline interrupts only to keep it. For one without, a clearly higher priority is enough.

    A job that has only waited long is next, and interrupts nothing.
    """
    if not running:
        return
    is_any_starved = any(task.is_starved for task in waiting)
    highest = max((task.waiter.rank.priority for task in waiting if task.due_at == inf), default=0)
    for task in running:
        if task.attempt:
            task.is_pinned |= is_any_starved
            if highest >= task.waiter.rank.priority + _CLEARLY_HIGHER_PRIORITY:
                task.attempt = task.attempt._replace(cost=0)


def rank_of(task: Task, now: float) -> Rank:
    """A running job comes before all waiters but those that clearly outrank it."""
    rank = task.waiter.rank_at(now)
    return Rank(rank.priority + _CLEARLY_HIGHER_PRIORITY - 1, -inf) if task.attempt else rank
