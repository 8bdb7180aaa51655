"""llama-server's gateway. A request that would make a router load a model is first admitted as that load."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import web

from hostd.api.gateway.call import Call
from hostd.api.gateway.loading import LoadingGateway, Wanted
from hostd.planner.waiter import Load
from hostd.servers.llamacpp.adapter import ADAPTER
from hostd.servers.protocol import LoadedModel, Traffic
from hostd.servers.server import ServiceError

_LOAD, _UNLOAD = "/models/load", "/models/unload"


class LlamaCppGateway(LoadingGateway):
    kind = ADAPTER.kind

    def _classify(self, request: web.Request) -> Traffic:
        traffic, is_router = super()._classify(request), self.service.observation.models is not None
        return Traffic.WORK if is_router and _model_in_query(request) else traffic

    async def _wanted_by(self, call: Call) -> Wanted | None:
        if self.service.observation.models is None or call.request.path == _UNLOAD:
            return None
        name = _model_in_query(call.request) or (await call.read()).model
        entry = await self._entry(name) if name else None
        return Wanted(entry["id"], entry) if entry else None

    async def _is_loaded(self, wanted: Wanted) -> bool:
        return bool(wanted.details["status"]["value"] == "loaded")

    async def _load_for(self, wanted: Wanted) -> Load | None:
        entry, service, ledger = await self._entry(wanted.model), self.service, self._facilities.ledger()
        if entry is None or entry["status"]["value"] in ("loaded", "loading"):
            return None
        command = entry["status"].get("args") or ()
        model = ADAPTER.launch_in(command).model
        size_bytes = service.record.model_bytes.get(_key(entry)) or (
            model and await self._controller.model.weigh(command, model, ledger)
        )
        pool = service.homes(ledger.pools)[0]
        most_models = (await self._server.get("/props")).get("max_instances")
        if size_bytes:
            return Load(service.name, pool.name, size_bytes, size_bytes, most_models)
        declared_bytes = self._controller.config.memory  # its file is out of hostd's sight
        return Load(service.name, pool.name, declared_bytes or 0, declared_bytes or pool.total_bytes, most_models)

    async def _load(self, wanted: Wanted) -> None:
        before = self.service.held
        try:
            await ADAPTER.restore(self._server, [LoadedModel(wanted.model)])
        except asyncio.CancelledError:  # the router would carry on, with no room kept for it
            with suppress(ServiceError):
                await self._server.post(_UNLOAD, {"model": wanted.model})
            raise
        await self._facilities.queue.next_round()
        if grown_bytes := (self.service.held - before)[self.service.homes(self._facilities.ledger().pools)[0].name]:
            self._controller.note_loaded(_key(wanted.details), grown_bytes)

    async def _pass_on(self, call: Call, wanted: Wanted | None) -> web.StreamResponse:
        if wanted and call.request.path == _LOAD:
            return web.json_response({"success": True})  # the router would say that it is loaded already
        return await call.forward(self._server)

    async def _entry(self, name: str) -> dict[str, Any] | None:
        entries = (await self._server.get("/models"))["data"]
        return next((each for each in entries if name in (each["id"], *each.get("aliases", ()))), None)


GATEWAY = LlamaCppGateway


def _model_in_query(request: web.Request) -> str | None:
    return None if request.query.get("autoload") in ("false", "0") else request.query.get("model")


def _key(entry: dict[str, Any]) -> str:
    """A model's size depends on its settings. Its arguments will not do, since they hold a port."""
    return str(entry["status"].get("preset") or entry["id"])
