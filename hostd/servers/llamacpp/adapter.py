"""llama.cpp's llama-server, with one model or as a router of several."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path, PurePath
from urllib.parse import urlencode

from hostd.config.services import ServiceConfig
from hostd.machine.processes import Process
from hostd.models.estimate import Serving
from hostd.models.model import Weights
from hostd.models.quantisations import is_projector
from hostd.servers.command_lines import port_in, program_and_arguments, program_name
from hostd.servers.llamacpp.options import KV_TYPES, options_in, serving_in
from hostd.servers.proof import first_token
from hostd.servers.protocol import Adapter, Launch, LoadedModel, Memory, Observation, Recipe, Traffic, Wish
from hostd.servers.server import Server, ServiceError, poll_until

_WAKING_READS = ("/metrics", "/slots")


class LlamaCpp(Adapter):
    kind = "llamacpp"  # its default port differs between releases
    images, entrypoint = ("llama.cpp:server",), ("llama-server",)
    listens_while_loading = True
    kv_types = KV_TYPES

    def can_unload(self, command: Sequence[str]) -> bool:
        return "--models-dir" in command

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        if program_name(program) != "llama-server":
            return None
        options = options_in(arguments)
        model = options.get("model") or options.get("hf-repo")
        host, uses_tls = options.get("host"), "ssl-cert-file" in options
        return Launch(port_in(options), host, uses_tls, model=model, speaks_http=not (host or "").endswith(".sock"))

    def serving_in(self, command: Sequence[str], environment: Mapping[str, str]) -> Serving:
        return serving_in(command, environment)

    def recipe(self, weights: Weights, wish: Wish, share: float) -> Recipe | None:
        attention = weights.attention
        if weights.format != "gguf" or weights.is_in_ollama or attention is None or attention.layers is None:
            return None
        if weights.is_downloaded:
            projectors = [word for file in weights.files[1:] if is_projector(file) for word in ("--mmproj", file)]
            command = ["llama-server", "-m", weights.files[0], *projectors]
        else:
            command = ["llama-server", "-hf", str(weights.name)]
        command += ["-c", str(wish.context)] + ([] if attention.layers else ["--embeddings"])
        # Left to itself it has four slots, which cost nothing unless each has its own windows or state.
        if wish.parallel or any(layer.window or layer.state_bytes for layer, _ in attention.layers):
            command += ["--parallel", str(wish.parallel or 1)]
        return Recipe(command + (["-ctk", wish.kv_type, "-ctv", wish.kv_type, "-fa", "on"] if wish.kv_type else []))

    def memory_of(self, command: Sequence[str]) -> Memory:
        options = options_in(self.command_in(command) or command)
        return Memory.ON_REQUEST if options.keys() & {"models-dir", "models-preset"} else Memory.MODEL

    async def list_models(self, server: Server) -> list[str]:
        entries = (await server.get("/v1/models"))["data"]
        return list(dict.fromkeys(name for each in entries for name in (each["id"], *each.get("aliases", ()))))

    def main_model(self, listed: Sequence[str], loads_on_request: bool) -> str | None:
        """Unless it is a router, all that it lists are names of its one model."""
        return listed[0] if listed and (len(listed) == 1 or not loads_on_request) else None

    def models_before_start(self, config: ServiceConfig) -> list[str]:
        options = options_in(self.command_in(config.own_command) or config.own_command)
        if not (given := options.get("models-dir")):
            names = options.get("alias") or PurePath(options.get("model", "")).name or options.get("hf-repo", "")
            return list(filter(None, map(str.strip, names.split(","))))
        folder = Path(config.cwd or "~", os.path.expanduser(given)).expanduser()  # noqa: PTH111 (Path's raises on ~typo)
        return sorted(
            {*(each.stem for each in folder.glob("*.gguf")), *(each.parent.name for each in folder.glob("*/*.gguf"))}
        )

    async def observe(self, server: Server) -> Observation:
        await server.text("/health")
        with suppress(ServiceError):  # without its API key, health is all that it tells
            properties = await server.get("/props")
            if properties.get("role") == "router":
                return Observation(models=tuple(map(LoadedModel, await _models_that_are(server, "loaded", "loading"))))
            return Observation(is_asleep=bool(properties.get("is_sleeping")))
        return Observation()

    async def is_busy(self, server: Server) -> bool:
        seen = await self.observe(server)
        if seen.is_asleep:
            return False
        queries = [""] if seen.models is None else [_query_for(model.name) for model in seen.models]
        return any([await _is_processing(server, query) for query in queries])

    async def check_can_sleep(self, server: Server) -> None:
        if (await server.get("/props")).get("role") != "router":
            raise ServiceError("llama-server unloads on request only as a router (--models-dir); lend by stop instead")

    async def release(self, server: Server) -> None:
        for name in await _models_that_are(server, "loaded", "loading"):
            await server.post("/models/unload", {"model": name})

        async def is_empty() -> bool:
            return not await _models_that_are(server, "loaded", "loading")

        await poll_until(is_empty)

    async def unload(self, server: Server, model: str) -> None:
        async def is_idle() -> bool:
            return not await _is_processing(server, _query_for(model))

        async def is_gone() -> bool:
            return model not in await _models_that_are(server, "loaded", "loading")

        await poll_until(is_idle)  # the router would cut a running request
        await server.post("/models/unload", {"model": model})
        await poll_until(is_gone)

    async def restore(self, server: Server, models: Sequence[LoadedModel]) -> None:
        wanted = {model.name for model in models}
        if not wanted:
            return  # with one model, `prove` is what wakes it
        for name in wanted.intersection(await _models_that_are(server, "unloaded")):
            await server.post("/models/load", {"model": name})

        async def has_settled() -> bool:
            return wanted.isdisjoint(await _models_that_are(server, "loading"))

        await poll_until(has_settled)
        if failed := wanted.intersection(await _models_that_are(server, "unloaded")):
            raise ServiceError(f"it could not load {min(failed)}; see its log")

    async def prove(self, server: Server, prompt: str) -> str | None:
        models = (await self.observe(server)).models
        if models is None:
            return await first_token(server, "", prompt)
        for model in models:
            await first_token(server, model.name, prompt)
        return None

    def classify(self, method: str, path: str) -> Traffic:
        if method == "POST":
            return Traffic.WORK
        if path in _WAKING_READS:
            return Traffic.WATCH_IF_AWAKE
        return Traffic.WATCH if path in ("/health", "/v1/health") else Traffic.READ


ADAPTER = LlamaCpp()


async def _is_processing(server: Server, query: str) -> bool:
    try:
        return any(slot["is_processing"] for slot in await server.get(f"/slots{query}"))
    except ServiceError as error:
        if error.status == HTTPStatus.NOT_IMPLEMENTED:
            raise ServiceError("it does not say whether it is busy; start it without --no-slots") from None
        raise


async def _models_that_are(server: Server, *states: str) -> list[str]:
    return [each["id"] for each in (await server.get("/models"))["data"] if each["status"]["value"] in states]


def _query_for(model: str) -> str:
    return "?" + urlencode({"model": model, "autoload": "false"})
