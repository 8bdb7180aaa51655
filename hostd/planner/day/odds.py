"""The chance that a job is done in time, if it is planned to start at a given moment.

It falls as the job nears its last chance, so a plan that leaves a valuable job to the last moment is worth less than
one that gets it done early. With room to spare it is exactly one, which leaves the queue's order alone.
"""

from collections.abc import Sequence
from math import inf

from hostd.planner.clock import Span
from hostd.planner.day.layout import Place, Task

# Each is a share of the wait, and the risk that a job runs by having no time at all to spare.
_OVERRUNS_AHEAD = (0.3, 0.3)
_WORK_YET_TO_ARRIVE = (3.0, 0.3)


def chance_in_time(task: Task, place: Place, now: float) -> float:
    if place.end_at == inf:
        return 0.0
    chance, own_overrun_s = 1.0, task.cautious_s - task.expected_s
    start_at = place.start_at if len(place.pieces) == 1 else place.end_at - task.expected_s
    own_spare_s, spare_s = task.due_at - start_at - task.expected_s, max(0.0, task.last_start_at - start_at)
    if task.loan_time and own_spare_s > 0:  # only the time in which it could run is time to spare
        own_spare_s = spare_s = sum(max(0, end - max(start, place.end_at)) for start, end in task.loan_time)
    if own_spare_s < own_overrun_s:
        chance = max(0.0, 0.5 + 0.5 * own_spare_s / own_overrun_s) if own_overrun_s else 0.0
    for share_of_wait, risk in (_OVERRUNS_AHEAD, _WORK_YET_TO_ARRIVE):
        if spare_s < (slip_s := share_of_wait * (start_at - now)):
            chance *= 1 - risk * (1 - spare_s / slip_s) ** 2
    return chance


def last_start_at(task: Task, lent: Sequence[Span]) -> float:
    """Return its last chance, given the times at which it may borrow."""
    by_deadline = task.due_at - task.expected_s if task.due_at < inf else inf
    if not task.needs_loan:
        return by_deadline
    if task.loan_time:
        left_s = task.expected_s - task.leeway_s
        for start, end in reversed(task.loan_time):
            if left_s <= end - start:
                return end - left_s - task.leeway_s
            left_s -= end - start
        return -inf
    for run_s in (task.cautious_s, task.expected_s):
        spans = [(start - task.leeway_s, min(by_deadline, end - run_s)) for start, end in lent]
        if lasts := [last for first, last in spans if first <= last]:
            return max(lasts)
    return -inf
