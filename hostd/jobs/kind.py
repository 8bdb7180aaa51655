"""What every kind of job provides, and what it is given to work with."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, Field, StrictBool

from hostd._validation import LONGEST_NAME, Model, Name, Priority, Text
from hostd.config import Config
from hostd.core.claims import DEFAULT_PRIORITY, HOST, Grant
from hostd.core.encodes import Attempt
from hostd.core.jobs import Job, Peak, Work
from hostd.core.ledger import Ledger
from hostd.planner.estimates import claim_for_peak
from hostd.runner.folder import JobFolder, Launch
from hostd.weights.model import ModelQuery, Weights


def _absolute(path: str) -> str:
    if not Path(path).is_absolute():
        raise ValueError("should be an absolute path")
    return path


AbsolutePath = Annotated[Text, AfterValidator(_absolute)]


class JobRequest(Model):
    kind: str
    name: Name | None = None
    priority: Priority = DEFAULT_PRIORITY
    cwd: AbsolutePath = Field(default_factory=lambda: str(Path.home()))
    attached: StrictBool = False  # the calling process will be the job's wrapper


@dataclass(frozen=True)
class Context:
    config: Config
    ledger: Ledger
    earlier_peak: Callable[[str], Peak | None]  # by fingerprint
    find_model: Callable[[ModelQuery], Awaitable[Weights]]

    def learned_bytes(self, fingerprint: str) -> tuple[int, int] | None:
        """Return the memory and GPU memory to claim for work that has run before."""
        peak = self.earlier_peak(fingerprint)
        if peak is None:
            return None
        host = self.ledger.pools[HOST]
        card_bytes = max((pool.total_bytes for pool in self.ledger.pools.values() if pool is not host), default=0)
        return (
            claim_for_peak(peak.memory_bytes, host.total_bytes - host.floor_bytes),
            claim_for_peak(peak.gpu_memory_bytes, card_bytes),
        )


_Request = TypeVar("_Request", bound=JobRequest)


class JobKind(ABC, Generic[_Request]):
    request_model: type[_Request]
    wrapper_module = "hostd.runner"  # what the daemon spawns, unless the caller runs the job

    @abstractmethod
    async def prepare(self, request: _Request, context: Context) -> Work:
        """Work out what to claim and run. Raises InvalidRequestError if that cannot be done."""

    @abstractmethod
    def default_name(self, request: _Request) -> str: ...

    def launch(self, job: Job, grant: Grant, folder: JobFolder, context: Context) -> Launch:
        # CUDA numbers cards by speed unless it is told to use NVML's order.
        on_card = {"CUDA_VISIBLE_DEVICES": str(grant.card), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        return Launch(
            command=job.work.command,
            cwd=None if job.is_attached else job.work.cwd,
            environment=job.work.environment,
            added_environment={} if grant.card is None else on_card,
            stop_timeout_s=context.config.stop_timeout,
            encode=job.work.encode,
            attempts=job.attempts,
        )

    def retry(self, work: Work, failed: Attempt, context: Context) -> Work | None:
        """Return what to try after an attempt that was refused or has failed, if anything."""
        return None


def tidy_name(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:LONGEST_NAME]


def fingerprint_of(*features: object) -> str:
    return hashlib.sha256(json.dumps(features).encode()).hexdigest()
