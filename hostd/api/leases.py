"""The /v1/leases routes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

from aiohttp import web
from pydantic import Field, StrictBool

from hostd import replies
from hostd._validation import ContainerName, Duration, Model, Name, Priority, Size, Slots
from hostd.api import views
from hostd.api.access import Access, caller_pid, live_process, require_socket
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.claims import DEFAULT_PRIORITY, Claim, Slot
from hostd.core.leases import Lease
from hostd.core.ledger import Ledger
from hostd.daemon.leases.controller import Application, LeaseController
from hostd.daemon.leases.table import LeaseTable

_Ttl = Annotated[Duration, Field(gt=0)]


class LeaseRequest(Model):
    name: Name
    memory: Size
    gpu_memory: Size = 0
    slots: Slots = Field(default_factory=dict)
    pid: Annotated[int, Field(gt=0, strict=True)] | None = None
    attached: StrictBool = False
    container: ContainerName | None = None
    ttl: _Ttl | None = None
    wait: Duration = 0
    priority: Priority = DEFAULT_PRIORITY
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")] | None = None
    within: list[str] | None = None


class RenewalRequest(Model):
    memory: Size | None = None
    ttl: _Ttl | None = None


@dataclass(frozen=True)
class LeaseRoutes:
    _controller: LeaseController
    _leases: LeaseTable
    _ledger: Callable[[], Ledger]

    def routes(self) -> list[Route]:
        one, lease = "/v1/leases/{id}", replies.Lease
        return [
            Route("POST", "/v1/leases", self.acquire, Access.TOKEN, "Take a lease", lease, (LeaseRequest,), status=201),
            Route("POST", f"{one}/renew", self.renew, Access.TOKEN, "Renew a lease", lease, (RenewalRequest,)),
            Route("DELETE", one, self.release, Access.TOKEN, "Release a lease", status=204),
        ]

    async def acquire(self, request: web.Request) -> web.Response:
        body = await json_object(request)
        if any(body.get(key) is not None for key in ("pid", "attached", "container", "id")):
            require_socket(request, "name a process or a container")
        asked = validated(LeaseRequest, body)
        pid = asked.pid or caller_pid(request)
        claim = Claim(asked.memory, asked.gpu_memory, asked.slots)
        application = Application(
            id=asked.id,
            name=asked.name,
            claim=replace(claim, may_use_floor=bool(asked.slots.get(Slot.CPU_ENCODE)) and not claim.uses_gpu),
            priority=asked.priority,
            wait_s=asked.wait,
            ttl_s=asked.ttl,
            process=live_process(pid) if asked.pid or asked.attached else None,
            container_name=asked.container,
            parent_id=self._leases.parent_for(pid, of_its_own=asked.within),
        )
        return self._reply(await self._controller.acquire(application), status=201)

    async def renew(self, request: web.Request) -> web.Response:
        asked = validated(RenewalRequest, await json_object(request))
        return self._reply(await self._controller.renew(request.match_info["id"], asked.ttl, asked.memory))

    async def release(self, request: web.Request) -> web.Response:
        self._controller.release(request.match_info["id"])
        return web.Response(status=204)

    def _reply(self, lease: Lease, status: int = 200) -> web.Response:
        return web.json_response(views.lease(lease, self._ledger().used.get(lease.id)), status=status)
