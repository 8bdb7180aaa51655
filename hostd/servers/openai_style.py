"""What the servers share that take a share of memory for one model, and speak OpenAI's API."""

from collections.abc import Sequence

from hostd.config.services import ServiceConfig
from hostd.servers.command_lines import long_options
from hostd.servers.proof import first_token
from hostd.servers.protocol import Adapter, Memory, Traffic
from hostd.servers.server import Server


class OpenAiStyle(Adapter):
    memory = Memory.SHARE
    # By the first part of their paths. What may pass is listed, since each release adds routes that change the server.
    monitoring_routes: Sequence[str] = ()
    serving_routes: Sequence[str] = ()
    forbidden_paths: Sequence[str] = ()

    def models_before_start(self, config: ServiceConfig) -> list[str]:
        served_as = long_options(self.command_in(config.own_command) or config.own_command).get("served-model-name")
        return list(filter(None, [served_as or self.launch_in(config.own_command).model]))

    def main_model(self, listed: Sequence[str], loads_on_request: bool) -> str | None:
        return listed[0] if listed else None  # the rest are its other names, and its LoRA adapters

    async def prove(self, server: Server, prompt: str) -> str | None:
        return await first_token(server, (await server.get("/v1/models"))["data"][0]["id"], prompt)

    def classify(self, method: str, path: str) -> Traffic:
        top = path.split("/")[1]
        if top == "health_generate":  # a monitor's, though it makes a token
            return Traffic.WATCH_IF_AWAKE
        if top in self.monitoring_routes or path in self.monitoring_routes:
            return Traffic.WATCH
        if top not in self.serving_routes or path in self.forbidden_paths:
            return Traffic.FORBIDDEN
        return Traffic.WORK if method == "POST" or path == "/v1/realtime" else Traffic.READ
