"""vLLM. It reports no bytes, only the share that it was given, so what it really uses comes from its processes."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from pathlib import PurePath

from hostd.core.units import GIB
from hostd.machine.processes import Process
from hostd.models.estimate import SMALL_BATCH_SEQUENCES, Paging, Serving
from hostd.models.loaders import count_in
from hostd.models.model import Weights
from hostd.servers.command_lines import (
    as_process,
    fraction_among,
    port_in,
    positional,
    program_and_arguments,
    program_name,
)
from hostd.servers.config_files import options_with_file
from hostd.servers.openai_style import OpenAiStyle
from hostd.servers.protocol import Launch, LoadedModel, Observation, Recipe, Wish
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
    "max-model-len": "max-mo",
    "kv-cache-dtype": "kv-cache-d",
}
_NO_DRAFT_MODEL = re.compile(r"ngram|suffix")
_DRAFT_MODEL = re.compile(r"""\bmodel['"]?\s*[:=]\s*['"]?([^\s'",}]+)""")  # in JSON, or as a config file shows it
_USUAL_SEQUENCES, _USUAL_BATCH_TOKENS = 256, 2048  # its defaults on a GB10, and on cards of less than 70 GiB
_BATCHES_IN_FLIGHT = 2
_SHORTEST_CONTEXT = 256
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
    kv_types = ("fp8", "fp8_e4m3", "fp8_e5m2")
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

    def serving_in(self, command: Sequence[str], environment: Mapping[str, str]) -> Serving:
        serving, options = super().serving_in(command, environment), self._options_in(command)
        in_json = _DRAFT_MODEL.search(options.get("speculative-config", ""))
        draft = options.get("speculative-config.model") or (in_json and in_json[1])
        batch_tokens = count_in(options.get("max-num-batched-tokens")) or _USUAL_BATCH_TOKENS
        return replace(
            serving,
            least_context=_SHORTEST_CONTEXT if options.get("max-model-len") in ("auto", "-1") else None,
            paging=Paging(count_in(options.get("max-num-seqs")) or _USUAL_SEQUENCES, _BATCHES_IN_FLIGHT * batch_tokens),
            # A model that drafts for itself has those layers in its own files.
            companions=(draft,) if draft and draft != self.launch_in(command).model else serving.companions,
        )

    def _options_in(self, command: Sequence[str]) -> dict[str, str]:
        return _options(as_process(command))[0]

    def recipe(self, weights: Weights, wish: Wish, share: float) -> Recipe | None:
        attention = weights.attention
        if weights.format == "gguf" or weights.is_in_ollama or attention is None or attention.layers is None:
            return None
        folder = str(PurePath(weights.path).parent) if weights.path in weights.files else weights.path
        command = ["vllm", "serve", weights.name or folder, self.share_option, f"{share:.2f}"]
        if attention.layers:  # an encoder has no cache, and a limit that only vLLM can work out
            command += ["--max-model-len", str(min(filter(None, (wish.context, attention.longest_context))))]
        command += ["--max-num-seqs", str(wish.parallel or SMALL_BATCH_SEQUENCES)]
        # Each sliding window also holds a batch, whose default size depends on the GPU.
        if any(layer.window for layer, _ in attention.layers):
            command += ["--max-num-batched-tokens", str(max(_USUAL_BATCH_TOKENS, wish.parallel or 0))]
        return Recipe(command + (["--kv-cache-dtype", wish.kv_type] if wish.kv_type else []))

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
