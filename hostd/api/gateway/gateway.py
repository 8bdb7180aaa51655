"""The way to one service: hold a request until the server can take it, and pass it on."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from hostd.api.gateway.call import Call
from hostd.api.gateway.dialects import OPENAI
from hostd.api.gateway.errors import ServerFailedError, UnavailableError
from hostd.api.gateway.model_list import ModelList
from hostd.core.ledger import Ledger
from hostd.core.reasons import MemoryHeld, NeedsMemory, WaitsForIdle
from hostd.core.services import Goal
from hostd.core.units import format_size
from hostd.daemon.admission.queue import Queue
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.services.controller import ServiceController
from hostd.daemon.services.patience import Patience
from hostd.errors import ForbiddenError
from hostd.servers.protocol import Traffic
from hostd.servers.server import Server, ServiceError
from hostd.servers.service import Service

_HOLDERS_NAMED = 3


@dataclass(frozen=True)
class Facilities:
    """For the kinds of gateway that turn a request into a job, or into a load."""

    jobs: JobTable
    intake: Intake
    supervisor: Supervisor
    queue: Queue
    ledger: Callable[[], Ledger]
    api_of: Callable[[str], Server]


class Gateway:
    """A kind of server that needs more has a subclass, as `GATEWAY` in its folder's `gateway.py`."""

    kind: str
    dialect = OPENAI
    own_routes: Sequence[str] = ()  # those of its kind's own API that take a model, and that the shared gateway passes
    own_listings: Sequence[str] = ()  # and those that `listing` answers

    def __init__(self, controller: ServiceController, facilities: Facilities) -> None:
        self._controller = controller
        self._facilities = facilities
        self.models = ModelList(controller, lambda: self._server)

    @classmethod
    async def listing(cls, path: str, gateways: Sequence[Any]) -> object:
        """Answer one of `own_listings` for all the services of this kind."""
        raise NotImplementedError

    @property
    def service(self) -> Service:
        return self._controller.service

    @property
    def _server(self) -> Server:
        return self._facilities.api_of(self._controller.name)

    def new_patience(self) -> Patience:
        return Patience(self._controller.config.max_wait, time)

    async def serve(self, call: Call) -> web.StreamResponse:
        try:
            return await self._serve(call, self._classify(call.request))
        except ServiceError as error:
            raise ServerFailedError(f"{self._controller.name}: {error}") from None

    async def _serve(self, call: Call, traffic: Traffic) -> web.StreamResponse:
        service = self.service
        if traffic is Traffic.WORK:
            service.activity.note_request()
            return await self._work(call)
        if traffic in (Traffic.WATCH, Traffic.WATCH_IF_AWAKE):
            if service.is_stopped or (traffic is Traffic.WATCH_IF_AWAKE and not service.is_awake(time.monotonic())):
                raise self._unavailable(service)
            return await call.forward(self._server)
        if service.is_stopped:
            await self._until_awake(call)
        with service.activity.reading():
            await self._name_model(call)
            return await call.forward(self._server)

    async def _work(self, call: Call) -> web.StreamResponse:
        async with self._working(call):
            return await call.forward(self._server)

    @asynccontextmanager
    async def _working(self, call: Call) -> AsyncIterator[None]:
        service = await self._until_awake(call)
        # Nothing is awaited between finding it awake and counting the request, so no release can come between them.
        with service.activity.working(is_use=True):
            await self._name_model(call)
            yield

    async def _name_model(self, call: Call) -> None:
        if call.is_routed and call.body and call.body.model:
            call.body.model, call.is_routed = await self.models.served_name(call.body.model), False

    def _classify(self, request: web.Request) -> Traffic:
        is_plain = request.raw_path.startswith("/") and not {".", ".."}.intersection(request.path.split("/"))
        traffic = self.service.adapter.classify(request.method, request.path) if is_plain else Traffic.FORBIDDEN
        if traffic is Traffic.FORBIDDEN:
            raise ForbiddenError("a gateway passes on the server's API, less its development routes; call it directly")
        return Traffic.WATCH if request.path == self._controller.config.health else traffic

    async def _until_awake(self, call: Call) -> Service:
        service = await self._controller.call(
            lambda each: each.is_awake(time.monotonic()) or call.patience.has_run_out(each)
        )
        if not service.is_awake(time.monotonic()):
            if service.goal is not Goal.STOPPED:
                service.activity.note_use()
            raise self._unavailable(service)
        return service

    def _unavailable(self, service: Service) -> UnavailableError:
        name, reason = service.name, service.reason
        if service.goal is Goal.STOPPED:
            return UnavailableError(f"{name} is stopped; 'hostd service start {name}' starts it")
        if reason is None:
            state = "down" if service.state(time.monotonic()) == "down" else "asleep"
            return UnavailableError(": ".join(filter(None, [f"{name} is {state}", service.detail])))
        message = f"{name} is waiting: it {reason}"
        is_named = isinstance(reason, WaitsForIdle) or (
            isinstance(reason, MemoryHeld) and reason.held_by_services_bytes
        )
        if isinstance(reason, NeedsMemory) and not is_named and (holders := self._holders(reason.pool)):
            message += f". The memory is held by {holders}"
        return UnavailableError(message, reason.describe(), self._controller.room_expected_in_s(service))

    def _holders(self, pool: str) -> str:
        held_bytes: Counter[str] = Counter()
        for account in self._facilities.ledger().accounts:
            job_id = account.leases[0].job_id if account.leases else None
            held_bytes[f"job {job_id}, {account.name}" if job_id else account.name] += account.held[pool]
        return " and ".join(f"{name} ({format_size(size)})" for name, size in (+held_bytes).most_common(_HOLDERS_NAMED))
