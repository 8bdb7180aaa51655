"""What every kind of job provides, and what it is given to work with."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Generic, Protocol, Self, TypeVar

from pydantic import AfterValidator, Field, StrictBool, model_validator

from hostd._validation import LONGEST_NAME, Duration, Model, Name, Priority, Text
from hostd.config import Config
from hostd.core.claims import DEFAULT_PRIORITY, HOST, Claim, Grant
from hostd.core.encodes import Attempt
from hostd.core.jobs import Ending, Job, Peak, Work
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.reasons import Reason
from hostd.errors import InvalidRequestError
from hostd.jobs.deadlines import Deadline, Start
from hostd.models.model import ModelQuery, Weights
from hostd.planner.forecast.durations import SHORTEST_S
from hostd.planner.forecast.estimates import LikePeak, claim_for_peak
from hostd.runner.folder import JobFolder, Launch
from hostd.servers.server import Server


def _absolute(path: str) -> str:
    if not Path(path).is_absolute():
        raise ValueError("should be an absolute path")
    return path


AbsolutePath = Annotated[Text, AfterValidator(_absolute)]
_JobId = Annotated[str, Field(coerce_numbers_to_str=True)]
_MOST_PARENTS = 1000
_LONGEST_RUN_S = 365 * 86400
_LONGEST_GRACE_S = 3600


class JobRequest(Model):
    kind: str
    name: Name | None = None
    priority: Priority = DEFAULT_PRIORITY
    cwd: AbsolutePath = Field(default_factory=lambda: str(Path.home()))
    deadline: Deadline | None = None
    after: Annotated[list[_JobId], Field(max_length=_MOST_PARENTS)] = Field(default_factory=list)
    estimate: Annotated[Duration, Field(ge=SHORTEST_S, le=_LONGEST_RUN_S)] | None = None
    at: Start | None = None
    timeout: Annotated[Duration, Field(ge=SHORTEST_S, le=_LONGEST_RUN_S)] | None = None
    preemptible: StrictBool = False
    grace: Annotated[Duration, Field(le=_LONGEST_GRACE_S)] | None = None
    attached: StrictBool = False  # the calling process will be the job's wrapper

    @model_validator(mode="after")
    def _can_be_started_again(self) -> Self:
        if self.preemptible and self.attached:
            raise ValueError("a job that its caller runs cannot be preemptible; use 'hostd submit', or --detach")
        return self


@dataclass(frozen=True)
class Backend:
    """A service that can do a job's work."""

    server: Server
    cards: tuple[int, ...]
    readable: Callable[
        [Sequence[str]], Awaitable[list[str]]
    ]  # those of its files that hostd can find, by hostd's paths


class Backends(Protocol):
    async def reach(self, service: str, *, must_answer: bool) -> Backend:
        """If it must answer, start it and wait for it, or raise ConflictError."""


class History(Protocol):
    def earlier_peak(self, fingerprint: str) -> Peak | None: ...

    def likely_peak(self, likeness: str, bulk: float) -> Peak | None: ...

    def like_peak(self, likeness: str) -> LikePeak | None: ...


