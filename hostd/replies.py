"""The JSON that the API sends. Sizes are bytes, durations are seconds, and times are seconds since 1970.

A figure that could not be read is None, never zero.
"""

from typing import Any, Literal, TypedDict

VERSION_HEADER = "Hostd-Version"  # on each reply through the socket

ServiceState = Literal["starting", "ready", "asleep", "stuck", "down"]
ServiceAction = Literal["start", "stop", "sleep", "wake", "restart"]
GuardStep = Literal["hold", "evict", "release", "stop"]


class PoolFigures(TypedDict):
    total_bytes: int
    available_bytes: int | None
    free_bytes: int | None
    floor_bytes: int
    promised_bytes: int
    readahead_bytes: int  # the part of `promised_bytes` that gives way to any claim
    grantable_bytes: int | None
    unexplained_bytes: int | None
    services_bytes: int
    leases_bytes: int


class Memory(PoolFigures):
    kind: str
    pressure_percent: float | None  # how much of the last ten seconds some process stalled for memory


class Pool(PoolFigures):
    name: str


class Slot(TypedDict):
    name: str
    total: int
    taken: int


class Device(TypedDict):
    index: int
    name: str | None
    uuid: str | None
    pool: str
    utilization_percent: int | None
    temperature_c: int | None
    power_w: float | None


class Lease(TypedDict):
    id: str
    name: str
    memory_bytes: int
    used_bytes: int | None
    card: int | None
    gpu_memory_bytes: int
    gpu_used_bytes: int | None
    slots: dict[str, int]
    priority: int
    pid: int | None
    container: str | None
    job_id: str | None
    parent_id: str | None
    granted_at: float
    expires_at: float | None


class Load(TypedDict):
    state: Literal["loading", "stalled", "done"]
    cache: Literal["cold", "partial", "warm"] | None
    mount: str | None
    window_bytes: int
    window_basis: str
    size_bytes: int
    loaded_bytes: int
    read_bytes: int | None
    prefetched_bytes: int
    unused_bytes: int
    major_faults: int
    duration_s: float
    bytes_per_s: float | None
    problem: str | None


class ServiceStart(TypedDict):
    at: float
    ready_s: float
    first_token_s: float | None
    load: Load | None
    evicted_bytes: int


class Service(TypedDict):
    name: str
    kind: str
    state: ServiceState
    url: str | None
    pid: int | None
    pool: str
    used_bytes: int | None
    share: float | None
    share_bytes: int | None
    promised_bytes: int
    kv_cache_usage: float | None
    requests_running: int | None
    requests_waiting: int | None
    actions: list[ServiceAction]  # those that its config allows. Where it may be started, it may be restarted.
    goal: Literal["up", "lent", "asleep", "stopped"] | None  # where hostd is taking or keeping it
    changing: bool  # it is not at that goal yet
    failed: bool  # the latest attempt to reach a goal did, and `detail` says why
    lent: bool
    restarting: bool  # hostd has ended its process, and is starting it again
    reason: dict[str, Any] | None  # why its start, wake or load waits
    detail: str | None
    gateway: str | None
    last_start: ServiceStart | None
    on_demand: bool
    aliases: list[str]
    models: list[str]  # those that it has loaded, if it loads several
    size_bytes: int | None  # what it holds, or what it is known to hold once it is up
    last_used_at: float | None
    requests: int  # through a gateway, since the daemon last started or reloaded
    has_old_command: bool  # the config has changed it since it started
    pinned_until: float | None  # it was woken now, and gives its memory to nobody until then


class Borrower(TypedDict):
    """Work that has memory which a service needs."""

    job_id: str | None  # None for a plain lease
    name: str
    ends_at: float | None  # None when nothing is known
    is_guess: bool  # false when a grace, a timeout or an expiry ends it by then


class Wake(Service):
    """The lists are filled only for a wake with `now`."""

    interrupted: list[Borrower]  # at once, or if any work is awaited, once that has ended
    awaited: list[Borrower]  # it may not be interrupted


class ServiceLog(TypedDict):
    lines: list[str]


class Swap(TypedDict):
    """A service gave its memory up."""

    at: float
    service: str
    model: str | None  # if it unloaded only this one
    cause: Literal["request", "job", "idle", "guard", "owner"]
    made_room_for: str | None  # a service or a job
    freed_bytes: int


class GpuHolder(TypedDict):
    pid: int
    name: str  # its script's, or else its program's
    pool: str
    used_bytes: int


class Notice(TypedDict):
    code: str
    message: str


class Holder(TypedDict):
    kind: Literal["job", "lease", "service", "other"]
    name: str
    job_id: str | None
    used_bytes: int


class Grower(Holder):
    grown_bytes: int
    grown_in_s: float


