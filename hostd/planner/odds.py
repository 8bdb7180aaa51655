"""The chance that a job is done in time, if it is planned to start at a given moment."""

from hostd.planner.layout import Task

_WAITS_GROW_BY = 1.0
_RISK_AT_THE_BRINK = 0.5


def chance_in_time(task: Task, start_at: float, now: float) -> float:
    """Two things can go wrong: the job may run long, and work ahead of it may overrun or has yet to arrive.

    So a plan that leaves a valuable job to the last moment is worth less than one that gets it done early.
    """
    chance = 1.0
    spare_s, overrun_s = task.due_at - start_at - task.expected_s, task.cautious_s - task.expected_s
    if spare_s < overrun_s:
        chance = max(0.0, 0.5 + 0.5 * spare_s / overrun_s) if overrun_s else 0.0
    spare_s, slip_s = task.last_start_at - start_at, _WAITS_GROW_BY * (start_at - now)
    if spare_s < slip_s and slip_s:
        chance *= 1 - _RISK_AT_THE_BRINK * (1 - max(0.0, spare_s) / slip_s) ** 2
    return chance
