"""vLLM. It reports no bytes, only the share that it was given, so what it really uses comes from its processes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path, PurePath

import yaml

from hostd.config.services import ServiceConfig
from hostd.machine.processes import Process
from hostd.servers.command_lines import long_options, port_in, program_and_arguments
from hostd.servers.proof import first_token
from hostd.servers.protocol import Adapter, Launch, LoadedModel, Memory, Observation, Traffic
from hostd.servers.server import Server, ServiceError

_COMMAND_MODULES = ("vllm", "vllm.entrypoints.cli.main", "vllm.scripts")
_SERVER_MODULES = ("vllm.entrypoints.openai.api_server", "vllm.entrypoints.api_server")
_SHARE_OPTIONS = ("gpu-memory-utilization", "device-memory-utilization")
_METRICS = tuple(
    f"vllm:{name}{{"
    for name in (
        *("num_requests_running", "num_requests_waiting", "engine_sleep_state", "cache_config_info"),
        *("kv_cache_usage_perc", "gpu_cache_usage_perc", "prompt_tokens_total"),
    )
)
# Listed, and not their opposite, because each release adds development routes, and none of them asks for the API key.
_MONITORING = ("health", "ping", "metrics", "version", "load")
_SERVING = (
    *("v1", "v2", "inference", "cohere", "invocations", "generate", "generative_scoring", "health_generate"),
    *("classify", "pooling", "rerank", "score", "tokenize", "detokenize", "tokenizer_info"),
    *("docs", "redoc", "openapi.json"),
)
_ADAPTER_CHANGES = ("/v1/load_lora_adapter", "/v1/unload_lora_adapter")


class Vllm(Adapter):
    kind = "vllm"
    memory = Memory.SHARE
    default_port = 8000
    sleep_advice = (
        "Start it with VLLM_SERVER_DEV_MODE=1 and --enable-sleep-mode. Waking has frozen GB10s, so stopping is "
        "safer: give it a unit, container or command, and 'lend: {by: stop}'."
    )

    def is_engine(self, process: Process) -> bool:
        return bool(process.command) and process.command[0].startswith("VLLM::EngineCore")

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        is_serve_command = PurePath(program).name in _COMMAND_MODULES and arguments[:1] == ("serve",)
        if not (is_serve_command or program in _SERVER_MODULES) or "--help" in arguments or "-h" in arguments:
            return None
        given = long_options(arguments)
        from_file = _config_file(process, given["config"]) if "config" in given else {}
        options = (from_file or {}) | given
        share = _fraction(options.get(name) for name in _SHARE_OPTIONS)
        positional = next((word for word in arguments[1:2] if is_serve_command and word[:1] != "-"), None)
        return Launch(
            port=port_in(options),
            host=options.get("host"),
            uses_tls="ssl-certfile" in options,
            model=options.get("model") or positional,
            share=share,
            lacks_share=share is None and from_file is not None and "kv-cache-memory-bytes" not in options,
        )

    def models_before_start(self, config: ServiceConfig) -> list[str]:
        command = tuple(config.command or ())
        return list(filter(None, [long_options(command).get("served-model-name") or self.launch_in(command).model]))

    def main_model(self, listed: Sequence[str], loads_on_request: bool) -> str | None:
        return listed[0] if listed else None  # the rest are its other names, and its LoRA adapters

    async def observe(self, server: Server) -> Observation:
        await server.text("/health")
        try:
            seen = parse_metrics(await server.text("/metrics"))
        except (ServiceError, ValueError):
            return Observation()  # healthy all the same
        if seen.is_asleep:
            with suppress(ServiceError):  # a request that hangs until the wake shows only here, and only with a flag
                return replace(seen, requests_waiting=(await server.get("/load"))["server_load"])
        return seen

    async def is_busy(self, server: Server) -> bool:
        seen = parse_metrics(await server.text("/metrics"))
        if seen.requests_running is None:
            raise ServiceError("it does not say whether it is busy; start it without --disable-log-stats")
        return bool(seen.requests_running or seen.requests_waiting)

    async def check_can_sleep(self, server: Server) -> None:
        try:
            await _is_sleeping(server)
        except ServiceError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                fix = "start it with VLLM_SERVER_DEV_MODE=1 and --enable-sleep-mode, or lend by stop"
                raise ServiceError(f"it has no sleep routes; {fix}") from None
            raise

    async def release(self, server: Server) -> None:
        # Level 1 copies the weights to host memory, which frees none of a GB10's. The default mode aborts requests.
        await server.post("/sleep?level=2&mode=wait")

    async def restore(self, server: Server, models: Sequence[LoadedModel]) -> None:
        try:
            if not await _is_sleeping(server):
                return
        except ServiceError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return  # with no sleep routes, it has not slept
            raise
        await server.post("/wake_up?tags=weights")
        await server.post("/collective_rpc", {"method": "reload_weights"})  # or it answers with noise, and no error
        await server.post("/wake_up")
        await server.post("/reset_prefix_cache")
        if await _is_sleeping(server):
            raise ServiceError("it is still asleep after /wake_up")

    async def prove(self, server: Server, prompt: str) -> str | None:
        return await first_token(server, (await server.get("/v1/models"))["data"][0]["id"], prompt)

    def classify(self, method: str, path: str) -> Traffic:
        top = path.split("/")[1]
        if top in _MONITORING:
            return Traffic.WATCH
        if top not in _SERVING or path in _ADAPTER_CHANGES:
            return Traffic.FORBIDDEN
        return Traffic.WORK if method == "POST" or path == "/v1/realtime" else Traffic.READ


ADAPTER = Vllm()


async def _is_sleeping(server: Server) -> bool:
    return bool((await server.get("/is_sleeping"))["is_sleeping"])


def parse_metrics(text: str) -> Observation:
    # Imported here, since a box with no vLLM need not hold the library.
    from prometheus_client.parser import text_string_to_metric_families
    from prometheus_client.samples import Sample

    wanted = "\n".join(line for line in text.splitlines() if line.startswith(_METRICS))
    samples: dict[str, list[Sample]] = {}
    for family in text_string_to_metric_families(wanted):
        for sample in family.samples:
            samples.setdefault(sample.name.removeprefix("vllm:"), []).append(sample)

    def summed(name: str) -> int | None:
        return round(sum(sample.value for sample in samples[name])) if name in samples else None

    shares = [sample.labels.get("gpu_memory_utilization") for sample in samples.get("cache_config_info", [])]
    cache_usage = samples.get("kv_cache_usage_perc") or samples.get("gpu_cache_usage_perc", [])
    sleep_states = samples.get("engine_sleep_state", [])
    return Observation(
        is_asleep=any(each.labels.get("sleep_state") == "awake" and not each.value for each in sleep_states),
        share=_fraction(shares),
        lacks_share="None" in shares,
        kv_cache_usage=max((sample.value for sample in cache_usage), default=None),
        requests_running=summed("num_requests_running"),
        requests_waiting=summed("num_requests_waiting"),
        work_marks=frozenset(str(sample.value) for sample in samples.get("prompt_tokens_total", [])),
    )


def _fraction(candidates: Iterable[str | None]) -> float | None:
    for text in filter(None, candidates):
        with suppress(ValueError):
            if 0 < float(text) <= 1:
                return float(text)
    return None


@lru_cache(maxsize=32)
def _config_file(process: Process, name: str) -> dict[str, str] | None:
    """Return the options in a `--config` file, or None if it cannot be read from here."""
    as_the_server_sees_it = Path(f"/proc/{process.pid}/{'root' if name.startswith('/') else 'cwd/'}{name}")
    is_on_host = name.startswith("/") and process.container_id is None
    try:
        options = yaml.safe_load((Path(name) if is_on_host else as_the_server_sees_it).read_bytes())
        return {str(key).replace("_", "-"): str(value) for key, value in options.items()}
    except (OSError, yaml.YAMLError, AttributeError):
        return None
