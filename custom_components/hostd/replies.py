"""The parts of hostd's replies that the integration reads. A figure that could not be read is None.

A field that hostd 0.2.0 does not send is `NotRequired`.
"""

from typing import NotRequired, TypedDict


class Pool(TypedDict):
    """The host's memory, or a discrete card's."""

    name: str
    grantable_bytes: int | None


class Memory(TypedDict):
    """The host's memory, which on a GB10 is the GPU's too."""

    total_bytes: int
    available_bytes: int | None
    promised_bytes: int
    grantable_bytes: int | None
    pressure_percent: float | None


class Gpu(TypedDict):
    """An NVIDIA GPU."""

    index: int
    name: str | None
    uuid: str | None
    pool: str
    utilization_percent: int | None
    temperature_c: int | None
    power_w: float | None


class ServiceStart(TypedDict):
    """A start that succeeded."""

    ready_s: float


class Service(TypedDict):
    """A model server."""

    name: str
    kind: str
    state: str
    detail: str | None
    goal: str | None  # where hostd is taking or keeping it
    failed: bool  # to get there
    lent: bool
    actions: list[str]
    used_bytes: int | None
    share_bytes: int | None
    last_start: ServiceStart | None
    restarting: NotRequired[bool]  # hostd has ended its process, and is starting it again
    on_demand: NotRequired[bool]
    models: NotRequired[list[str]]
    size_bytes: NotRequired[int | None]
    last_used_at: NotRequired[float | None]
    requests: NotRequired[int]
    pinned_until: NotRequired[float | None]


class Borrower(TypedDict):
    """Work that has memory which a service needs."""

    job_id: str | None
    name: str
    ends_at: float | None
    is_guess: bool


class Wake(TypedDict):
    """Whose work has the memory of a service that was woken now."""

    interrupted: list[Borrower]
    awaited: list[Borrower]


class Swap(TypedDict):
    """A service gave its memory up."""

    at: float
    service: str
    model: str | None
    cause: str
    made_room_for: str | None
    freed_bytes: int


class Notice(TypedDict):
    """Why a job waits, or a warning."""

    code: str
    message: str


class Status(TypedDict):
    """The whole box."""

    id: str
    name: str
    version: str
    paused: bool
    memory: Memory
    pools: list[Pool]
    devices: list[Gpu]
    services: list[Service]
    swaps: NotRequired[list[Swap]]
    jobs_running: int
    jobs_queued: int
    warnings: list[Notice]


class Attempt(TypedDict):
    """One try at an encode."""

    encoder: str | None
    cause: str | None
    detail: str | None


class Job(TypedDict):
    """A piece of work."""

    id: str
    kind: str
    name: str
    state: str
    reason: Notice | None
    outcome: str | None
    exit_code: int | None
    detail: str | None
    priority: int
    queued_at: float
    finished_at: float | None
    encoder: str | None
    attempts: list[Attempt]
    on_air: bool | None


class Parameter(TypedDict):
    """A preset's parameter."""

    name: str
    required: bool


class Preset(TypedDict):
    """A job that the owner defined in the config."""

    name: str
    params: list[Parameter]


class Lease(TypedDict):
    """Memory that was granted."""

    id: str
    memory_bytes: int
    expires_at: float


class Fit(TypedDict):
    """Whether a size fits."""

    verdict: str
    message: str
