"""Jobs: what was asked for, where it is, and how it ended."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from hostd.core.claims import Claim, Rank
from hostd.core.encodes import Attempt
from hostd.core.leases import ProcessId
from hostd.core.loads import LoadRecord, Readahead
from hostd.core.units import MIB

DEFAULT_GRACE_S = 30.0
_EARLIER_ATTEMPTS_KEPT = 20
_LEAST_OVERRUN_BYTES, _LEAST_OVERRUN_SHARE = 32 * MIB, 0.05  # a smaller one is not worth the owner's attention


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
    REQUEUE = "requeue"  # it was interrupted, it needs another claim, or its command never started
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
class Stopping:
    """A preemptible job has been told to save its work and stop."""

    since: float
    why: str


@dataclass(frozen=True)
class EarlierAttempt:
    """A run of a job that was then queued again."""

    outcome: Outcome | None  # None if it was interrupted
    exit_code: int | None
    detail: str | None
    started_at: float
    ended_at: float | None  # None if the box went down with no warning
    claim: Claim
    peak: Peak | None

    @property
    def duration_s(self) -> float:
        return 0 if self.ended_at is None else max(0, self.ended_at - self.started_at)


@dataclass(frozen=True)
class ServiceUse:
    """A service does the job's work, so the service's growth counts as the job's."""

    name: str
    model_bytes: dict[str, int]  # the models that it loads for the job, by its own names for them


@dataclass(frozen=True)
class PresetRun:
    name: str
    params: dict[str, Any]  # with the defaults filled in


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
    can_resume: bool = False  # after an interruption it may go on from a checkpoint; other work starts again
    warnings: list[str] = field(default_factory=list)  # what the owner may not have meant, though it can run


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
    preset: PresetRun | None = None  # what made it, if a preset did
    after: list[str] = field(default_factory=list)
    deadline_at: float | None = None
    estimate_s: float | None = None  # the owner's
    forecast: tuple[float, float] | None = None  # a typical duration in seconds, and its spread
    earliest_at: float | None = None  # it may not start before then
    timeout_s: float | None = None
    has_timed_out: bool = False  # that is why it is being cancelled
    grace_s: float | None = None  # from SIGTERM to SIGKILL; None for the config's `stop_timeout`
    is_preemptible: bool = False
    stopping: Stopping | None = None
    interruptions: int = 0  # since it was submitted or retried
    ran_s: float = 0  # before those
    earlier_attempts: list[EarlierAttempt] = field(default_factory=list)  # the latest few, oldest first

    @property
    def is_told_to_stop(self) -> bool:
        return self.is_cancelling or self.stopping is not None

    @property
    def kept_s(self) -> float:
        """The running time that the present attempt goes on from."""
        return self.ran_s if self.work.can_resume else 0

    @property
    def attempt_timeout_s(self) -> float | None:
        return None if self.timeout_s is None else max(0, self.timeout_s - self.kept_s)

    @property
    def overrun_bytes(self) -> int:
        """How far its peak passed its claim. With nothing seen on a card, its GPU memory is taken to be the host's."""
        claim, peak = self.work.claim, self.peak or Peak()
        claimed_bytes = claim.memory_bytes + claim.gpu_memory_bytes
        over_bytes = peak.memory_bytes - claimed_bytes
        if peak.gpu_memory_bytes:
            parts = (peak.memory_bytes - claim.memory_bytes, peak.gpu_memory_bytes - claim.gpu_memory_bytes)
            over_bytes = sum(max(0, part) for part in parts)
        is_notable = claimed_bytes and over_bytes > max(_LEAST_OVERRUN_BYTES, claimed_bytes * _LEAST_OVERRUN_SHARE)
        return over_bytes if is_notable else 0

    def attempts_up_to(self, latest: EarlierAttempt) -> list[EarlierAttempt]:
        return [*self.earlier_attempts, latest][-_EARLIER_ATTEMPTS_KEPT:]

    def advanced(self, step: Step, **changes: Any) -> "Job":
        return replace(self, state=TRANSITIONS[self.state, step], progress=None, is_on_air=False, **changes)

    def ended(self, ending: Ending, at: float, **changes: Any) -> "Job":
        work = replace(self.work, environment=None)
        return self.advanced(Step.END, **vars(ending), finished_at=at, work=work, stopping=None, **changes)