@dataclass(frozen=True)
class Context:
    config: Config
    ledger: Ledger
    history: History
    find_model: Callable[[ModelQuery], Awaitable[Weights]]
    backends: Backends

    @property
    def largest_card_bytes(self) -> int:
        return max((pool.total_bytes for pool in self.ledger.pools.values() if pool.card is not None), default=0)

    def learned_bytes(self, fingerprint: str) -> tuple[int, int] | None:
        """Return the memory and GPU memory to claim for work that has run before."""
        peak = self.history.earlier_peak(fingerprint)
        return self.claim_for(peak) if peak else None

    def likely_bytes(self, likeness: str, bulk: float) -> tuple[int, int] | None:
        """Likewise, for work of which only other sizes have run."""
        peak = self.history.likely_peak(likeness, bulk)
        return self.claim_for(peak) if peak else None

    def covering(self, work: Work, peak: Peak, *, with_margin: bool = True) -> Work:
        """Raise the claim of work that has passed it to its peak.

        It never goes past the box's size, since the work did run here.
        """
        claim, host = work.claim, self.ledger.pools[HOST]
        with_margin = with_margin and self._has_room_for_margin(peak)
        memory_bytes, card_bytes = self.claim_for(peak) if with_margin else (peak.memory_bytes, peak.gpu_memory_bytes)
        in_host_bytes = claim.gpu_memory_bytes * (self.ledger.kind is not BoxKind.DISCRETE)
        if peak.memory_bytes > claim.memory_bytes + in_host_bytes:
            memory_bytes = min(memory_bytes, host.total_bytes - host.floor_bytes) - in_host_bytes
            claim = replace(claim, memory_bytes=max(claim.memory_bytes, memory_bytes), is_guess=False)
        if peak.gpu_memory_bytes > claim.gpu_memory_bytes and self.largest_card_bytes:
            claim = replace(claim, gpu_memory_bytes=min(card_bytes, self.largest_card_bytes))
        basis = "the peak that it reached" + ", plus a margin" * with_margin
        return work if claim == work.claim else replace(work, claim=claim, claim_basis=basis)

    def _has_room_for_margin(self, peak: Peak) -> bool:
        """A margin must not be what keeps work from ever starting, or from fitting beside the services."""
        if (beside_bytes := self.ledger.headroom_later().get(HOST)) is None:
            return False
        alone_bytes = beside_bytes + sum(each.used[HOST] for each in self.ledger.services)
        claim_bytes = self.claim_for(peak)[0]
        return not any(peak.memory_bytes <= room_bytes < claim_bytes for room_bytes in (beside_bytes, alone_bytes))

    def claim_for(self, peak: Peak) -> tuple[int, int]:
        host = self.ledger.pools[HOST]
        return (
            claim_for_peak(peak.memory_bytes, host.total_bytes - host.floor_bytes),
            claim_for_peak(peak.gpu_memory_bytes, self.largest_card_bytes),
        )


_Request = TypeVar("_Request", bound=JobRequest)


class JobKind(ABC, Generic[_Request]):
    """All that the daemon knows of a kind of job. What a kind must remember goes in `Work.details`."""

    kind: str  # as requests name it
    request_model: type[_Request]
    wrapper_module = "hostd.runner"  # what the daemon spawns, unless the caller runs the job
    awaits_inputs = False  # whether `prepare` reads files that the jobs before it may be making
    has_steady_duration = True  # whether jobs with one fingerprint take about as long as each other
    is_endless = False  # then it cannot be part of a batch, or preemptible

    @abstractmethod
    async def prepare(self, request: _Request, context: Context) -> Work:
        """Work out what to claim and run. Raises InvalidRequestError if that cannot be done."""

    @abstractmethod
    def default_name(self, request: _Request) -> str: ...

    def keepable(self, request: _Request) -> dict[str, Any] | None:
        """Return what to store so that it can be run again, if that can be done with no secret."""
        return request.model_dump(exclude={"env", "attached", "after"}, exclude_defaults=True) | {"cwd": request.cwd}

    def resized(self, claim: Claim, memory_bytes: int | None, gpu_memory_bytes: int | None, context: Context) -> Claim:
        """Return the claim as a request with these sizes would have made it. None leaves a size as it is."""
        raise InvalidRequestError(f"hostd works out the size of a {self.kind} job itself, so that cannot be changed")

    def launch(self, job: Job, grant: Grant, folder: JobFolder, context: Context) -> Launch:
        # CUDA numbers cards by speed unless it is told to use NVML's order.
        on_card = {"CUDA_VISIBLE_DEVICES": str(grant.card), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        return Launch(
            command=job.work.command,
            cwd=None if job.is_attached else job.work.cwd,
            environment=job.work.environment,
            added_environment={} if grant.card is None else on_card,
            stop_timeout_s=grace_s_of(job, context.config.stop_timeout),
        )

    def conclude(self, job: Job, ending: Ending, folder: JobFolder, context: Context) -> Ending | Work:
        """Once its processes have ended: say more of how it went, or return the work to queue for another try."""
        return ending

    def retry(self, work: Work, failed: Attempt, context: Context) -> Work | None:
        """Return what to try after an attempt that was refused or has failed, if anything."""
        return None

    def refused(self, work: Work, reason: Reason) -> Attempt | None:
        """Return the attempt to `retry` after, when work that would not wait is refused. With none, it is skipped."""
        return None

    def encoder(self, work: Work) -> str | None:
        """Name the video encoder that the work is to use."""
        return None


def grace_s_of(job: Job, stop_timeout_s: float) -> float:
    return stop_timeout_s if job.grace_s is None else job.grace_s


def tidy_name(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:LONGEST_NAME]


def fingerprint_of(*features: object) -> str:
    return hashlib.sha256(json.dumps(features).encode()).hexdigest()
