"""The models that a service keeps after doing a job's work: counting them for the next job, and freeing them.

What hostd's own jobs loaded is hostd's to unload, whether or not that service lends.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hostd.core.claims import HOST, Claim, card_pool
from hostd.core.jobs import Job, Outcome, Work
from hostd.core.reasons import KeptForService, MemoryHeld, NeedsMemory, WaitsForQuiet
from hostd.daemon.services.controller import Keeper
from hostd.servers.server import ServiceError
from hostd.servers.service import Service

NOTABLE_FRACTION = 0.2  # of a job's claim

_SHORT_OF_MEMORY = {each.code for each in (NeedsMemory, MemoryHeld, WaitsForQuiet, KeptForService)}
_FREEING_PATIENCE_S = 10.0
_LOOK_GAP_S = 0.1
_STEPS_PER_CLAIM = 50  # or each flicker of the reading would mean a new plan


@dataclass(frozen=True)
class _Kept:
    """The models of a service's latest job."""

    model_bytes: Mapping[str, int]
    since: float  # by `time.monotonic`


class Leftovers:
    def __init__(self, keepers: Mapping[str, Keeper], tasks: asyncio.TaskGroup) -> None:
        self._keepers = keepers
        self._tasks = tasks
        self._kept: dict[str, _Kept] = {}
        self._freeing: set[str] = set()

    def note_start(self, name: str) -> None:
        self._kept.pop(name, None)
        self._keepers[name].note_leftovers(has_some=True)

    def note_end(self, job: Job) -> None:
        if job.work.hosted and job.outcome is Outcome.SUCCEEDED:
            self._kept[job.work.hosted.service] = _Kept(job.work.hosted.model_bytes, time.monotonic())

    def still_to_claim(self, work: Work) -> Claim:
        claim, held_bytes = work.claim, self._held_bytes(work)
        if claim.gpu_memory_bytes:
            return replace(claim, gpu_memory_bytes=claim.gpu_memory_bytes - held_bytes)
        return replace(claim, memory_bytes=claim.memory_bytes - held_bytes) if held_bytes else claim

    def others_bytes(self, work: Work) -> int:
        """What the service holds beyond itself and this job's models."""
        assert work.hosted
        return _loaded_bytes(self._keepers[work.hosted.service].service, work.claim) - self._held_bytes(work)

    def is_due_to_free(self, name: str) -> bool:
        return name in self._freeing or (self._keepers[name].record.has_leftovers and bool(self._short_services()))

    def review(self, idle: Keeper, queued: Sequence[Job]) -> None:
        """Free an idle service when a start, or every job that is queued for it, is short of what it keeps."""
        if idle.record.has_leftovers and idle.service.name not in self._freeing:
            is_in_their_way = bool(queued) and all(map(self._is_in_the_way_of, queued))
            if is_in_their_way or self._short_services():
                self._freeing.add(idle.service.name)
                self._tasks.create_task(self._free(idle), name=f"free {idle.service.name}")

    async def _free(self, keeper: Keeper) -> None:
        service = keeper.service
        self._kept.pop(service.name, None)
        most_left_bytes = (service.held - keeper.record.empty_held).total() * NOTABLE_FRACTION
        with suppress(ServiceError, TimeoutError):
            async with asyncio.timeout(_FREEING_PATIENCE_S):
                await keeper.operator.release("sleep")
                while (service.held - keeper.record.empty_held).total() > most_left_bytes:
                    await asyncio.sleep(_LOOK_GAP_S)
        self._freeing.remove(service.name)
        keeper.note_leftovers(has_some=False)

    def _short_services(self) -> list[Keeper]:
        return [each for each in self._keepers.values() if isinstance(each.service.reason, NeedsMemory)]

    def _is_in_the_way_of(self, job: Job) -> bool:
        claim = job.work.claim
        is_notable = self.others_bytes(job.work) > (claim.gpu_memory_bytes or claim.memory_bytes) * NOTABLE_FRACTION
        return is_notable and job.reason is not None and job.reason["code"] in _SHORT_OF_MEMORY

    def _held_bytes(self, work: Work) -> int:
        """No more than the shared models weigh, nor than it is seen to hold. A prompt by others may replace them."""
        kept = self._kept.get(work.hosted.service) if work.hosted else None
        if work.hosted is None or kept is None:
            return 0
        service, claimed_bytes = (
            self._keepers[work.hosted.service].service,
            work.claim.gpu_memory_bytes or work.claim.memory_bytes,
        )
        if service.activity.bypassed_at > kept.since:
            return 0
        shared_bytes = sum(size for name, size in work.hosted.model_bytes.items() if name in kept.model_bytes)
        step_bytes = claimed_bytes // _STEPS_PER_CLAIM or 1
        held_bytes = max(0, min(shared_bytes, _loaded_bytes(service, work.claim), claimed_bytes - step_bytes))
        return held_bytes - held_bytes % step_bytes


def _loaded_bytes(service: Service, claim: Claim) -> int:
    return (service.held - service.record.empty_held)[card_pool(claim.cards[0]) if claim.cards else HOST]
