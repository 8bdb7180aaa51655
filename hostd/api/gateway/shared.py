"""The shared gateway: one address for every service's models. It routes a request by the model that it names."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from aiohttp import web

from hostd.api.gateway.call import Call
from hostd.api.gateway.dialects import ANTHROPIC, OPENAI, Dialect
from hostd.api.gateway.entry import is_preflight
from hostd.api.gateway.errors import MalformedError, UnknownModelError
from hostd.api.gateway.gateway import Gateway
from hostd.api.gateway.heartbeat import Heartbeat
from hostd.errors import HostdError, NotFoundError

_MESSAGES = "/v1/messages"
_MODELS = "/v1/models"
_SPEECH = "/v1/audio/speech"
_INFERENCE = (
    *("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings"),
    *(_SPEECH, "/v1/audio/transcriptions", "/v1/audio/translations"),
    *("/v1/images/generations", "/v1/images/edits", "/v1/images/variations"),
    *("/rerank", "/reranking", "/v1/rerank", "/v1/reranking", "/v2/rerank"),
    *(_MESSAGES, f"{_MESSAGES}/count_tokens"),
)
_LONGEST_QUOTED_NAME = 200


class SharedGateway:
    def __init__(self, gateways: Sequence[Gateway], kinds: Sequence[type[Gateway]]) -> None:
        self._gateways = gateways
        self._by_own_name = {name: each for each in gateways for name in each.models.own_names}
        self._kind_by_path = {path: kind for kind in kinds for path in (*kind.own_routes, *kind.own_listings)}

    def dialect_of(self, request: web.Request) -> Dialect:
        if kind := self._kind_by_path.get(request.path):
            return kind.dialect
        return ANTHROPIC if request.path.startswith(_MESSAGES) or "anthropic-version" in request.headers else OPENAI

    async def serve(self, call: Call) -> web.StreamResponse:
        request, path = call.request, call.request.path
        kind = self._kind_by_path.get(path)
        candidates = [each for each in self._gateways if kind is None or isinstance(each, kind)]
        if request.method == "POST" and (path in _INFERENCE or (kind and path in kind.own_routes)):
            return await self._infer(call, candidates)
        if is_preflight(request):  # the request that follows it must carry a token
            allowed = request.headers.get("Access-Control-Request-Headers", "")
            return web.Response(status=204, headers={"Access-Control-Allow-Headers": allowed})
        if request.method in ("GET", "HEAD"):
            if kind and path in kind.own_listings:
                return web.json_response(await kind.listing(path, candidates))
            if path == _MODELS:
                return web.json_response({"object": "list", "data": await self._catalogue(), "has_more": False})
            if path.startswith(f"{_MODELS}/"):
                name = path.removeprefix(f"{_MODELS}/")
                return web.json_response(_entry(name, await self._find(name, candidates)))
            if path in ("/", "/health"):
                return web.json_response({"status": "ok"})
        raise NotFoundError(
            f"this gateway passes only the routes that infer or list, such as POST {_INFERENCE[0]} and GET {_MODELS}; "
            "for the rest of a server's API, give its service a gateway of its own"
        )

    async def _infer(self, call: Call, candidates: Sequence[Gateway]) -> web.StreamResponse:
        if call.request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise MalformedError("the gateway cannot find the model in a compressed body; send it uncompressed")
        body, dialect = await call.read(), self.dialect_of(call.request)
        if not body.model:
            known = await self._known(candidates)
            raise MalformedError(f"the body should be JSON or a form that names a model in 'model'; {known}")
        gateway = await self._find(body.model, candidates)
        call.is_routed, call.patience = True, gateway.new_patience()
        heartbeat = Heartbeat(call.request, dialect)
        call.heartbeat = heartbeat if _streams_events(call.request.path, body.value("stream"), dialect) else None
        try:
            async with heartbeat.beating(call.patience) if call.heartbeat else nullcontext():
                return await gateway.serve(call)
        except HostdError as error:
            return await heartbeat.fail(error)

    async def _find(self, name: str, candidates: Sequence[Gateway]) -> Gateway:
        """A service's name or alias goes before a name that a server lists, and an earlier service before a later."""
        if (gateway := self._by_own_name.get(name)) in candidates and gateway:
            return gateway
        if not any(name in each.models for each in candidates):
            await asyncio.gather(*(each.models.refresh() for each in candidates))
        if gateway := next((each for each in candidates if name in each.models), None):
            return gateway
        is_elsewhere = name in self._by_own_name or any(name in each.models for each in self._gateways)
        what = f"does not speak this API, so ask for it at {_INFERENCE[0]}" if is_elsewhere else "is not known"
        raise UnknownModelError(f"the model {name[:_LONGEST_QUOTED_NAME]!r} {what}; {_listed(candidates)}")

    async def _known(self, candidates: Sequence[Gateway]) -> str:
        await asyncio.gather(*(each.models.refresh() for each in candidates))
        return _listed(candidates)

    async def _catalogue(self) -> list[dict[str, Any]]:
        await asyncio.gather(*(each.models.refresh() for each in self._gateways))
        return [_entry(name, gateway) for name, gateway in _by_name(self._gateways).items()]


def _streams_events(path: str, asked: object, dialect: Dialect) -> bool:
    """Streamed speech is raw audio, which any filler would spoil."""
    return path != _SPEECH and (asked in (True, "true") or (asked is None and path in dialect.streamed_routes))


def _by_name(gateways: Sequence[Gateway]) -> dict[str, Gateway]:
    found = {
        name: each for each in gateways if each.models.main or not each.models.names for name in each.models.own_names
    }
    for each in gateways:
        found |= {name: each for name in each.models.names if name not in found}
    return found


def _listed(gateways: Sequence[Gateway]) -> str:
    names = _by_name(gateways)
    return f"the models are {', '.join(names)}" if names else "the config has no service for it"


def _entry(name: str, gateway: Gateway) -> dict[str, Any]:
    """It has the fields that OpenAI's clients need, and those that Anthropic's do."""
    for_openai = {"id": name, "object": "model", "created": 0, "owned_by": gateway.service.name}
    return for_openai | {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
