"""What hostd needs to know about one kind of server. A kind is a subclass of `Adapter`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain

from hostd.config.services import ServiceConfig
from hostd.machine.processes import Process
from hostd.models.estimate import Serving
from hostd.models.loaders import context_in
from hostd.models.model import Weights
from hostd.servers.command_lines import as_process, fraction_among, long_options, port_in
from hostd.servers.server import Server, ServiceError
from hostd.servers.wrapped import container_call, innermost


@dataclass(frozen=True)
class Launch:
    """What a server's command line says."""

    port: int | None = None  # None when it is not given
    host: str | None = None
    uses_tls: bool = False
    share: float | None = None  # of its pool's total
    lacks_share: bool = False  # it is certain that nothing limits what it takes
    model: str | None = None
    limit_bytes: int | None = None  # in place of a share
    kv_cache_bytes: int | None = None  # with this, its share is only what must be free for it to start
    speaks_http: bool = True  # not so on the second of two boxes, or on a Unix socket
    has_detached_workers: bool = False  # which Ray starts, outside its own tree


@dataclass(frozen=True)
class Wish:
    """How an owner would like a model to be served."""

    context: int | None = None  # the tokens of all requests at once
    parallel: int | None = None
    kv_type: str | None = None


@dataclass(frozen=True)
class Recipe:
    """A way to serve a model as was wished."""

    command: list[str]
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LoadedModel:
    """Enough to load a model again as it was."""

    name: str
    context: int | None = None
    keep_s: float | None = None


@dataclass(frozen=True)
class Observation:
    """What a healthy server says about itself."""

    is_asleep: bool = False
    share: float | None = None
    lacks_share: bool = False
    kv_cache_usage: float | None = None
    requests_running: int | None = None
    requests_waiting: int | None = None
    models: tuple[LoadedModel, ...] | None = None  # None unless it loads and unloads them one by one
    work_marks: frozenset[str] = frozenset()  # a new one appears whenever it has served a request


class Memory(Enum):
    """How a kind of server comes by its memory."""

    SHARE = auto()  # it takes a share of its pool as it starts, and overshoots while doing so
    MODEL = auto()  # it loads its model as it starts
    ON_REQUEST = auto()  # it starts empty, and keeps each model that it is asked for
    CACHE = auto()  # likewise, but what it keeps need not be put back


class Traffic(Enum):
    """What a request through a gateway means for the server's sleep."""

    WORK = auto()  # needs it awake, and keeps it so
    READ = auto()  # needs it running, even if asleep
    WATCH = auto()  # a monitor's, which is no reason to start it
    WATCH_IF_AWAKE = auto()  # likewise, but passing it on would wake it
    FORBIDDEN = auto()


