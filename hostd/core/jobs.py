"""Jobs: what was asked for, where it is, and how it ended."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from hostd.core.claims import Claim, Rank
from hostd.core.encodes import Attempt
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

    def raised_to(self, seen: "Peak") -> "Peak":
        return Peak(
            max(self.memory_bytes, seen.memory_bytes),
            max(self.gpu_memory_bytes, seen.gpu_memory_bytes),
            self.is_whole and seen.is_whole,
        )


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    exit_code: int | None = None
    detail: str | None = None
    outputs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ServiceUse:
    """A service does the job's work, so the service's growth counts as the job's."""

    name: str
    model_bytes: dict[str, int]  # the models that it loads for the job, by its own names for them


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
    service: ServiceUse | None = None
    details: dict[str, Any] = field(default_factory=dict)  # the kind's own, which nothing else reads
    files: dict[str, str] = field(default_factory=dict)  # text by name, for the job's folder and not its record
    may_wait: bool = True  # false when the kind would rather fall back than queue
    is_provisional: bool = False  # to be worked out again once the jobs before it have made its inputs
    likeness: str | None = None  # equal for jobs whose peaks should follow one trend with `bulk`
    bulk: float | None = None  # what its memory grows with
    effort: float | None = None  # what its time grows with


@dataclass(frozen=True)
class Job:
    """Only `JobTable` replaces one."""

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
    reason: dict[str, Any] | None = None  # why it was skipped. The queue knows why a job waits.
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

    def advanced(self, step: Step, **changes: Any) -> "Job":
        return replace(self, state=TRANSITIONS[self.state, step], progress=None, is_on_air=False, **changes)

    def ended(self, ending: Ending, at: float, **changes: Any) -> "Job":
        work = replace(self.work, environment=None)
        return self.advanced(Step.END, **vars(ending), finished_at=at, work=work, **changes)
