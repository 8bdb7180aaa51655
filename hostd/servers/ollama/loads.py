"""Whether a request would make Ollama load a model, how much that would take, and having it done.

Its store usually belongs to another user, so all of this comes from its API.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any

from hostd.core.ledger import BoxKind, Ledger
from hostd.core.units import GIB
from hostd.machine import procfs
from hostd.models.attention.in_gguf import attention_in_gguf
from hostd.models.attention.layout import Attention
from hostd.models.estimate import estimate
from hostd.models.loaders import count_in
from hostd.models.model import Weights
from hostd.planner.waiter import Load
from hostd.servers.ollama.adapter import ADAPTER, full_name, running_models
from hostd.servers.server import Server, ServiceError
from hostd.servers.service import Service

_SMALLEST_CONTEXT = 4096
_DEFAULT_CONTEXTS = ((47 * GIB, 262144), (23 * GIB, 32768), (0, _SMALLEST_CONTEXT))  # by the GPU's memory
_OWN_CONTEXT = re.compile(r"^num_ctx\s+(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Order:
    """A model, with the options of the request that wants it."""

    model: str
    options: dict[str, Any]

    @property
    def context(self) -> int | None:
        context = self.options.get("num_ctx")
        return context if isinstance(context, int) and context > 0 else None

    @property
    def key(self) -> str:
        return f"{full_name(self.model)} {self.context or 'default'}"


class OllamaLoads:
    def __init__(self, server: Callable[[], Server]) -> None:
        self._server = server
        self._contexts: dict[str, int] = {}  # what each earlier request came to, by its key
        # A verbose answer holds the whole vocabulary, which is megabytes, so each model is asked about once.
        self._shown_before: dict[str, tuple[Attention | None, int | None]] = {}

    async def load_for(self, order: Order, service: Service, ledger: Ledger) -> Load | None:
        """Return None if it is loaded already, or is not a model that runs here."""
        loaded = await self._loaded(order)
        known_context = self._contexts.get(order.key) or order.context
        if loaded and known_context and loaded.get("context_length", known_context) >= known_context:
            return None
        listed = (await self._server().get("/api/tags"))["models"]
        entry = next((each for each in listed if full_name(each["name"]) == full_name(order.model)), None)
        if entry is None or entry.get("remote_host"):
            return None
        attention, own_context = await self._shown(entry)
        weights, settings = Weights(order.model, [], entry["size"], "gguf", attention, []), _settings(service)
        serving = ADAPTER.serving_in((), settings)
        context = known_context or own_context or count_in(settings.get("OLLAMA_CONTEXT_LENGTH"))

        def more_bytes(tokens: int) -> int:
            tokens = min(tokens, (attention and attention.longest_context) or tokens)
            if loaded and loaded.get("context_length", tokens) >= tokens:
                return 0
            at_once = replace(serving, context=tokens * serving.cache.sequences)
            size_bytes = estimate(weights, at_once, uses_gpu=ledger.kind is not BoxKind.HOST).total_bytes
            return max(size_bytes, service.record.model_bytes.get(order.key, 0)) - (loaded["size"] if loaded else 0)

        default = context or _default_context(ledger)
        # Another user's OLLAMA_CONTEXT_LENGTH cannot be read, so a first load at the default context has a range.
        least_bytes = more_bytes(context or (default if settings else _SMALLEST_CONTEXT))
        if attention and attention.doubts:  # then it is not refused for a cache that it may not need
            least_bytes = more_bytes(min(default, _SMALLEST_CONTEXT))
        return Load(service.name, service.homes(ledger.pools)[0].name, least_bytes, more_bytes(default))

    async def load(self, order: Order) -> int | None:
        """Load it as the request would, and return its size. If that fails, the request gets Ollama's own words."""
        body = {"model": order.model, "options": order.options}
        with suppress(ServiceError):
            try:
                await self._server().post("/api/generate", body)
            except ServiceError as error:
                if error.status == HTTPStatus.BAD_REQUEST:
                    await self._server().post("/api/embed", body)
            if loaded := await self._loaded(order):
                self._contexts[order.key] = loaded.get("context_length") or _SMALLEST_CONTEXT
                return int(loaded["size"])
        return None

    async def _shown(self, entry: dict[str, Any]) -> tuple[Attention | None, int | None]:
        """Return its attention and its own context. Only a verbose answer has the values that differ by layer."""
        version = f"{entry['name']} {entry.get('digest')}"
        if version not in self._shown_before:
            shown = await self._server().post("/api/show", {"model": entry["name"], "verbose": True})
            own = _OWN_CONTEXT.search(shown.get("parameters") or "")
            self._shown_before[version] = attention_in_gguf(shown.get("model_info") or {}), int(own[1]) if own else None
        return self._shown_before[version]

    async def _loaded(self, order: Order) -> dict[str, Any] | None:
        running = await running_models(self._server())
        return next((each for each in running if full_name(each["name"]) == full_name(order.model)), None)


def _settings(service: Service) -> dict[str, str]:
    """Return its environment, which is empty if that may not be read."""
    return procfs.environment(service.measured.sighting.top.pid) if service.measured else {}


def _default_context(ledger: Ledger) -> int:
    on_gpu = (pool for pool in ledger.pools.values() if pool.card is not None or ledger.kind is BoxKind.UNIFIED)
    gpu_bytes = max((pool.total_bytes for pool in on_gpu), default=0)
    return next(context for least_bytes, context in _DEFAULT_CONTEXTS if gpu_bytes >= least_bytes)
