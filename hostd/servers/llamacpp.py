"""llama.cpp's llama-server, with one model or as a router of several."""

from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import PurePath
from urllib.parse import urlencode

from hostd.machine.processes import Process
from hostd.servers.command_lines import long_options, port_in, program_and_arguments
from hostd.servers.proof import first_token
from hostd.servers.protocol import Adapter, Launch, LoadedModel, Observation, Traffic
from hostd.servers.server import Server, ServiceError, poll_until

_WAKING_READS = ("/metrics", "/slots")


class LlamaCpp(Adapter):
    kind = "llamacpp"  # its default port differs between releases

    def can_unload(self, command: Sequence[str]) -> bool:
        return "--models-dir" in command

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        options = long_options(tuple("--model" if word == "-m" else word for word in arguments))
        return (
            Launch(port_in(options), model=options.get("model")) if PurePath(program).name == "llama-server" else None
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
        try:
            slots = [slot for query in queries for slot in await server.get(f"/slots{query}")]
        except ServiceError as error:
            if error.status == HTTPStatus.NOT_IMPLEMENTED:
                raise ServiceError("it does not say whether it is busy; start it without --no-slots") from None
            raise
        return any(slot["is_processing"] for slot in slots)

    async def check_can_sleep(self, server: Server) -> None:
        if (await server.get("/props")).get("role") != "router":
            raise ServiceError("llama-server unloads on request only as a router (--models-dir); lend by stop instead")

    async def release(self, server: Server) -> None:
        for name in await _models_that_are(server, "loaded", "loading"):
            await server.post("/models/unload", {"model": name})

        async def is_empty() -> bool:
            return not await _models_that_are(server, "loaded", "loading")

        await poll_until(is_empty)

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

    async def prove(self, server: Server) -> str | None:
        models = (await self.observe(server)).models
        if models is None:
            return await first_token(server, "")
        for model in models:
            await first_token(server, model.name)
        return None

    def classify(self, method: str, path: str) -> Traffic:
        if method == "POST":
            return Traffic.WORK
        if path in _WAKING_READS:
            return Traffic.WATCH_IF_AWAKE
        return Traffic.WATCH if path in ("/health", "/v1/health") else Traffic.READ


ADAPTER = LlamaCpp()


async def _models_that_are(server: Server, *states: str) -> list[str]:
    return [each["id"] for each in (await server.get("/models"))["data"] if each["status"]["value"] in states]


def _query_for(model: str) -> str:
    return "?" + urlencode({"model": model, "autoload": "false"})
