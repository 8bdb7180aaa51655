"""Ollama's gateway. A request that would make it load a model is first admitted as that load."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from hostd.api.gateway.call import Call
from hostd.api.gateway.dialects import Dialect
from hostd.api.gateway.errors import UnavailableError
from hostd.api.gateway.loading import LoadingGateway, Wanted
from hostd.errors import HostdError
from hostd.planner.waiter import Load
from hostd.servers.ollama.adapter import ADAPTER, full_name
from hostd.servers.ollama.loads import OllamaLoads, Order
from hostd.servers.server import ServiceError

_TAGS, _RUNNING, _VERSION = "/api/tags", "/api/ps", "/api/version"


class _OllamaDialect(Dialect):
    stream_type = "application/x-ndjson"
    filler = b" "  # its clients take an empty line for a broken one, and JSON may begin with spaces
    streamed_routes = ("/api/chat", "/api/generate")

    def error_fields(self, error: HostdError) -> dict[str, Any]:
        return {"error": str(error)}

    def in_stream(self, error: HostdError) -> bytes:
        return f"{json.dumps(self.error_fields(error))}\n".encode()


class OllamaGateway(LoadingGateway):
    kind = ADAPTER.kind
    dialect = _OllamaDialect()
    own_routes = (*dialect.streamed_routes, "/api/embed", "/api/embeddings", "/api/show")
    own_listings = (_TAGS, _RUNNING, _VERSION)

    @classmethod
    async def listing(cls, path: str, gateways: Sequence["OllamaGateway"]) -> object:
        replies = await asyncio.gather(*(each._own_listing(path) for each in gateways))
        if path != _VERSION:
            return {"models": [model for each in replies for model in each.get("models") or ()]}
        if not any(replies):
            raise UnavailableError("no Ollama is running, so its version is unknown")
        return next(filter(None, replies))

    async def _own_listing(self, path: str) -> dict[str, Any]:
        if self.service.health.observation:
            with suppress(ServiceError, TypeError, ValueError):
                return dict(await self._server.get(path))
        if path != _TAGS:
            return {}
        await self.models.refresh()
        return {"models": [{"name": name, "model": name, "details": {}} for name in self.models.names]}

    @cached_property
    def _loads(self) -> OllamaLoads:
        return OllamaLoads(lambda: self._server)

    async def _wanted_by(self, call: Call) -> Wanted | None:
        body = await call.read()
        only_unloads = body.value("keep_alive") in (0, "0", "0s", "0m") and not any(
            map(body.has, ("prompt", "messages", "input"))
        )
        options = body.value("options") or {}
        if not body.model or only_unloads or not isinstance(options, dict):
            return None
        return Wanted(full_name(body.model.strip()), options)

    async def _is_loaded(self, wanted: Wanted) -> bool:
        return await self._load_for(wanted) is None

    async def _load_for(self, wanted: Wanted) -> Load | None:
        return await self._loads.load_for(Order(wanted.model, wanted.details), self.service, self._facilities.ledger())

    async def _load(self, wanted: Wanted) -> None:
        order = Order(wanted.model, wanted.details)
        if size_bytes := await self._loads.load(order):
            self._controller.note_loaded(order.key, size_bytes)


GATEWAY = OllamaGateway
