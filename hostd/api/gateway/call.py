"""One request on its way through a gateway."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from aiohttp import web

from hostd.api.gateway.body import Body
from hostd.api.gateway.body_budget import BodyBudget
from hostd.api.gateway.heartbeat import Heartbeat
from hostd.api.gateway.relay import Relay
from hostd.daemon.services.patience import Patience
from hostd.servers.server import Server


@dataclass
class Call:
    request: web.Request
    has_token: bool
    _relay: Relay
    _budget: BodyBudget
    held: AsyncExitStack  # until the reply has ended
    patience: Patience = field(init=False)  # once its service is known
    body: Body | None = None  # if hostd has had to read it
    is_routed: bool = False  # by its model's name, which may not be the server's own for that model
    heartbeat: Heartbeat | None = None

    async def read(self) -> Body:
        if self.body is None:
            self.body = await self.held.enter_async_context(self._budget.read(self.request))
        return self.body

    async def forward(self, server: Server) -> web.StreamResponse:
        return await self._relay.forward(self.request, server, self.body, self.heartbeat, has_token=self.has_token)
