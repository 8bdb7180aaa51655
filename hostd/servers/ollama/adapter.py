"""Ollama. Its models live in runner processes under the server, and come and go with requests."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from hostd.config.services import ServiceConfig
from hostd.machine.processes import Process
from hostd.models.attention.layout import CacheSettings
from hostd.models.estimate import Serving
from hostd.models.loaders import count_in
from hostd.models.model import Weights
from hostd.models.stores import ollama_models, stores_in
from hostd.servers.command_lines import program_and_arguments, program_name
from hostd.servers.protocol import Adapter, Launch, LoadedModel, Memory, Observation, Recipe, Traffic, Wish
from hostd.servers.server import Server, ServiceError, poll_until

_INFERENCE = (
    *("/api/generate", "/api/chat", "/api/embed", "/api/embeddings"),
    *("/v1/completions", "/v1/chat/completions", "/v1/embeddings", "/v1/responses", "/v1/messages"),
    *("/v1/images/generations", "/v1/images/edits", "/v1/audio/transcriptions"),
)
_FOR_EVER_S = 365 * 86400  # `keep_alive: -1` shows as an expiry centuries away
_SHORTEST_KEEP_S = 60
_BATCH_TOKENS = 512


class Ollama(Adapter):
    """It does not say whether it is busy, and need not: an unload waits for running requests."""

    kind = "ollama"
    memory = Memory.ON_REQUEST
    usual_port = 11434  # the real one comes from the environment, which only the process's owner can read
    images, entrypoint = ("ollama/ollama",), ("ollama",)
    kv_types = ("f16", "q8_0", "q4_0")

    def can_unload(self, command: Sequence[str]) -> bool:
        return True

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        return Launch() if program_name(program) == "ollama" and arguments[:1] in (("serve",), ("start",)) else None

    def serving_in(self, command: Sequence[str], environment: Mapping[str, str]) -> Serving:
        slots = count_in(environment.get("OLLAMA_NUM_PARALLEL")) or 1
        # Without flash attention, it falls back to 16 bits.
        has_flash = environment.get("OLLAMA_FLASH_ATTENTION", "").lower() in ("1", "t", "true")
        kv_type = environment.get("OLLAMA_KV_CACHE_TYPE", "f16").lower() if has_flash else "f16"
        context = count_in(environment.get("OLLAMA_CONTEXT_LENGTH"))
        return Serving(context and context * slots, cache=CacheSettings(kv_type, kv_type, slots, slots * _BATCH_TOKENS))

    def recipe(self, weights: Weights, wish: Wish, share: float) -> Recipe | None:
        if not (weights.is_in_ollama and wish.context):
            return None
        env = {"OLLAMA_CONTEXT_LENGTH": str(max(1, wish.context // (wish.parallel or 1)))}
        env |= {"OLLAMA_NUM_PARALLEL": str(wish.parallel)} if wish.parallel else {}
        env |= {"OLLAMA_FLASH_ATTENTION": "1", "OLLAMA_KV_CACHE_TYPE": wish.kv_type} if wish.kv_type else {}
        return Recipe(["ollama", "serve"], env)

    def port_in(self, environment: Mapping[str, str]) -> int | None:
        address = environment.get("OLLAMA_HOST") or os.environ.get("OLLAMA_HOST", "")
        with suppress(ValueError):
            return urlsplit(address if "//" in address else f"//{address}").port or self.usual_port
        return self.usual_port

    async def list_models(self, server: Server) -> list[str]:
        return [str(each["name"]) for each in (await server.get("/api/tags"))["models"] or ()]

    def models_before_start(self, config: ServiceConfig) -> list[str]:
        return ollama_models(stores_in(config.env)) if config.command else []

    def full_name(self, model: str) -> str:
        return full_name(model)

    async def observe(self, server: Server) -> Observation:
        await server.text("/api/version")
        with suppress(ServiceError):
            running = await running_models(server)
            # Each request moves the expiry.
            marks = frozenset(f"{each['name']} {each['expires_at']}" for each in running)
            return Observation(models=tuple(map(_as_loaded, running)), work_marks=marks)
        return Observation()

    async def check_can_sleep(self, server: Server) -> None:
        await running_models(server)

    async def release(self, server: Server) -> None:
        await _unload(server, lambda _: True)

    async def unload(self, server: Server, model: str) -> None:
        await _unload(server, lambda name: name == model)

    async def restore(self, server: Server, models: Sequence[LoadedModel]) -> None:
        for model in models:
            options = {"num_predict": 1} | ({"num_ctx": model.context} if model.context else {})
            body = {"model": model.name, "keep_alive": model.keep_s, "options": options}
            try:
                await server.post("/api/generate", body | {"prompt": "1", "stream": False})
            except ServiceError as error:
                if error.status == HTTPStatus.BAD_REQUEST:
                    await server.post("/api/embed", body | {"input": "1"})
                elif error.status != HTTPStatus.NOT_FOUND:  # the owner has removed the model meanwhile
                    raise

    async def prove(self, server: Server, prompt: str) -> None:
        await server.get("/api/tags")  # `restore` has made each model answer

    def classify(self, method: str, path: str) -> Traffic:
        if method == "POST" and path in _INFERENCE:
            return Traffic.WORK
        return Traffic.WATCH if path in ("/", "/api/version", "/api/ps") else Traffic.READ


ADAPTER = Ollama()


def full_name(name: str) -> str:
    return name.lower() if ":" in name.rpartition("/")[2] else f"{name.lower()}:latest"


async def running_models(server: Server) -> list[dict[str, Any]]:
    return list((await server.get("/api/ps"))["models"] or ())


async def _unload(server: Server, is_meant: Callable[[str], bool]) -> None:
    async def is_gone() -> bool:
        running = [each["name"] for each in await running_models(server) if is_meant(each["name"])]
        for name in running:  # again each time, since a request that ends resets the expiry
            await server.post("/api/generate", {"model": name, "keep_alive": 0})
        return not running

    await poll_until(is_gone)  # the reply says "unload" at once, and the memory goes later


def _as_loaded(running: dict[str, Any]) -> LoadedModel:
    left_s = round(datetime.fromisoformat(running["expires_at"]).timestamp() - time.time())
    keep_s = -1 if left_s > _FOR_EVER_S else max(left_s, _SHORTEST_KEEP_S)
    return LoadedModel(running["name"], running.get("context_length"), keep_s)
