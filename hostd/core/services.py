"""A service's life: the phases that hostd takes it through, and the events that move it between them.

A phase in which hostd has something to do has one step, listed in `daemon/services/steps.py`, which ends with an event.
An event that has no entry for the present phase changes nothing. A phase is stored before its step begins, and every
step may be repeated, so a new daemon carries on where the last one died.
"""

from enum import Enum, StrEnum, auto


class Phase(StrEnum):
    WATCHED = auto()  # hostd leaves it as it is, up or down
    UNLOADING = auto()  # it drops the models that jobs left, and stays up
    DROPPING_MODEL = auto()  # its least used, to make room for another of its own

    YIELDING = auto()  # a service on demand ends its running requests, and new ones wait
    LEAVING = auto()  # and is then stopped. Nothing is owed to it, and the next request starts it.

    CHECKING_LOAN = auto()  # that it is idle, and could be brought back
    LENDING = auto()
    LENT = auto()  # until the work that needs its memory is over, or a caller comes

    DRAINING_TO_SLEEP = auto()
    FALLING_ASLEEP = auto()
    ASLEEP = auto()  # by its owner's command, until a caller comes

    DRAINING_TO_STOP = auto()
    KILLING = auto()  # in place of that, when the stop is forced
    STOPPING = auto()
    STOPPED = auto()  # by its owner's command, until they start it

    DRAINING_TO_RESTART = auto()

    CLEARING = auto()  # it has died, and what it left running is ended before it is started again
    HALTING = auto()  # the same, after it ran away
    HALTED = auto()  # until its owner starts it. A reboot does not, since it would run away again.

    # These five wait in the queue. The first three wait only for as long as a caller does.
    CALLED = auto()  # from WATCHED
    ROUSED = auto()  # from ASLEEP
    RECALLED = auto()  # from LENT
    RETURNING = auto()  # the memory that it gave up is kept for it
    QUEUED = auto()  # nothing is kept for it

    UNDOING = auto()  # a release that was cut short is finished first, or it could end the start that follows
    STARTING = auto()
    BACKING_OFF = auto()  # after a failed start. Nothing is kept for it, so jobs can use the box meanwhile.


class Event(Enum):
    START = auto()  # the owner's commands. The planner and autostart send the first too.
    SLEEP = auto()
    SLEEP_ON = auto()  # in place of SLEEP, for a service that has been released and is not back yet
    STOP = auto()
    FORCE_STOP = auto()
    RESTART = auto()
    LEND = auto()  # the planner's, and the guard's
    UNLOAD = auto()  # the planner's
    DROP_MODEL = auto()
    YIELD = auto()
    KEEP = auto()  # its memory is no longer wanted
    CALL = auto()  # a request or a job needs it
    HANG_UP = auto()  # none does any more
    ADMITTED = auto()
    STALLED = auto()  # it cannot start yet, and not for want of memory
    DONE = auto()
    LEAVE = auto()  # in place of DONE, once a service on demand may be stopped
    CALLED_OFF = auto()  # a release is, before it has touched the service
    FAILED = auto()  # a step did, and hostd still owes the service its return
    GAVE_UP = auto()  # a step failed, and hostd owes it nothing
    DIED = auto()  # it crashed, or the guard killed it for memory that a neighbour took
    RAN_AWAY = auto()  # the guard killed it for passing its own claim
    RESTARTED = auto()  # the daemon was
    REBOOTED = auto()  # the box was, which ends every loan and undoes the owner's stops, as under systemd


class Goal(StrEnum):
    """Where a phase leads, as the API shows it."""

    UP = "up"
    LENT = "lent"
    ASLEEP = "asleep"
    STOPPED = "stopped"


# The rows that phases share. A later entry replaces an earlier one.
_SUDDEN = {Event.FORCE_STOP: Phase.KILLING, Event.RAN_AWAY: Phase.HALTING}
_USUAL = (
    _SUDDEN
    | {Event.STOP: Phase.DRAINING_TO_STOP, Event.RESTART: Phase.DRAINING_TO_RESTART}
    | {Event.DIED: Phase.CLEARING, Event.REBOOTED: Phase.RETURNING}
)
_NOT_RELEASED = _USUAL | {Event.SLEEP: Phase.DRAINING_TO_SLEEP, Event.GAVE_UP: Phase.WATCHED}
_WITHOUT_GOAL = _NOT_RELEASED | {Event.START: Phase.QUEUED, Event.REBOOTED: Phase.WATCHED}
_CAN_BE_CALLED_OFF = (
    _NOT_RELEASED
    | dict.fromkeys((Event.START, Event.CALL, Event.CALLED_OFF), Phase.WATCHED)
    | {Event.LEAVE: Phase.LEAVING}
)
_WHILE_WANTED = _NOT_RELEASED | dict.fromkeys((Event.KEEP, Event.RESTARTED, Event.REBOOTED), Phase.WATCHED)
_RELEASING = _USUAL | {Event.SLEEP_ON: Phase.FALLING_ASLEEP, Event.START: Phase.UNDOING, Event.FAILED: Phase.RETURNING}
_OWNERS_STOP = _SUDDEN | {Event.START: Phase.UNDOING, Event.GAVE_UP: Phase.WATCHED, Event.REBOOTED: Phase.WATCHED}
_COMING_UP = _NOT_RELEASED | {Event.SLEEP_ON: Phase.FALLING_ASLEEP, Event.FAILED: Phase.BACKING_OFF}
_IN_QUEUE = _COMING_UP | {Event.ADMITTED: Phase.STARTING, Event.STALLED: Phase.QUEUED}

