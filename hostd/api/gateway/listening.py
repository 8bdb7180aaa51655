"""Opening the gateways' ports."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from hostd.api.gateway.gateway import Gateway
from hostd.api.ports import SHUTDOWN_GRACE_S, open_port
from hostd.api.token_table import TokenBook
from hostd.core.units import MIB
from hostd.daemon.admission.scheduler import Coordinator
from hostd.servers.comfyui.gateway import ComfyUiGateway
from hostd.servers.ollama.gateway import OllamaGateway

_GATEWAYS: dict[str, type[Gateway]] = {"ollama": OllamaGateway, "comfyui": ComfyUiGateway}
_LARGEST_INSPECTED_BODY_BYTES = 100 * MIB  # ComfyUI's own limit; bodies that hostd need not read have none


@asynccontextmanager
async def gateways(coordinator: Coordinator, tokens: TokenBook) -> AsyncIterator[None]:
    async with AsyncExitStack() as opened:
        for name, keeper in coordinator.services.keepers.items():
            if keeper.config.gateway is None:
                continue
            gateway = _GATEWAYS.get(keeper.config.kind, Gateway)(name, coordinator, tokens)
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
            address = await open_port(runner, keeper.config.gateway, f"services.{name}.gateway")
            keeper.service.gateway = f"http://{address}"
        yield