class Freeze(TypedDict):
    """The box stopped with no shutdown, as in a freeze or a power cut. The figures are the last that were recorded."""

    at: float
    noticed_at: float
    was_tight: bool  # if not, it may have stopped up to five minutes after `at`
    available_bytes: int
    free_bytes: int
    growers: list[Grower]  # the one that grew most comes first
    holders: list[Holder]  # the largest comes first


class Health(TypedDict):
    status: str


class Admissions(TypedDict):
    paused: bool


class Status(Admissions):
    id: str
    name: str
    reloads: int  # of the config, by this process
    version: str
    listen: str | None
    gateway: str | None  # the URL that serves every service's models
    memory: Memory
    pools: list[Pool]
    slots: list[Slot]
    devices: list[Device]
    leases: list[Lease]
    services: list[Service]
    other_gpu_holders: list[GpuHolder]  # in no service or lease
    swaps: list[Swap]  # the latest 20 of the last 24 hours, oldest first
    jobs_running: int
    jobs_queued: int
    last_freeze: Freeze | None  # a warning also tells of it, for a day
    warnings: list[Notice]


class Attempt(TypedDict):
    encoder: str | None
    command: list[str]
    exit_code: int | None
    cause: str | None
    detail: str | None
    is_test: bool
    started_at: float | None
    duration_s: float | None
    speed: float | None
    peak_bytes: int | None
    dropped_options: list[str]


class EarlierAttempt(TypedDict):
    """A run that was interrupted, or that ended and was retried."""

    outcome: str  # a job's outcome, or "interrupted"
    exit_code: int | None
    detail: str | None
    started_at: float
    ended_at: float | None
    memory_bytes: int  # these two are what it claimed
    gpu_memory_bytes: int
    peak_bytes: int | None
    gpu_peak_bytes: int | None


class Absence(TypedDict):
    """How long a request could wait for the service whose memory a job borrows."""

    service: str
    wait_s: float | None  # None when nothing is known of the job's length
    is_guess: bool  # false when the job's grace or timeout bounds it


class Job(TypedDict):
    id: str
    kind: str
    name: str
    state: str
    reason: dict[str, Any] | None
    outcome: str | None
    exit_code: int | None
    detail: str | None
    priority: int
    command: list[str]
    cwd: str
    attached: bool
    memory_bytes: int
    gpu_memory_bytes: int
    slots: dict[str, int]
    claim_basis: str
    lease_id: str | None
    peak_bytes: int | None
    gpu_peak_bytes: int | None
    queued_at: float
    started_at: float | None
    finished_at: float | None
    encoder: str | None
    attempts: list[Attempt]
    progress: float | None
    on_air: bool | None
    load: Load | None
    evicted_bytes: int
    outputs: list[str]
    after: list[str]
    deadline_at: float | None
    estimate_s: float | None  # from the owner's estimate and like jobs
    expected_start_at: float | None
    expected_end_at: float | None
    will_miss_deadline: bool
    earliest_at: float | None
    timeout_s: float | None
    preemptible: bool
    grace_s: float | None  # None for the config's `stop_timeout`
    interruptions: int  # since it was submitted or retried
    ran_s: float  # before those; `started_at` is the latest attempt's
    earlier_attempts: list[EarlierAttempt]  # the latest 20, oldest first
    overrun_bytes: int  # how far its peak passed its claim, if by over 32 MiB and 5%
    absence: Absence | None
    start_is_guess: bool  # `expected_start_at` follows work of whose length nothing is known
    warnings: list[str]
    stopping: bool  # it has been cancelled or interrupted, and still runs
    retryable: bool  # enough of it is kept for `hostd retry`
    preset: str | None
    params: dict[str, Any]  # the preset's, with the defaults filled in


class Batch(TypedDict):
    units: list[Job]
    assembly: Job | None


class JobPage(TypedDict):
    jobs: list[Job]
    next_before: str | None


Verdict = Literal["now", "later", "never", "unknown"]  # unknown: only a size that is in doubt would never fit


class QuantisationFit(TypedDict):
    tag: str
    weights_bytes: int
    total_bytes: int
    verdict: Verdict
    largest_context: int | None  # with the box to itself


class ModelLaunch(TypedDict):
    server: str  # its kind
    command: list[str]
    env: dict[str, str]
    size_bytes: int  # what that command takes, which for a share is more than the estimate
    service_name: str
    service: dict[str, Any]  # its entry under the config's `services`


class ModelFit(TypedDict):
    path: str
    files: list[str]
    format: str
    architecture: str | None
    context: int | None
    weights_bytes: int
    kv_cache_bytes: int | None
    overhead_bytes: int
    largest_context_now: int | None
    largest_context: int | None  # with the box to itself
    gpu_memory_utilization: float | None
    notes: list[str]
    is_downloaded: bool  # if not, `path` and `files` are Hugging Face's
    quantisations: list[QuantisationFit]  # of a repository or folder with several GGUF models
    launch: ModelLaunch | None  # None if it cannot fit, or hostd knows no server for it


