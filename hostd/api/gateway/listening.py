"""Opening the gateways' ports."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from hostd._kinds import declared
from hostd.api.gateway.gateway import Facilities, Gateway
from hostd.api.ports import SHUTDOWN_GRACE_S, open_port
from hostd.api.token_table import TokenTable
from hostd.core.units import MIB
from hostd.daemon.services.controller import ServiceController
from hostd.servers.watch import ServerWatch

_LARGEST_INSPECTED_BODY_BYTES = 100 * MIB  # bodies that hostd need not read have no limit


@asynccontextmanager
async def gateways(
    controllers: Iterable[ServiceController], watch: ServerWatch, tokens: TokenTable, facilities: Facilities
) -> AsyncIterator[None]:
    async with AsyncExitStack() as opened:
        for controller in controllers:
            if controller.config.gateway is None:
                continue
            own_class = declared("GATEWAY", "servers/*/gateway.py").get(controller.config.kind, Gateway)
            gateway = own_class(controller, watch.api_of(controller.name), tokens, facilities)
            opened.push_async_callback(gateway.close)
            application = web.Application(client_max_size=_LARGEST_INSPECTED_BODY_BYTES)
            application.router.add_route("*", "/{path:.*}", gateway.handle)
            runner = web.AppRunner(
                application,
                access_log=None,
                auto_decompress=False,
                handler_cancellation=True,  # a caller that hangs up stops the server's work, as it would without hostd
                shutdown_timeout=SHUTDOWN_GRACE_S,
            )
            await runner.setup()
            opened.push_async_callback(runner.cleanup)
            address = await open_port(runner, controller.config.gateway, f"services.{controller.name}.gateway")
            controller.note_gateway(f"http://{address}")
        yield
