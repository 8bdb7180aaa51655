"""What hostd has done to a service and means to do. It is saved before each step, so the next daemon can finish it."""

import time
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from hostd.core.claims import Amounts
from hostd.core.leases import ProcessId
from hostd.core.loads import LoadRecord
from hostd.servers.protocol import LoadedModel

Method = Literal["stop", "sleep"]


class Goal(StrEnum):
    UP = "up"  # start or wake it, and prove that it works
    LENT = "lent"  # released until the work that needs its memory is over, or a request comes
    ASLEEP = "asleep"  # released by its owner, until a request comes
    STOPPED = "stopped"  # stopped by its owner, until they start it


@dataclass
class Rest:
    """One release, from just before it begins until the service is back."""

    by: Method
    since: float
    held: Amounts = field(default_factory=Counter)
    models: tuple[LoadedModel, ...] = ()
    proof: str | None = None  # its answer to the proving request beforehand
    is_owed: bool = True  # hostd keeps trying to bring it back, as it does not after the owner's stop
    is_released: bool = False
    shows_as_asleep: bool = False  # not every kind of server has such a state


@dataclass(frozen=True)
class Start:
    """One start or wake. Its times count from its admission."""

    at: float
    ready_s: float
    first_token_s: float | None = None
    load: LoadRecord | None = None
    evicted_bytes: int = 0


@dataclass
class Record:
    boot_id: str = ""
    watched_since: float = field(default_factory=time.time)
    goal: Goal | None = None  # None while hostd leaves it alone
    rest: Rest | None = None
    wrapper: ProcessId | None = None  # of a service that hostd runs by its command
    swaps: list[float] = field(default_factory=list)  # when each recent loan began
    has_leftovers: bool = False  # it may still hold models that it loaded for a job
    model_bytes: dict[str, int] = field(default_factory=dict)  # what each load that it was asked for came to
    share: float | None = None
    model: str | None = None  # as its command line names it
    was_model_found: bool = False
    sized: ProcessId | None = None  # the process that the three below are of
    most_held: Amounts = field(default_factory=Counter)
    empty_held: Amounts = field(default_factory=Counter)  # with no model loaded
    kept_asleep: Amounts = field(default_factory=Counter)  # what its sleep did not free
    last_start: Start | None = None

    @property
    def is_settled(self) -> bool:
        if self.goal is None or self.goal is Goal.UP:
            return self.goal is None
        return bool(self.rest and self.rest.is_released and (self.goal is not Goal.STOPPED or self.rest.by == "stop"))
