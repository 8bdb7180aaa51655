"""Jobs: what was asked for, where it is, and how it ended."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from hostd.core.claims import Claim, Rank
from hostd.core.encodes import Attempt, Encode
from hostd.core.leases import ProcessId
from hostd.core.loads import LoadRecord, Readahead


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    STOPPED = "stopped"  # by the guard
    SKIPPED = "skipped"  # it could neither start nor wait, or a job before it did not succeed
    LOST = "lost"  # it is over, and nothing recorded how


class Step(StrEnum):
    ADMIT = "admit"
    REQUEUE = "requeue"  # it needs another claim, or its command never started
    END = "end"


TRANSITIONS = {
    (State.QUEUED, Step.ADMIT): State.RUNNING,
    (State.QUEUED, Step.REQUEUE): State.QUEUED,
    (State.QUEUED, Step.END): State.FINISHED,
    (State.RUNNING, Step.REQUEUE): State.QUEUED,
    (State.RUNNING, Step.END): State.FINISHED,
}


@dataclass(frozen=True)
class Peak:
    memory_bytes: int = 0
    gpu_memory_bytes: int = 0  # on a discrete card; unified GPU memory is in `memory_bytes`
    is_whole: bool = True  # false when some of the job's memory could not be seen, so nothing is learned from it


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    exit_code: int | None = None
    detail: str | None = None
    outputs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Expected:
    """A job's place in the latest plan."""

    start_at: float | None = None
    end_at: float | None = None
    misses_deadline: bool = False


@dataclass(frozen=True)
class Hosted:
    """Work that a service does for a job."""

    service: str
    ticket: str  # what the service calls it
    model_bytes: dict[str, int]  # by the service's names for them
    is_last_try: bool = False


@dataclass(frozen=True)
class Work:
    """What a job claims and runs, as its kind worked it out."""

    command: list[str]
    claim: Claim
    claim_basis: str  # where the size came from, for the owner
    cwd: str
    environment: dict[str, str] | None = None  # may hold secrets: never shown, and dropped when the job ends
    fingerprint: str | None = None  # equal for jobs that should need the same memory
    container_name: str | None = None
    model_files: list[str] = field(default_factory=list)  # in the loader's order
    readahead: Readahead = field(default_factory=Readahead)
    hosted: Hosted | None = None
    encode: Encode | None = None
    files: dict[str, str] = field(default_factory=dict)  # text by name, for the job's folder and not its record
    may_wait: bool = True  # false when the kind would rather fall back than queue
    is_provisional: bool = False  # to be worked out again once the jobs before it have made its inputs
    likeness: str | None = None  # equal for jobs whose peaks should follow one trend with `bulk`
    bulk: float | None = None  # what its memory grows with
    effort: float | None = None  # what its time grows with


@dataclass
class Job:
    id: str
    kind: str
    name: str
    rank: Rank
    work: Work
    is_attached: bool = False  # the caller runs it, on its own terminal
    wrapper: ProcessId | None = None  # the process that parents the command
    parent_lease_id: str | None = None
    lease_id: str | None = None
    state: State = State.QUEUED
    reason: dict[str, Any] | None = None
    is_cancelling: bool = False
    stopped_because: str | None = None  # the guard's reason
    outcome: Outcome | None = None
    exit_code: int | None = None
    detail: str | None = None
    started_at: float | None = None
    finished_at: float | None = None
    peak: Peak | None = None
    attempts: list[Attempt] = field(default_factory=list)
    progress: float | None = None  # 0 to 1
    is_on_air: bool = False
    load: LoadRecord | None = None
    evicted_bytes: int = 0  # of cached model files, to let it start
    outputs: list[str] = field(default_factory=list)
    request: dict[str, Any] | None = None  # less its environment, if it may be retried
    after: list[str] = field(default_factory=list)
    deadline_at: float | None = None
    estimate_s: float | None = None  # the owner's
    forecast: tuple[float, float] | None = None  # a typical duration in seconds, and its spread
    expected: Expected | None = None

    def advance(self, step: Step) -> None:
        self.state = TRANSITIONS[self.state, step]
        self.reason, self.progress, self.is_on_air = None, None, False

    def raise_peak(self, seen: Peak) -> bool:
        """Take in one more sight of the job's memory, and return whether the peak changed."""
        earlier = self.peak or Peak()
        self.peak = Peak(
            max(earlier.memory_bytes, seen.memory_bytes),
            max(earlier.gpu_memory_bytes, seen.gpu_memory_bytes),
            earlier.is_whole and seen.is_whole,
        )
        return self.peak != earlier
