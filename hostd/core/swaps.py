"""A service or a job giving its memory up: how, and for whom."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Release(Enum):
    STOP = auto()  # a service on demand, until it is asked for again
    LEND = auto()  # a service that lends, which hostd must bring back
    DROP_MODEL = auto()  # one model of a server that loads several


class Cause(StrEnum):
    REQUEST = auto()  # another service's start or load
    JOB = auto()
    IDLE = auto()  # `unload_after`
    GUARD = auto()
    OWNER = auto()


@dataclass(frozen=True)
class Departure:
    """The planner's word to one service."""

    release: Release
    cause: Cause
    waiter_key: str | None = None  # of the one that the memory is for
    waiter_label: str | None = None


@dataclass(frozen=True)
class Interruption:
    """The planner's word to one preemptible job."""

    cause: Cause  # REQUEST for a service's start or load, OWNER if the owner has pinned that service, or JOB
    waiter_key: str  # of the one that the memory is for
    waiter_label: str

    def __str__(self) -> str:
        why = {Cause.OWNER: ", which its owner woke", Cause.JOB: ", which is more pressing"}.get(self.cause, "")
        return f"interrupted to make room for {self.waiter_label}{why}"


@dataclass(frozen=True)
class Swap:
    """One release that took place."""

    at: float
    service: str
    model: str | None  # if the service dropped only this one
    cause: Cause
    made_room_for: str | None
    freed_bytes: int
