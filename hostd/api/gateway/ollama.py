"""Ollama's gateway. A request that would make it load a model is first admitted as that load."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress

from aiohttp import web

from hostd.api.gateway.gateway import LOOK_GAP_S, Call, Gateway
from hostd.core.claims import Amounts
from hostd.core.reasons import MemoryHeld
from hostd.errors import HostdError
from hostd.services import ollama
from hostd.services.needs import freed_by
from hostd.services.ollama_loads import LoadSize, is_loaded, size_of
from hostd.services.protocol import LoadedModel
from hostd.services.server import expecting_json


class OllamaGateway(Gateway):
    async def _work(self, call: Call) -> web.StreamResponse:
        body = await call.request.read()
        with expecting_json():
            wanted = _model_asked_for(body)
            is_a_load = wanted and not await is_loaded(self._server, wanted)
            size = await size_of(self._server, wanted, self._coordinator.ledger()) if wanted and is_a_load else None
        if wanted is None or size is None:
            return await call.forward()

        # It lists a model from the moment that it begins to load, so only its reply shows that the load is over.
        admitted, answered = asyncio.Event(), asyncio.Event()
        keeping = asyncio.create_task(self._keep_room(wanted, size, admitted, answered))
        try:
            while not admitted.is_set():
                await asyncio.wait([keeping], timeout=LOOK_GAP_S)
                await (keeping if keeping.done() else self._make_room_or_give_up(call))
            return await call.forward(answered.set)
        finally:
            if not answered.is_set():
                keeping.cancel()

    async def _keep_room(
        self, wanted: LoadedModel, size: LoadSize, admitted: asyncio.Event, answered: asyncio.Event
    ) -> None:
        def grown() -> Amounts:
            ledger = self._coordinator.ledger()
            pool = self._service.homes(ledger.pools)[0].name
            models = self._service.observation.models or ()
            if any(ollama.is_same_model(each.name, wanted.name) for each in models) and not wanted.context:
                return self._service.held  # the request before this one has loaded it
            return self._service.held + Counter({pool: size.within(ledger.headroom_later().get(pool, 0))})

        async with self._coordinator.services.starts.admitted(self._service, grown):
            admitted.set()
            await answered.wait()
            await self._look_again()  # so that the ledger sees the model before the promise goes

    async def _make_room_or_give_up(self, call: Call) -> None:
        reason = self._service.reason
        if isinstance(reason, MemoryHeld) and freed_by(self._service, "sleep")[reason.pool] >= reason.short_bytes:
            with suppress(TimeoutError), expecting_json():  # as Ollama itself would, if it knew of the ledger
                await asyncio.wait_for(ollama.release(self._server), max(call.give_up_at - time.monotonic(), 1))
                await self._look_again()
        elif reason and time.monotonic() >= call.give_up_at:
            raise self._unavailable()

    async def _look_again(self) -> None:
        await self._coordinator.watch.ask(self._service)
        await self._coordinator.freshen()

    def _as_own_error(self, error: HostdError) -> object:
        return str(error)


def _model_asked_for(body: bytes) -> LoadedModel | None:
    """Ollama answers for itself when a request names no model, makes no sense, or only unloads."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        asked = json.loads(body)
        if asked.get("keep_alive") in (0, "0", "0s", "0m") and not any(map(asked.get, ("prompt", "messages", "input"))):
            return None
        context = (asked.get("options") or {}).get("num_ctx")
        return LoadedModel(asked["model"].strip(), max(1, int(context)) if context else None)
    return None
