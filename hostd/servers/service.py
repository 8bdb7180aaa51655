"""One server at one moment: what is seen of it, what hostd is doing to it, and what the ledger keeps for it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from hostd.config.services import ServiceConfig
from hostd.core.claims import HOST, Amounts
from hostd.core.leases import Usage
from hostd.core.ledger import Pool, ServiceHolding
from hostd.core.reasons import Reason
from hostd.core.services import GOALS, GOING, HALTS, IN_QUEUE, SETTLED, Goal, Phase
from hostd.core.swaps import Departure
from hostd.replies import ServiceAction, ServiceState
from hostd.servers.activity import Activity
from hostd.servers.adapters import adapters
from hostd.servers.health import Health
from hostd.servers.protocol import Adapter, Launch, Memory, Observation
from hostd.servers.record import Record, StartRecord
from hostd.servers.sighting import Sighting

_RESTING = IN_QUEUE | {Phase.LENT, Phase.ASLEEP, Phase.BACKING_OFF}
_STOPPING = GOING | {Phase.CLEARING, Phase.HALTING}


@dataclass(frozen=True)
class Measured:
    sighting: Sighting
    usage: Usage
    mapped_weights_bytes: int = 0
    lease_id: str | None = None


@dataclass(frozen=True)
class Crash:
    at: float  # monotonic
    count: int  # in a row, with little time up between them
    how: str


@dataclass(frozen=True)
class Observed:
    """The part that readings and polls give. Only `ServerWatch` replaces one."""

    name: str
    kind: str
    health: Health
    activity: Activity
    config: ServiceConfig | None = None
    url: str | None = None
    port: int | None = None
    exposed_host: str | None = None  # an address beyond loopback on which a managed server listens
    measured: Measured | None = field(default=None, repr=False)  # None while it has no process
    is_weighed: bool = False  # hostd has looked for the model that its process names
    model_bytes: int | None = None  # what that will take once loaded

    @property
    def launch(self) -> Launch:
        return self.measured.sighting.launch if self.measured else Launch()

    @property
    def awaits_weighing(self) -> bool:
        """Whether only its model can tell its size, and hostd has yet to look."""
        is_sized_by_model = self.adapter.memory is Memory.MODEL or self.launch.kv_cache_bytes is not None
        is_declared = self.config and self.config.memory is not None
        return bool(self.launch.model) and is_sized_by_model and not is_declared and not self.is_weighed

    @property
    def adapter(self) -> Adapter:
        return adapters()[self.kind]

    @property
    def is_on_demand(self) -> bool:
        return bool(self.config and self.config.on_demand)

    @property
    def observation(self) -> Observation:
        return self.health.observation or Observation()

    @property
    def held(self) -> Amounts:
        """What stopping it would give back to the ledger."""
        if self.measured is None:
            return Counter()
        return self.measured.usage.amounts + Counter({HOST: self.measured.mapped_weights_bytes})

    @property
    def share(self) -> float | None:
        return self.launch.share if self.launch.kv_cache_bytes else self.observation.share or self.launch.share

    @property
    def lacks_share(self) -> bool:
        return (self.observation.lacks_share and not self.launch.limit_bytes) or self.launch.lacks_share

    @property
    def actions(self) -> list[ServiceAction]:
        """What the config allows to be done to it."""
        allowed: list[ServiceAction] = ["start", "stop"] if self.config and self.config.is_managed else []
        return [*allowed, "sleep", "wake"] if self.config and self.config.loan_terms else allowed


@dataclass(frozen=True)
class Service(Observed):
    """Only `ServiceTable` replaces one. Of its own fields, the record alone outlasts the daemon."""

    record: Record = field(default_factory=Record)
    admitted: Amounts | None = None  # what it may grow to, during a start, wake or load that hostd has admitted
    reason: Reason | None = None  # why such a one waits in the queue
    detail: str | None = None  # what else hostd is waiting for, or what last went wrong
    failed_at: float | None = None  # when its latest step failed, if it did; monotonic
    crash: Crash | None = None  # the latest
    loan_failure: str | None = None  # why the latest loan did not come about
    kept_models: frozenset[str] = frozenset()  # those of its latest job
    kept_since: float = 0  # monotonic
    command: tuple[str, ...] = ()  # that its launcher starts it by, once that has been asked
    departure: Departure | None = None  # why it is being released, unless its owner asked
    last_load: StartRecord | None = None  # of one model, in a server that loads several
    gateway: str | None = None  # the URL of its own, or else of the shared one, once that listens

    @property
    def phase(self) -> Phase:
        return self.record.phase

    @property
    def goal(self) -> Goal | None:
        return GOALS.get(self.phase)

    @property
    def is_changing(self) -> bool:
        return self.phase not in SETTLED

    @property
    def is_stopped(self) -> bool:
        """Whether hostd has ended its process or is about to, or would have to start it."""
        was_ended = self.goal is Goal.STOPPED or bool(self.record.rest and self.record.rest.by == "stop")
        return was_ended or ("start" in self.actions and not (self.health.process or self.health.observation))

    @property
    def is_restarting(self) -> bool:
        """Whether hostd has ended its process, and is starting it again with nothing amiss so far."""
        rest = self.record.rest
        return self.goal is Goal.UP and rest is not None and rest.by == "stop" and self.failed_at is None

    @property
    def awaits_its_owner(self) -> bool:
        """Whether it stays down until its owner starts it."""
        return self.goal is Goal.STOPPED or self.phase in HALTS

    @property
    def is_owed_a_start(self) -> bool:
        """Whether hostd keeps trying to bring it up, with nobody asking."""
        rest = self.record.rest
        return bool((rest and rest.is_owed) or self.record.should_be_up) and not self.is_on_demand

    @property
    def owed(self) -> Amounts:
        """What it has lent, and must get back."""
        rest, is_lent = self.record.rest, self.goal in (Goal.LENT, Goal.UP) and self.admitted is None
        return rest.held - self.held if rest and is_lent and not self.is_on_demand else Counter()

    @property
    def freed_so_far(self) -> Amounts:
        """What a release that is under way has let go of."""
        rest = self.record.rest
        return rest.held - self.held if rest and self.phase in GOING else Counter()

    @property
    def loaded(self) -> Amounts:
        """What its models take."""
        return self.held - self.record.empty_held

    @property
    def least_used_model(self) -> str | None:
        """Of those that it has loaded, the one that has been idle longest."""

        def in_use(name: str) -> tuple[bool, float]:
            return bool(self.activity_of(name).in_flight), self.activity_of(name).last_use or 0

        return min((model.name for model in self.observation.models or ()), key=in_use, default=None)

    def activity_of(self, model: str) -> Activity:
        return self.activity.of_model(self.adapter.full_name(model))

    def state(self, now: float) -> ServiceState:
        seen, rest = self._seen_state(now), self.record.rest
        if self.phase is Phase.STARTING:
            return "starting"
        # Nothing is owed to one that was stopped or restarted on command. It is down until its start begins.
        if rest and rest.is_owed and self.phase in _RESTING and seen == ("down" if rest.by == "stop" else "ready"):
            return "asleep"  # a request wakes it, whichever way it was released
        return seen

    def is_awake(self, now: float) -> bool:
        """Whether a request should go to it now, rather than wait."""
        is_open = self.phase in (Phase.WATCHED, Phase.UNLOADING) and not self.is_stopped
        return is_open and self.state(now) not in ("asleep", "starting")

    def is_growing(self, now: float) -> bool:
        """Whether the ledger keeps room for it, as it starts, wakes or loads a model."""
        return self.admitted is not None or (self.measured is not None and self._seen_state(now) == "starting")

    def share_bytes(self, pool: Pool) -> int | None:
        if self.config and self.config.memory is not None:
            return self.config.memory
        is_seen = self.measured and not self.measured.sighting.is_launcher
        if limit_bytes := self.launch.limit_bytes if is_seen else self.record.limit_bytes:
            return limit_bytes
        share = self.share if is_seen else self.share or self.record.share
        share_bytes = None if share is None else round(share * pool.total_bytes)
        return max(share_bytes or 0, self.model_bytes or 0) or None if self.launch.kv_cache_bytes else share_bytes

    def homes(self, pools: Mapping[str, Pool]) -> list[Pool]:
        """The pools that its share comes from. Until it has touched a discrete card, that may be any of them."""
        cards = [pool for pool in pools.values() if pool.card is not None]
        for used in (self.held, self.record.most_held):
            if touched := [card for card in cards if used[card.name]]:
                return touched
        return cards or [pools[HOST]]

    def knows_its_peak(self, pool: Pool) -> bool:
        """A start that failed early, or was cut short, says too little."""
        record = self.record
        return bool(record.most_while_starting[pool.name] and record.most_held and not record.overshoot_bytes)

    def measured_peak_bytes(self, pool: Pool) -> int:
        """The most that a start has been seen to take on top of its size."""
        record = self.record
        size_bytes = max(self.share_bytes(pool) or 0, record.most_held[pool.name])
        return max(
            record.most_while_starting[pool.name] - size_bytes, record.overshoot_bytes if pool.card is None else 0
        )

    def start_peak_bytes(self, pool: Pool) -> int:
        """What a start takes on top of its size."""
        measured_bytes = self.measured_peak_bytes(pool)
        if self.config and self.config.start_peak is not None:
            return max(self.config.start_peak, measured_bytes)
        if self.adapter.memory is not Memory.SHARE or (self.knows_its_peak(pool) and self.is_on_demand):
            return measured_bytes
        if self.share_bytes(pool) is None:
            return pool.total_bytes  # with no share set, it may take everything
        return max(round(pool.total_bytes * self.adapter.start_peak_fraction), measured_bytes)

    def holding(self, pools: Mapping[str, Pool], now: float) -> ServiceHolding | None:
        if self.measured is None and self.admitted is None:
            return None
        is_booting = self._seen_state(now) == "starting"
        shares: Amounts = Counter(self.admitted)
        peaks: Amounts = Counter()
        for pool in self.homes(pools):
            if is_booting:
                shares[pool.name] = max(shares[pool.name], min(self._size_while_booting(pool), pool.total_bytes))
            peaks[pool.name] = min(self.start_peak_bytes(pool), pool.total_bytes - shares[pool.name])
        return ServiceHolding(
            name=self.name,
            used=self.measured.usage.amounts if self.measured else Counter(),
            is_starting=self.is_growing(now),
            share=shares,
            start_peak=peaks,
            mapped_weights=Counter({HOST: self.measured.mapped_weights_bytes if self.measured else 0}),
            lease_id=self.measured.lease_id if self.measured else None,
            is_on_demand=self.is_on_demand,
            is_whole=self.measured is None or self.measured.usage.is_whole,
        )

    def _seen_state(self, now: float) -> ServiceState:
        """As a server is stopped, its `docker run` outlasts it for a moment. That is no new start."""
        is_leftover = self.phase in _STOPPING and self.measured and self.measured.sighting.is_launcher
        return "down" if is_leftover and self.health.state(now) == "starting" else self.health.state(now)

    def _size_while_booting(self, pool: Pool) -> int:
        if self.admitted is not None:  # hostd has sized this start
            return self.share_bytes(pool) or 0
        return pool.total_bytes if self.awaits_weighing else self.share_bytes(pool) or self.model_bytes or 0
