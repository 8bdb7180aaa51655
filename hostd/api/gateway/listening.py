"""Opening the gateways' ports, and letting requests in at them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from hostd._kinds import declared
from hostd.api.gateway.body_budget import BodyBudget
from hostd.api.gateway.call import Call
from hostd.api.gateway.dialects import Dialect
from hostd.api.gateway.entry import check_entry
from hostd.api.gateway.gateway import Facilities, Gateway
from hostd.api.gateway.relay import Relay
from hostd.api.gateway.shared import SharedGateway
from hostd.api.ports import SHUTDOWN_GRACE_S, open_port
from hostd.api.token_table import TokenTable
from hostd.config import Config
from hostd.config.addresses import Address
from hostd.daemon.services.controller import ServiceController
from hostd.errors import HostdError


@dataclass(frozen=True)
class _Port:
    key: str  # where the config gives it
    address: Address
    wants_token: bool
    serve: Callable[[Call], Awaitable[web.StreamResponse]]
    dialect_of: Callable[[web.Request], Dialect]
    allows_origins: bool = False  # itself, where a service's own leaves that to its server


@asynccontextmanager
async def gateways(
    config: Config, controllers: Collection[ServiceController], tokens: TokenTable, facilities: Facilities
) -> AsyncIterator[str | None]:
    """Give the shared gateway's URL, if there is one."""
    if not (config.gateway or any(each.config.gateway for each in controllers)):
        yield None
        return
    kinds: dict[str, type[Gateway]] = declared("GATEWAY", "servers/*/gateway.py")
    by_controller = {each: kinds.get(each.config.kind, Gateway)(each, facilities) for each in controllers}
    async with AsyncExitStack() as opened:
        doors, shared_url = _Doors(tokens, Relay(), BodyBudget(config.limits), opened), None
        opened.push_async_callback(doors.relay.close)
        if config.gateway:
            members = [each for each in controllers if each.config.in_gateway and each.service.adapter.serves_models]
            shared = SharedGateway([by_controller[each] for each in members], list(kinds.values()))
            shared_url = await doors.open(
                _Port("gateway", config.gateway, config.gateway_token, shared.serve, shared.dialect_of, True)
            )
            for controller in members:
                controller.note_gateway(shared_url)
        for controller, gateway in by_controller.items():
            if controller.config.gateway:
                controller.note_gateway(await doors.open(_own_port(controller, controller.config.gateway, gateway)))
        yield shared_url


def _own_port(controller: ServiceController, address: Address, gateway: Gateway) -> _Port:
    async def serve(call: Call) -> web.StreamResponse:
        call.patience = gateway.new_patience()
        return await gateway.serve(call)

    key = f"services.{controller.name}.gateway"
    return _Port(key, address, controller.config.gateway_token, serve, lambda _: gateway.dialect)


@dataclass(frozen=True)
class _Doors:
    tokens: TokenTable
    relay: Relay
    budget: BodyBudget
    opened: AsyncExitStack

    async def open(self, port: _Port) -> str:
        async def handle(request: web.Request) -> web.StreamResponse:
            return await self._let_in(request, port)

        application = web.Application(client_max_size=0)  # a body that hostd need not read has no limit
        application.router.add_route("*", "/{path:.*}", handle)
        if port.allows_origins:
            application.on_response_prepare.append(_allow_origin)
        runner = web.AppRunner(
            application,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,  # a caller that hangs up stops the server's work, as it would without hostd
            shutdown_timeout=SHUTDOWN_GRACE_S,
        )
        await runner.setup()
        self.opened.push_async_callback(runner.cleanup)
        return f"http://{await open_port(runner, port.address, port.key)}"

    async def _let_in(self, request: web.Request, port: _Port) -> web.StreamResponse:
        try:
            token = check_entry(request, port.address, self.tokens, wants_token=port.wants_token)
            async with AsyncExitStack() as held:
                if token:
                    held.enter_context(self.tokens.in_use(token))
                return await port.serve(Call(request, token is not None, self.relay, self.budget, held))
        except HostdError as error:
            return port.dialect_of(request).refusal(error)


async def _allow_origin(request: web.Request, response: web.StreamResponse) -> None:
    """A page from another origin gets in only with a token, so any may read its reply."""
    if "Origin" in request.headers:
        response.headers["Access-Control-Allow-Origin"] = "*"
