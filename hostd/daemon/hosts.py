"""Services that do a job's work, as ComfyUI does an image's, and keep its models afterwards."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from hostd.core.claims import HOST, Amounts, Claim, Grant, card_pool
from hostd.core.jobs import Hosted, Job, Outcome, Peak, Work
from hostd.core.leases import Baseline, Lease, Usage
from hostd.core.ledger import Ledger
from hostd.core.reasons import NeedsMemory, Reason, WaitsForService
from hostd.daemon.keeper import Keeper
from hostd.errors import ConflictError, InvalidRequestError
from hostd.jobs.kind import Host
from hostd.services.comfyui_models import find_models
from hostd.services.protocol import Memory
from hostd.services.record import Goal
from hostd.services.server import ServiceError, expecting_json

_START_PATIENCE_S = 45.0  # within the time that a client waits for a reply
_FREEING_PATIENCE_S = 10.0
_LOOK_GAP_S = 0.1
_NOTABLE_LEFT_OVER_FRACTION = 0.2


@dataclass(frozen=True)
class _Kept:
    """The models of a service's latest job."""

    model_bytes: Mapping[str, int]
    since: float  # by `time.monotonic`


class Hosts:
    def __init__(self, keepers: Mapping[str, Keeper], tasks: asyncio.TaskGroup, ledger: Callable[[], Ledger]) -> None:
        self._keepers = keepers
        self._tasks = tasks
        self._ledger = ledger
        self._kept: dict[str, _Kept] = {}
        self._working: dict[str, ExitStack] = {}
        self._freeing: set[str] = set()

    async def find(self, name: str | None, inputs_by_model: Mapping[str, str]) -> Host:
        keeper = self._comfyui(name)
        service = keeper.service
        if inputs_by_model:
            await self._until_it_runs(keeper)
        try:
            with expecting_json():
                models = await find_models(keeper.operator.server, inputs_by_model)
            api_key = keeper.operator.server.api_key()
        except ServiceError as error:
            raise ConflictError(f"cannot ask {service.name} about its models: {error}") from None
        cards = tuple(pool.card for pool in service.homes(self._ledger().pools)[:1] if pool.card is not None)
        readable = await keeper.model.on_host([path for path, _ in models.values()])
        return Host(
            service.name, keeper.config.url, api_key, cards, {n: size for n, (_, size) in models.items()}, readable
        )

    def hindrance(self, hosted: Hosted) -> Reason | None:
        """Return why the service cannot take a job now. One that hostd may bring up is brought up."""
        keeper = self._keepers.get(hosted.service)
        if keeper is None:
            return WaitsForService(hosted.service, "is no longer in the config")
        state = keeper.service.state(time.monotonic())
        if state != "ready" or keeper.record.goal:
            self._call_for(keeper)
            return WaitsForService(hosted.service, f"is {state}")
        if keeper.record.has_borrowed and (owed := self._owed()):
            return WaitsForService(hosted.service, f"must first give {owed.service.name} its memory back")
        return None

    def less_what_is_held(self, work: Work) -> Claim:
        claim = work.claim
        if work.hosted is None:
            return claim
        if work.hosted.service not in self._keepers:
            return replace(claim, slots={})
        held_bytes = self._held_bytes(claim, work.hosted)
        if claim.gpu_memory_bytes:
            return replace(claim, gpu_memory_bytes=claim.gpu_memory_bytes - held_bytes)
        return replace(claim, memory_bytes=claim.memory_bytes - held_bytes)

    def take_in(self, job: Job, asked: Claim, lease: Lease) -> None:
        """Give the lease its whole claim, and credit it with what the service holds for it already."""
        assert job.work.hosted
        assert lease.baseline
        keeper, whole = self._keepers[job.work.hosted.service], job.work.claim.on(lease.grant.card)
        held: Amounts = whole - asked.on(lease.grant.card)
        usage = keeper.service.measured.usage if keeper.service.measured else None
        before = Counter(usage.private if usage else ())
        before.subtract(held)  # below zero if they are mapped files, which are not counted as use
        lease.grant, lease.service = Grant(whole, lease.grant.card), keeper.service.name
        lease.baseline = (
            Baseline(Usage(before, usage.shared_bytes), lease.baseline.box_shared_bytes)
            if usage and usage.is_whole
            else None
        )
        left_over = keeper.service.held - keeper.record.empty_held - held
        if left_over.total() > whole.total() * _NOTABLE_LEFT_OVER_FRACTION:
            job.raise_peak(
                Peak(is_whole=False)
            )  # it may reuse or drop other work's models, so its growth teaches nothing
        self._kept.pop(keeper.service.name, None)
        if any(each.record.goal is Goal.LENT for each in self._keepers.values()):
            keeper.note_borrowing(has_borrowed=True)

    def note_end(self, job: Job) -> None:
        if job.work.hosted and job.outcome is Outcome.SUCCEEDED:
            self._kept[job.work.hosted.service] = _Kept(job.work.hosted.model_bytes, time.monotonic())

    def review(self, leases: Mapping[str, Lease]) -> None:
        at_work = {lease.service for lease in leases.values()}
        for name, keeper in self._keepers.items():
            if name in at_work and name not in self._working:
                self._working[name] = ExitStack()
                self._working[name].enter_context(keeper.service.activity.working(is_use=True))
            elif name not in at_work and name in self._working:
                self._working.pop(name).close()
            if keeper.record.has_borrowed and name not in at_work and name not in self._freeing:
                self._free_if_owed(keeper)

    def _free_if_owed(self, keeper: Keeper) -> None:
        owed = self._owed()
        if owed and isinstance(owed.service.reason, NeedsMemory):
            self._freeing.add(keeper.service.name)
            self._tasks.create_task(self._free(keeper, owed), name=f"free {keeper.service.name}")
        elif not any(each.record.rest and each.record.rest.is_owed for each in self._keepers.values()):
            keeper.note_borrowing(has_borrowed=False)

    async def _free(self, keeper: Keeper, owed: Keeper) -> None:
        """What hostd's own jobs loaded into lent memory is hostd's to unload, whether or not the host lends."""
        self._kept.pop(keeper.service.name, None)
        with suppress(ServiceError, TimeoutError):
            async with asyncio.timeout(_FREEING_PATIENCE_S):
                await keeper.operator.release("sleep")
                while owed.service.reason:
                    await asyncio.sleep(_LOOK_GAP_S)
        self._freeing.remove(keeper.service.name)

    def _owed(self) -> Keeper | None:
        """Return a lent service that is wanted back."""
        return next((each for each in self._keepers.values() if each.record.goal is Goal.UP and each.record.rest), None)

    def _held_bytes(self, claim: Claim, hosted: Hosted) -> int:
        """No more than the shared models weigh, nor than it is seen to hold. A prompt by others may replace them."""
        service, kept = self._keepers[hosted.service].service, self._kept.get(hosted.service)
        if kept is None or service.activity.bypassed_at > kept.since:
            return 0
        pool = card_pool(claim.cards[0]) if claim.cards else HOST
        shared_bytes = sum(size for name, size in hosted.model_bytes.items() if name in kept.model_bytes)
        claimed_bytes = claim.gpu_memory_bytes or claim.memory_bytes
        held_bytes = min(shared_bytes, (service.held - service.record.empty_held)[pool], claimed_bytes * 9 // 10)
        return held_bytes - held_bytes % (
            claimed_bytes // 50 or 1
        )  # or each flicker of the reading would mean a new plan

    def _comfyui(self, name: str | None) -> Keeper:
        found = {
            each: keeper for each, keeper in self._keepers.items() if keeper.service.adapter.MEMORY is Memory.CACHE
        }
        if name in found or (name is None and len(found) == 1):
            return found[name or next(iter(found))]
        if not found:
            example = "images: {kind: comfyui, url: 'http://127.0.0.1:8188'}"
            raise InvalidRequestError(
                f"the config names no ComfyUI; add {example} under services, and run 'hostd reload'"
            )
        raise InvalidRequestError(f"service: should be one of {', '.join(found)}")

    def _call_for(self, keeper: Keeper) -> None:
        record, state = keeper.record, keeper.service.state(time.monotonic())
        may_start = (
            record.goal is None and state == "down" and keeper.config.is_managed and not keeper.service.failed_at
        )
        if may_start or record.goal in (Goal.LENT, Goal.ASLEEP):
            keeper.want_back()

    async def _until_it_runs(self, keeper: Keeper) -> None:
        """Only ComfyUI knows where its models are."""
        service, give_up_at = keeper.service, time.monotonic() + _START_PATIENCE_S
        if await keeper.operator.is_down():
            self._call_for(keeper)
        while service.lifecycle.observation is None:
            state = service.state(time.monotonic())
            if time.monotonic() > give_up_at or not (keeper.record.goal is Goal.UP or state == "starting"):
                why = service.detail or service.reason or "try again once it is ready"
                raise ConflictError(f"{service.name} is {state}, so cannot say how large the models are; {why}")
            await asyncio.sleep(_LOOK_GAP_S)