class Fit(TypedDict):
    verdict: Verdict
    message: str
    memory_bytes: int
    gpu_memory_bytes: int
    reason: dict[str, Any] | None
    after: list[str]  # the work or servers that must end first
    model: ModelFit | None


class Fits(TypedDict):
    fits: list[Fit]  # each by itself, in the order asked
    sizes_bytes: list[int]
    shares: list[float]  # of the pool
    room_bytes: int  # once running work and services on demand have given way
    start_peak_bytes: int  # the most that one of them needs beyond its size while it starts
    together: list[list[int]]  # the largest groups that can stay loaded at once, by position in `fits`


class Displaced(TypedDict):
    service: str
    is_at_once: bool  # if not, it first has its turn, or must be idle for a while


class Interrupted(TypedDict):
    job_id: str
    name: str


class ServiceFit(TypedDict):
    """What the planner would decide if a service that is down or asleep were started now."""

    service: str
    verdict: Verdict  # here, unknown means that its launcher, its model or its size could not be read
    message: str
    size_bytes: int | None
    reason: dict[str, Any] | None
    displaces: list[Displaced]
    interrupts: list[Interrupted]  # preemptible jobs


class ServiceFits(TypedDict):
    fits: list[ServiceFit]  # each as if no other were started


class Tuning(TypedDict):
    mount: str
    storage: str  # what was mounted there, and how
    format: str
    window_bytes: int  # 0 for off
    tuned_at: float


class Tunings(TypedDict):
    tunings: list[Tuning]


class PlannedJob(TypedDict):
    id: str
    name: str
    state: str
    memory_bytes: int
    gpu_memory_bytes: int
    start_at: float | None  # None if it finds no place within the horizon
    end_at: float | None
    deadline_at: float | None
    will_miss_deadline: bool
    start_is_guess: bool


class PlannedLoan(TypedDict):
    service: str
    start_at: float
    end_at: float


class PlannedWork(TypedDict):
    """A lease that is no job's, a service's start or wake, or the load of one more model into a service."""

    kind: Literal["lease", "start", "load"]
    name: str  # the lease's, or the service's
    state: Literal["queued", "running"]
    memory_bytes: int | None  # for a start, the service's size in its own pool, if that is known
    gpu_memory_bytes: int
    start_at: float | None  # None if the plan cannot tell
    end_at: float | None
    reason: dict[str, Any] | None  # why it waits in the queue
    detail: str | None  # what else a service waits for, or what last went wrong


class Plan(TypedDict):
    made_at: float
    horizon_s: float
    jobs: list[PlannedJob]
    loans: list[PlannedLoan]
    other_work: list[PlannedWork]


class Parameter(TypedDict):
    name: str
    type: Literal["integer", "number", "boolean", "text", "choice"]
    description: str | None
    required: bool
    default: str | float | bool | None
    choices: list[str] | None
    minimum: float | None
    maximum: float | None


class Preset(TypedDict):
    name: str
    kind: str
    description: str | None
    params: list[Parameter]


class Schedule(TypedDict):
    name: str
    preset: str
    cron: str
    next_run_at: float | None
    last_run_at: float | None
    last_job_id: str | None
    detail: str | None


class Presets(TypedDict):
    presets: list[Preset]
    schedules: list[Schedule]


class Token(TypedDict):
    name: str
    read_only: bool
    created_at: float | None


class NewToken(Token):
    token: str


class Tokens(TypedDict):
    tokens: list[Token]


class MemorySample(TypedDict):
    """The tightest moment of about a minute."""

    at: float
    since: float  # if this is after the last sample's `until`, hostd was not running in between
    until: float
    available_bytes: int | None
    grantable_bytes: int | None
    promised_bytes: int
    services_bytes: int
    leases_bytes: int


class JobMark(TypedDict):
    """Finished jobs that began in one minute and fared alike. The id, name and times are those of the last to end."""

    job_id: str
    name: str
    since: float
    until: float
    failed: bool  # or was lost, or stopped by the guard
    fell_back: bool  # from the GPU to the CPU
    count: int


class History(TypedDict):
    samples: list[MemorySample]
    marks: list[JobMark]
    swaps: list[Swap]  # the latest 500, oldest first


class GuardAction(TypedDict):
    at: float
    step: GuardStep
    dry_run: bool
    message: str
    job_id: str | None
    available_bytes: int
    falling_bytes_per_s: float


class Guard(TypedDict):
    mode: Literal["on", "dry_run", "off"]
    actions: list[GuardAction]


class Delivery(TypedDict):
    receiver: str  # such as "URL 1 (ntfy)", and never the URL itself
    problem: str | None  # None if it was sent


class Deliveries(TypedDict):
    deliveries: list[Delivery]


class Reload(TypedDict):
    reloads: int


class Event(TypedDict):
    type: str
    data: dict[str, Any]