class Adapter(ABC):
    """Every call that asks the server raises ServiceError if it does not answer as it should."""

    kind: str  # as the config names it
    memory = Memory.MODEL
    default_port: int | None = None  # set only if the command line settles the port. Else it needs a configured URL.
    usual_port: int | None = None  # a guess, for `hostd setup`
    images: Sequence[str] = ()  # parts of the names of images that run it, and take only its arguments
    entrypoint: Sequence[str] = ()  # of those
    share_option = ""  # for a server that takes a share
    default_share = 0.0
    kv_types: Sequence[str] = ()  # those that a recipe may ask for
    start_peak_fraction = 1 / 6  # of the pool. On a GB10 that is 20 GiB, and vLLM's start overshoots by 17 or more.
    worst_peak_fraction = 1 / 4  # for advice, until a server's own peak is known. One vLLM overshot by 29 GiB of 122.
    disturbance = ""  # what it logs when its start fails only because a neighbour freed memory meanwhile
    listens_while_loading = False
    sleep_advice = ""  # for a server that can sleep only if it was started in a certain way
    serves_models = True  # by name, so that the gateway can route to it
    idles_quietly = True  # so use of the CPU means that it is at work

    @abstractmethod
    async def observe(self, server: Server) -> Observation:
        """Ask how it is, without waking it or keeping it awake."""

    def recognise(self, process: Process) -> Launch | None:
        """Return what the command line says, if this is the server's top process."""
        return None

    def command_in(self, command: Sequence[str]) -> tuple[str, ...] | None:
        """Return the server's own command line, if a launch holds one anywhere."""
        tails = (each[at:] for each in innermost(command) for at in range(max(1, len(each) - 1)))
        if found := max((tail for tail in tails if self.recognise(as_process(tail))), key=len, default=None):
            return found
        call = container_call(command)
        if call and call.verb == "run" and "entrypoint" not in call.options:
            return (*self.entrypoint, *call.inner) if any(part in call.target for part in self.images) else None
        return None

    def launch_in(self, command: Sequence[str]) -> Launch:
        """Read a command that is known to start such a server. Behind a script, the usual options must do."""
        options = long_options(tuple(chain.from_iterable(innermost(command))))
        model, share = options.get("model") or options.get("model-path"), options.get(self.share_option.lstrip("-"))
        usual = Launch(port_in(options), options.get("host"), share=fraction_among([share]), model=model)
        return self.recognise(as_process(self.command_in(command) or ())) or usual

    def serving_in(self, command: Sequence[str], environment: Mapping[str, str]) -> Serving:
        """Return what the server's own command line says about how it will hold its model."""
        return Serving(context_in(command))

    def recipe(self, weights: Weights, wish: Wish, share: float) -> Recipe | None:
        """Return how to serve a model, if this is the usual server for it. `wish` has a context."""
        return None

    def memory_of(self, command: Sequence[str]) -> Memory:
        return self.memory

    def port_in(self, environment: Mapping[str, str]) -> int | None:
        """Return the port that its own clients expect, for a command that gives none. Else hostd picks one."""
        return self.usual_port

    async def list_models(self, server: Server) -> list[str]:
        return [str(each["id"]) for each in (await server.get("/v1/models"))["data"]]

    def models_before_start(self, config: ServiceConfig) -> list[str]:
        """Return the names that it would list, as far as its command and files tell. This may block."""
        return []

    def main_model(self, listed: Sequence[str], loads_on_request: bool) -> str | None:
        """Return the one that the service's own name and its aliases stand for, if that is clear."""
        return listed[0] if len(listed) == 1 else None

    def full_name(self, model: str) -> str:
        """Return the one spelling of a name for which the server takes several."""
        return model

    def is_engine(self, process: Process) -> bool:
        """Whether this is a worker that can outlive the server, and keep its memory."""
        return False

    def is_detached_worker(self, process: Process) -> bool:
        """Whether this holds a server's memory from outside its tree. On the second of two boxes, there is no tree."""
        return False

    def slots(self, service: str) -> dict[str, int]:
        """Return the slots that a service of this kind adds to the box."""
        return {}

    async def is_busy(self, server: Server) -> bool:
        """Whether a release now would cut off a request. Asked only just before one."""
        return False

    def can_unload(self, command: Sequence[str]) -> bool:
        """Whether `release` is safe and cheap enough for `hostd setup` to prefer it to a stop."""
        return False

    def sleep_obstacle(self, process: Process) -> str | None:
        """Return why a server that was started like this must not sleep, with the fix."""
        return None

    async def check_can_sleep(self, server: Server) -> None:
        """Raise, with the flag that it lacks, unless `release` and `restore` would work."""
        raise ServiceError(f"a {self.kind} server cannot sleep; lend by stop instead")

    async def release(self, server: Server) -> None:
        """Have it give up its memory by its own means, once its running requests have ended."""
        await self.check_can_sleep(server)

    async def unload(self, server: Server, model: str) -> None:
        """Have it drop one of `Observation.models`, once that model's running requests have ended."""
        raise ServiceError(f"a {self.kind} server cannot unload one model")

    async def restore(self, server: Server, models: Sequence[LoadedModel]) -> None:
        """Undo `release`, however far that or an earlier `restore` got."""
        return

    async def prove(self, server: Server, prompt: str) -> str | None:
        """Make a real request. Return an answer that a healthy server would always give, if there is one."""
        return None

    def classify(self, method: str, path: str) -> Traffic:
        return Traffic.WORK if method == "POST" else Traffic.READ
