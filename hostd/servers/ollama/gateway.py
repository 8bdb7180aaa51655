"""Ollama's gateway. A request that would make it load a model is first admitted as that load."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress

from aiohttp import web

from hostd.api.gateway.gateway import LOOK_GAP_S, Call, Gateway
from hostd.api.token_table import TokenBook
from hostd.core.claims import Amounts
from hostd.core.reasons import MemoryHeld
from hostd.daemon.admission.scheduler import Coordinator
from hostd.errors import HostdError
from hostd.servers.ollama import adapter as ollama
from hostd.servers.ollama.loads import Growth, OllamaLoads, Wanted
from hostd.servers.server import ServiceError, expecting_json
from hostd.servers.sizes import freed_by


class OllamaGateway(Gateway):
    def __init__(self, name: str, coordinator: Coordinator, tokens: TokenBook) -> None:
        super().__init__(name, coordinator, tokens)
        self._loads = OllamaLoads(self._service, self._server)
        self._one_load = asyncio.Lock()

    async def _work(self, call: Call) -> web.StreamResponse:
        wanted = _wanted_by(await call.request.read())
        if wanted and await self._growth(wanted):
            loading = asyncio.create_task(self._load(wanted))
            try:
                while not (await asyncio.wait([loading], timeout=LOOK_GAP_S))[0]:
                    if self._service.reason and time.monotonic() >= call.give_up_at:
                        raise self._unavailable()
                loading.result()
            finally:
                loading.cancel()
        return await call.forward()

    async def _growth(self, wanted: Wanted) -> Growth | None:
        with expecting_json():
            return await self._loads.growth(wanted, self._coordinator.ledger())

    async def _load(self, wanted: Wanted) -> None:
        def grown() -> Amounts:
            assert growth
            ledger = self._coordinator.ledger()
            pool = self._service.homes(ledger.pools)[0].name
            return self._service.held + Counter({pool: growth.within(ledger.headroom_later().get(pool, 0))})

        async with self._one_load:
            if (growth := await self._growth(wanted)) is None:
                return  # the request before this one has loaded it
            making_room = asyncio.create_task(self._unload_what_is_in_the_way())
            try:
                async with self._coordinator.services.starts.admitted(self._service, grown):
                    making_room.cancel()
                    with expecting_json():
                        await self._loads.load(wanted)
                    await self._coordinator.freshen()  # so that the ledger sees the model before the promise goes
            finally:
                making_room.cancel()

    async def _unload_what_is_in_the_way(self) -> None:
        """As Ollama itself would, if it knew of the ledger."""
        while self._keeper.config.lend:
            await asyncio.sleep(LOOK_GAP_S)
            reason = self._service.reason
            if isinstance(reason, MemoryHeld) and freed_by(self._service, "sleep")[reason.pool] >= reason.short_bytes:
                with suppress(ServiceError), expecting_json():
                    await ollama.release(self._server)
                return

    def _as_own_error(self, error: HostdError) -> object:
        return str(error)


def _wanted_by(body: bytes) -> Wanted | None:
    """Ollama answers for itself when a request names no model, makes no sense, or only unloads."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        asked = json.loads(body)
        if asked.get("keep_alive") in (0, "0", "0s", "0m") and not any(map(asked.get, ("prompt", "messages", "input"))):
            return None
        return Wanted(asked["model"].strip(), dict(asked.get("options") or {}))
    return None
