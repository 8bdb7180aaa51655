"""Services that do a job's work, as ComfyUI does an image's."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace

from hostd.core.claims import Claim, Grant
from hostd.core.jobs import Hosted, Job, Peak, State
from hostd.core.leases import Lease, Usage
from hostd.core.ledger import Ledger
from hostd.core.reasons import Reason, WaitsForService
from hostd.daemon.leftovers import NOTABLE_FRACTION, Leftovers
from hostd.daemon.services.controller import Keeper
from hostd.errors import ConflictError, InvalidRequestError
from hostd.jobs.kind import Host
from hostd.servers.comfyui.model_files import find_models
from hostd.servers.protocol import Memory
from hostd.servers.record import Goal
from hostd.servers.server import ServiceError, expecting_json

_START_PATIENCE_S = 45.0  # within the time that a client waits for a reply
_LOOK_GAP_S = 0.1


class Hosts:
    def __init__(self, keepers: Mapping[str, Keeper], tasks: asyncio.TaskGroup, ledger: Callable[[], Ledger]) -> None:
        self._keepers = keepers
        self._ledger = ledger
        self.leftovers = Leftovers(keepers, tasks)
        self._working: dict[str, ExitStack] = {}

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
        if self.leftovers.is_due_to_free(hosted.service):
            return WaitsForService(hosted.service, "must first unload the models of its earlier jobs")
        return None

    def take_in(self, job: Job, asked: Claim, lease: Lease) -> None:
        """Give the lease its whole claim, and credit it with what the service holds for it already."""
        assert job.work.hosted
        assert lease.baseline
        service, whole = self._keepers[job.work.hosted.service].service, job.work.claim.on(lease.grant.card)
        lease.grant, lease.service = Grant(whole, lease.grant.card), service.name
        if service.measured and service.measured.usage.is_whole:
            before = Counter(service.measured.usage.private)
            before.subtract(whole - asked.on(lease.grant.card))  # below zero for mapped files, which are not use
            lease.baseline = replace(lease.baseline, usage=Usage(before, service.measured.usage.shared_bytes))
        else:
            lease.baseline = None
        if self.leftovers.others_bytes(job.work) > whole.total() * NOTABLE_FRACTION:
            job.raise_peak(Peak(is_whole=False))  # it may reuse or drop those, so its growth teaches nothing
        self.leftovers.note_start(service.name)

    def review(self, unfinished: Collection[Job]) -> None:
        hosted = [(job.work.hosted.service, job) for job in unfinished if job.work.hosted]
        for name, keeper in self._keepers.items():
            jobs = [job for service, job in hosted if service == name]
            keeper.service.has_jobs = bool(jobs)
            if not any(job.state is State.RUNNING for job in jobs):
                self._working.pop(name, ExitStack()).close()
                self.leftovers.review(keeper, jobs)
            elif name not in self._working:
                self._working[name] = ExitStack()
                self._working[name].enter_context(keeper.service.activity.working(is_use=True))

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
