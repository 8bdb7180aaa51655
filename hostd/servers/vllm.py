"""vLLM. It reports no bytes, only the share that it was given, so what it really uses comes from its processes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

from hostd.core.units import GIB
from hostd.machine.processes import Process
from hostd.servers.command_lines import fraction_among, port_in, positional, program_and_arguments, program_name
from hostd.servers.config_files import options_with_file
from hostd.servers.openai_style import OpenAiStyle
from hostd.servers.protocol import Launch, LoadedModel, Observation
from hostd.servers.server import Server, ServiceError

_COMMAND_MODULES = ("vllm", "vllm.entrypoints.cli.main", "vllm.scripts")
_SERVER_MODULE = re.compile(r"(^|/)vllm[./]entrypoints[./](\w+[./])?(api|grpc)_server([./]entry)?(\.py)?$")
_SHORT_FORMS = {"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-sc": "--speculative-config"}
_SHORTEST_FORMS = {
    "gpu-memory-utilization": "gpu-m",
    "gpu-memory-utilization-gb": "gpu-memory-utilization-",  # the community's images add it
    "device-memory-utilization": "device-m",
    "kv-cache-memory-bytes": "kv-cache-m",
    "enable-sleep-mode": "enable-sl",
    "speculative-config": "speculative-c",
    "distributed-executor-backend": "distributed-e",
    "tensor-parallel-size": "tensor-p",
    "headless": "head",
}
_NO_DRAFT_MODEL = re.compile(r"ngram|suffix")
_METRICS = tuple(
    f"vllm:{name}{{"
    for name in (
        *("num_requests_running", "num_requests_waiting", "engine_sleep_state", "cache_config_info"),
        *("kv_cache_usage_perc", "gpu_cache_usage_perc", "prompt_tokens_total"),
    )
)


class Vllm(OpenAiStyle):
    kind = "vllm"
    default_port = 8000
    images, entrypoint = ("vllm-openai",), ("vllm", "serve")
    share_option, default_share = "--gpu-memory-utilization", 0.92
    disturbance = "Error in memory profiling"
    sleep_advice = (
        "Start it with VLLM_SERVER_DEV_MODE=1 and --enable-sleep-mode. Waking has frozen GB10s, so stopping is "
        "safer: give it a unit, container or command, and 'lend: {by: stop}'."
    )
    monitoring_routes = ("health", "ping", "metrics", "version", "load")
    serving_routes = (
        *("v1", "v2", "inference", "cohere", "invocations", "generate", "generative_scoring"),
        *("classify", "pooling", "rerank", "score", "tokenize", "detokenize", "tokenizer_info"),
        *("docs", "redoc", "openapi.json"),
    )
    forbidden_paths = ("/v1/load_lora_adapter", "/v1/unload_lora_adapter")

    def is_engine(self, process: Process) -> bool:
        return bool(process.command) and process.command[0].startswith(("VLLM::EngineCore", "VLLM::Worker"))

    def is_detached_worker(self, process: Process) -> bool:
        return bool(process.command) and process.command[0].startswith("ray::RayWorker")

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        is_serve_command = program_name(program) in _COMMAND_MODULES and arguments[:1] == ("serve",)
        if not (is_serve_command or _SERVER_MODULE.search(program)) or "--help" in arguments or "-h" in arguments:
            return None
        options, is_whole = _options(process)
        share = fraction_among(options.get(f"{each}-memory-utilization") for each in ("gpu", "device"))
        limit_bytes = _bytes(options.get("gpu-memory-utilization-gb", ""), GIB)
        kv_cache_bytes = _bytes(options.get("kv-cache-memory-bytes", ""))
        speaks_http = not (options.keys() & {"headless", "uds", "grpc"} or "grpc_server" in program)
        return Launch(
            port=port_in(options) if speaks_http else None,
            host=options.get("host"),
            uses_tls="ssl-certfile" in options,
            model=options.get("model") or (positional(arguments[1:]) if is_serve_command else None),
            share=share,
            lacks_share=is_whole and not (share or limit_bytes or kv_cache_bytes),
            limit_bytes=limit_bytes,
            kv_cache_bytes=kv_cache_bytes,
            speaks_http=speaks_http,
            has_detached_workers=_uses_ray(options),
        )

    def sleep_obstacle(self, process: Process) -> str | None:
        options, is_whole = _options(process)
        if is_whole and "enable-sleep-mode" not in options:
            return "its sleep would free nothing; start it with --enable-sleep-mode, or lend by stop"
        speculation = " ".join(value for name, value in options.items() if name.startswith("speculative-"))
        if speculation and not (_NO_DRAFT_MODEL.search(speculation) or "sleep-preserve-parameter-names" in options):
            fix = "start it with --sleep-preserve-parameter-names 'draft.*', or lend by stop"
            return f"a sleep would lose its draft model, and with it half its speed; {fix}"
        return None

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
        await server.post("/wake_up?tags=kv_cache")  # with no tag, releases up to 0.27.1 map the weights twice
        await server.post("/reset_prefix_cache")
        if await _is_sleeping(server):
            raise ServiceError("it is still asleep after /wake_up")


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
        share=fraction_among(shares),
        lacks_share="None" in shares,
        kv_cache_usage=max((sample.value for sample in cache_usage), default=None),
        requests_running=summed("num_requests_running"),
        requests_waiting=summed("num_requests_waiting"),
        work_marks=frozenset(str(sample.value) for sample in samples.get("prompt_tokens_total", [])),
    )


def _options(process: Process) -> tuple[dict[str, str], bool]:
    arguments = tuple(_SHORT_FORMS.get(word, word) for word in program_and_arguments(process.command)[1])
    return options_with_file(process, arguments, _SHORTEST_FORMS)


def _uses_ray(options: dict[str, str]) -> bool:
    """Unless it is told otherwise, it turns to Ray for more GPUs than the box has."""
    is_parallel = any(options.get(f"{each}-parallel-size", "1") != "1" for each in ("tensor", "pipeline"))
    backend = options.get("distributed-executor-backend")
    return backend == "ray" if backend else is_parallel and "nnodes" not in options


def _bytes(text: str, unit_bytes: int = 1) -> int | None:
    """To vLLM, 20g is decimal and 20G binary."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d{1,18})?)([kmgtKMGT]?)", text)
    if match and match[2]:
        unit_bytes = (1024 if match[2].isupper() else 1000) ** ("kmgt".index(match[2].lower()) + 1)
    return round(float(match[1]) * unit_bytes) if match else None
