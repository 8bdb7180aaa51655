"""What the servers share that take a share of memory for one model, and speak OpenAI's API."""

from collections.abc import Mapping, Sequence

from hostd.config.services import ServiceConfig
from hostd.models.attention.layout import CacheSettings
from hostd.models.estimate import Serving
from hostd.models.loaders import count_in
from hostd.servers.command_lines import long_options
from hostd.servers.proof import first_token
from hostd.servers.protocol import Adapter, Memory, Traffic
from hostd.servers.server import Server

_WITHOUT_WINDOWS = ("disable-hybrid-kv-cache-manager", "disable-hybrid-swa-memory")  # vLLM's and SGLang's


class OpenAiStyle(Adapter):
    memory = Memory.SHARE
    # By the first part of their paths. What may pass is listed, since each release adds routes that change the server.
    monitoring_routes: Sequence[str] = ()
    serving_routes: Sequence[str] = ()
    forbidden_paths: Sequence[str] = ()

    def serving_in(self, command: Sequence[str], environment: Mapping[str, str]) -> Serving:
        options, launch = self._options_in(command), self.launch_in(command)
        context = count_in(options.get("max-model-len") or options.get("context-length") or options.get("max-seq-len"))
        kv_type = options.get("kv-cache-dtype", "auto")
        cache = CacheSettings(kv_type, kv_type, keeps_all_tokens=not options.keys().isdisjoint(_WITHOUT_WINDOWS))
        draft = options.get("speculative-draft-model-path") or options.get("speculative-model")
        return Serving(
            context,
            full_contexts=1,  # it refuses to start unless its share holds one request of the longest kind
            cache=cache,
            kv_cache_bytes=launch.kv_cache_bytes,
            share=None if launch.kv_cache_bytes else launch.share,
            narrows_weights=options.get("dtype") not in ("float", "float32"),
            companions=(draft,) if draft else (),
            draft_cache=cache,
        )

    def _options_in(self, command: Sequence[str]) -> dict[str, str]:
        return long_options(tuple(command))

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
