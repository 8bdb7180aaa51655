"""Ollama's gateway. A request that would make it load a model is first admitted as that load."""

import asyncio
import json
import time
from contextlib import suppress
from functools import cached_property

from aiohttp import web

from hostd.api.gateway.gateway import Call, Gateway, UnavailableError
from hostd.errors import HostdError, NotAdmittedError
from hostd.planner.waiter import Load
from hostd.servers.ollama.adapter import ADAPTER
from hostd.servers.ollama.loads import OllamaLoads, Wanted
from hostd.servers.server import expecting_json


class OllamaGateway(Gateway):
    kind = ADAPTER.kind

    @cached_property
    def _loads(self) -> OllamaLoads:
        return OllamaLoads(self._server)

    @cached_property
    def _one_load(self) -> asyncio.Lock:
        return asyncio.Lock()

    async def _work(self, call: Call) -> web.StreamResponse:
        wanted = _wanted_by(await call.request.read())
        if wanted and await self._load_for(wanted):
            try:
                await self._load(wanted, call.give_up_at)
            except NotAdmittedError as error:
                raise UnavailableError(f"{self._controller.name} is waiting: it {error}", error.reason) from None
        return await call.forward()

    async def _load_for(self, wanted: Wanted) -> Load | None:
        with expecting_json():
            return await self._loads.load_for(wanted, self._service, self._facilities.ledger())

    async def _load(self, wanted: Wanted, give_up_at: float) -> None:
        async with self._one_load:
            if (load := await self._load_for(wanted)) is None:
                return  # the request before this one has loaded it
            async with self._controller.loading(load, wait_s=max(0, give_up_at - time.monotonic())):
                with expecting_json():
                    if size_bytes := await self._loads.load(wanted):
                        self._controller.note_loaded(wanted.key, size_bytes)
                # The ledger must see the model before the promise goes.
                await self._facilities.queue.until_decided()

    def _as_own_error(self, error: HostdError) -> object:
        return str(error)


GATEWAY = OllamaGateway


def _wanted_by(body: bytes) -> Wanted | None:
    """Ollama answers for itself when a request names no model, makes no sense, or only unloads."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        asked = json.loads(body)
        if asked.get("keep_alive") in (0, "0", "0s", "0m") and not any(map(asked.get, ("prompt", "messages", "input"))):
            return None
        return Wanted(asked["model"].strip(), dict(asked.get("options") or {}))
    return None
