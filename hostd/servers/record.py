"""What hostd has done to a service and learned of it. It is stored before each step, so the next daemon can go on."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from hostd.core.claims import Amounts
from hostd.core.leases import ProcessId
from hostd.core.loads import LoadRecord
from hostd.core.services import Phase
from hostd.servers.protocol import LoadedModel

Method = Literal["stop", "sleep"]


@dataclass(frozen=True)
class Rest:
    """One release, from just before it begins until the service is back."""

    by: Method
    since: float
    held: Amounts = field(default_factory=Counter)
    models: tuple[LoadedModel, ...] = ()
    proof: str | None = None  # its answer to the proving request beforehand
    is_owed: bool = True  # hostd keeps trying to bring it back, as it does not after the owner's stop
    shows_as_asleep: bool = False  # not every kind of server has such a state
    released_at: float | None = None  # when the release ended
    least_held: Amounts | None = None  # since then


@dataclass(frozen=True)
class StartRecord:
    """One start or wake. Its times count from its admission."""

    at: float
    ready_s: float
    first_token_s: float | None = None
    load: LoadRecord | None = None
    evicted_bytes: int = 0


@dataclass(frozen=True)
class Record:
    boot_id: str = ""
    watched_since: float = 0
    phase: Phase = Phase.WATCHED
    rest: Rest | None = None
    wrapper: ProcessId | None = None  # of a service that hostd runs by its command
    port: int | None = None  # that it is given, if hostd picks one
    spawned_with: str | None = None  # a digest of what the wrapper was told to run
    was_on_demand: bool = False  # when that was spawned
    should_be_up: bool = False  # so its end is a crash, and a start that fails is tried again
    halted_because: str | None = None  # what its owner is told, once it has run away
    pinned_until: float | None = None  # its owner wants it up till then, so it gives its memory to nobody
    swaps: list[float] = field(default_factory=list)  # when each recent loan began
    has_leftovers: bool = False  # it may still hold models that it loaded for a job
    model_bytes: dict[str, int] = field(default_factory=dict)  # what each load that it was asked for came to
    share: float | None = None
    limit_bytes: int | None = None  # these two as in `Launch`
    kv_cache_bytes: int | None = None
    model: str | None = None  # as its command line names it
    was_model_found: bool = False
    listed: tuple[str, ...] = ()  # the names of its models, when it was last asked
    sized_for: str | None = None  # a digest of the launch that the sizes below are of
    most_while_starting: Amounts = field(default_factory=Counter)
    overshoot_bytes: int = 0  # how far past its size it ran away, in the host's memory. It outlasts a change of share.
    sized: ProcessId | None = None  # the process that the three below are of
    most_held: Amounts = field(default_factory=Counter)
    empty_held: Amounts = field(default_factory=Counter)  # with no model loaded
    kept_asleep: Amounts = field(default_factory=Counter)  # what its sleep did not free
    last_start: StartRecord | None = None