TRANSITIONS: dict[Phase, dict[Event, Phase]] = {
    Phase.WATCHED: _WITHOUT_GOAL
    | {Event.CALL: Phase.CALLED, Event.UNLOAD: Phase.UNLOADING, Event.LEND: Phase.CHECKING_LOAN}
    | {Event.DROP_MODEL: Phase.DROPPING_MODEL, Event.YIELD: Phase.YIELDING},
    Phase.UNLOADING: _WITHOUT_GOAL | {Event.DONE: Phase.WATCHED},
    Phase.DROPPING_MODEL: _WHILE_WANTED | {Event.DONE: Phase.WATCHED},
    Phase.YIELDING: _WHILE_WANTED | {Event.LEAVE: Phase.LEAVING},
    Phase.LEAVING: _OWNERS_STOP | {Event.STOP: Phase.STOPPING, Event.RESTART: Phase.UNDOING, Event.DONE: Phase.WATCHED},
    Phase.CHECKING_LOAN: _CAN_BE_CALLED_OFF | {Event.DONE: Phase.LENDING},
    Phase.LENDING: _RELEASING | {Event.DONE: Phase.LENT},
    Phase.LENT: _USUAL | {Event.CALL: Phase.RECALLED, Event.START: Phase.RETURNING, Event.SLEEP_ON: Phase.ASLEEP},
    Phase.DRAINING_TO_SLEEP: _CAN_BE_CALLED_OFF | {Event.DONE: Phase.FALLING_ASLEEP},
    Phase.FALLING_ASLEEP: _RELEASING | {Event.DONE: Phase.ASLEEP},
    Phase.ASLEEP: _USUAL | {Event.CALL: Phase.ROUSED, Event.START: Phase.QUEUED},
    Phase.DRAINING_TO_STOP: _OWNERS_STOP
    | {Event.DONE: Phase.STOPPING, Event.FAILED: Phase.UNDOING}
    | {Event.SLEEP: Phase.DRAINING_TO_SLEEP, Event.SLEEP_ON: Phase.FALLING_ASLEEP},
    Phase.KILLING: _OWNERS_STOP | {Event.DONE: Phase.STOPPING, Event.FAILED: Phase.UNDOING},
    Phase.STOPPING: _OWNERS_STOP | {Event.DONE: Phase.STOPPED},
    Phase.STOPPED: _OWNERS_STOP | {Event.START: Phase.QUEUED},
    Phase.DRAINING_TO_RESTART: _NOT_RELEASED | {Event.DONE: Phase.UNDOING},
    Phase.CLEARING: _NOT_RELEASED | {Event.DONE: Phase.BACKING_OFF, Event.START: Phase.UNDOING},
    Phase.HALTING: _SUDDEN
    | {Event.DONE: Phase.HALTED, Event.START: Phase.UNDOING, Event.RESTART: Phase.UNDOING}
    | {Event.GAVE_UP: Phase.HALTED},
    Phase.HALTED: _SUDDEN | {Event.START: Phase.QUEUED, Event.GAVE_UP: Phase.WATCHED},
    Phase.CALLED: _IN_QUEUE | {Event.HANG_UP: Phase.WATCHED, Event.START: Phase.QUEUED, Event.STALLED: Phase.CALLED},
    Phase.ROUSED: _IN_QUEUE | {Event.HANG_UP: Phase.ASLEEP, Event.START: Phase.QUEUED, Event.STALLED: Phase.ROUSED},
    Phase.RECALLED: _IN_QUEUE | {Event.HANG_UP: Phase.LENT, Event.START: Phase.RETURNING},
    Phase.RETURNING: _IN_QUEUE,
    Phase.QUEUED: _IN_QUEUE,
    Phase.UNDOING: _COMING_UP | {Event.DONE: Phase.RETURNING},
    Phase.STARTING: _COMING_UP | {Event.DONE: Phase.WATCHED, Event.RESTARTED: Phase.RETURNING},
    Phase.BACKING_OFF: _COMING_UP | dict.fromkeys((Event.DONE, Event.START, Event.CALL), Phase.QUEUED),
}

SETTLED = frozenset(
    {Phase.WATCHED, Phase.UNLOADING, Phase.DROPPING_MODEL, Phase.LENT, Phase.ASLEEP, Phase.STOPPED, Phase.HALTED}
)
HALTS = frozenset({Phase.HALTING, Phase.HALTED})
GOING = frozenset({Phase.LEAVING, Phase.LENDING, Phase.FALLING_ASLEEP, Phase.STOPPING})  # it is being released
IN_QUEUE = frozenset({Phase.CALLED, Phase.ROUSED, Phase.RECALLED, Phase.RETURNING, Phase.QUEUED})
GOALS: dict[Phase, Goal] = {
    **dict.fromkeys((Phase.CHECKING_LOAN, Phase.LENDING, Phase.LENT), Goal.LENT),
    **dict.fromkeys((Phase.DRAINING_TO_SLEEP, Phase.FALLING_ASLEEP, Phase.ASLEEP), Goal.ASLEEP),
    **dict.fromkeys((Phase.YIELDING, Phase.LEAVING), Goal.ASLEEP),
    **dict.fromkeys((Phase.DRAINING_TO_STOP, Phase.KILLING, Phase.STOPPING, Phase.STOPPED), Goal.STOPPED),
    **dict.fromkeys((*IN_QUEUE, Phase.DRAINING_TO_RESTART, Phase.UNDOING, Phase.STARTING), Goal.UP),
    **dict.fromkeys((Phase.CLEARING, Phase.HALTING, Phase.BACKING_OFF), Goal.UP),
}
