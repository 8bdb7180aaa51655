"""The owner's controls: pausing, holding memory, and starting and stopping services."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, get_args

from aiohttp import web
from pydantic import Field

from hostd import replies
from hostd._validation import Duration, Model, Name, Size
from hostd.api import views
from hostd.api.access import Access
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.claims import HIGHEST_PRIORITY, Claim
from hostd.core.ledger import Ledger
from hostd.daemon.admission.pause import Pause
from hostd.daemon.admission.queue import Queue
from hostd.daemon.guard.guard import Guard
from hostd.daemon.leases.controller import Application, LeaseController
from hostd.daemon.reloading import Reloader
from hostd.daemon.services.registry import ServiceRegistry
from hostd.store.database import Store


class HoldRequest(Model):
    memory: Size
    gpu_memory: Size = 0
    duration: Annotated[Duration, Field(gt=0)]
    name: Name = "hold"
    wait: Duration = 0


class StopRequest(Model):
    force: bool = False


class ServiceLogQuery(Model):
    lines: Annotated[int, Field(ge=1, le=10_000)] = 100


@dataclass(frozen=True)
class ControlRoutes:
    _pause: Pause
    _leases: LeaseController
    _guard: Guard
    _services: ServiceRegistry
    _queue: Queue
    _ledger: Callable[[], Ledger]
    _reloader: Reloader
    _store: Store

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/v1/pause", self.pause, Access.TOKEN, "Stop admitting work", replies.Admissions),
            Route("POST", "/v1/resume", self.resume, Access.TOKEN, "Admit work again", replies.Admissions),
            Route(
                "POST", "/v1/holds", self.hold, Access.TOKEN, "Keep memory", replies.Lease, (HoldRequest,), status=201
            ),
            Route("GET", "/v1/guard", self.guard, Access.TOKEN, "Show what the guard has done", replies.Guard),
            Route("POST", "/v1/reload", self.reload, Access.SOCKET, "Reload the config", replies.Reload, status=202),
            Route(
                "GET",
                "/v1/services/{name}/log",
                self.log,
                Access.TOKEN,
                "Read the end of a service's output",
                replies.ServiceLog,
                query=ServiceLogQuery,
            ),
            *(self._service_route(action) for action in get_args(replies.ServiceAction) if action != "wake"),
        ]

    async def pause(self, request: web.Request) -> web.Response:
        return await self._switch_pause(on=True)

    async def resume(self, request: web.Request) -> web.Response:
        return await self._switch_pause(on=False)

    async def hold(self, request: web.Request) -> web.Response:
        asked = validated(HoldRequest, await json_object(request))
        claim = Claim(asked.memory, asked.gpu_memory)
        application = Application(
            asked.name, claim, HIGHEST_PRIORITY, wait_s=asked.wait, ttl_s=asked.duration, is_hold=True
        )
        return web.json_response(views.lease(await self._leases.acquire(application), None), status=201)

    async def guard(self, request: web.Request) -> web.Response:
        return web.json_response(replies.Guard(mode=self._guard.mode, actions=self._guard.actions))

    async def reload(self, request: web.Request) -> web.Response:
        await self._reloader.ask(self._store)
        return web.json_response(replies.Reload(reloads=self._reloader.count), status=202)

    async def log(self, request: web.Request) -> web.Response:
        controller = self._services.controller(request.match_info["name"], "read the log of")
        lines = await controller.log(validated(ServiceLogQuery, request.query).lines)
        return web.json_response(replies.ServiceLog(lines=lines))

    def _service_route(self, action: replies.ServiceAction) -> Route:
        async def command(request: web.Request) -> web.Response:
            controller = self._services.controller(request.match_info["name"], action)
            force = action == "stop" and validated(StopRequest, await json_object(request)).force
            controller.command(action, force=force)
            await self._queue.until_decided()
            return web.json_response(views.service(controller.service, self._ledger()), status=202)

        path, summary = f"/v1/services/{{name}}/{action}", f"Begin to {action} a service"
        bodies = (StopRequest,) if action == "stop" else ()
        return Route("POST", path, command, Access.TOKEN, summary, replies.Service, bodies, status=202)

    async def _switch_pause(self, *, on: bool) -> web.Response:
        self._pause.switch(on=on)
        await self._queue.until_decided()
        return web.json_response(replies.Admissions(paused=on))
