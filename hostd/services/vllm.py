"""vLLM. It reports no bytes, only the share that it was given, so what it really uses comes from its processes."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath

import aiohttp
import yaml
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from hostd.machine.processes import Process
from hostd.services.protocol import Launch, Observation, fetch, long_options, port_in, program_and_arguments

DEFAULT_PORT = 8000
RESERVES_AT_START = True
ENGINE_TITLE = "VLLM::EngineCore"

_COMMAND_MODULES = ("vllm", "vllm.entrypoints.cli.main", "vllm.scripts")
_SERVER_MODULES = ("vllm.entrypoints.openai.api_server", "vllm.entrypoints.api_server")
_SHARE_OPTIONS = ("gpu-memory-utilization", "device-memory-utilization")
_METRICS = tuple(
    f"vllm:{name}{{"
    for name in (
        *("num_requests_running", "num_requests_waiting", "engine_sleep_state", "cache_config_info"),
        *("kv_cache_usage_perc", "gpu_cache_usage_perc"),
    )
)


def recognise(process: Process) -> Launch | None:
    program, arguments = program_and_arguments(process.command)
    is_serve_command = PurePath(program).name in _COMMAND_MODULES and arguments[:1] == ("serve",)
    if not (is_serve_command or program in _SERVER_MODULES) or "--help" in arguments or "-h" in arguments:
        return None
    given = long_options(arguments)
    from_file = _config_file(process, given["config"]) if "config" in given else {}
    options = (from_file or {}) | given
    share = _fraction(options.get(name) for name in _SHARE_OPTIONS)
    return Launch(
        port=port_in(options),
        host=options.get("host"),
        uses_tls="ssl-certfile" in options,
        share=share,
        lacks_share=share is None and from_file is not None and "kv-cache-memory-bytes" not in options,
    )


async def observe(session: aiohttp.ClientSession, url: str) -> Observation:
    await fetch(session, f"{url}/health")
    try:
        return parse_metrics(await fetch(session, f"{url}/metrics"))
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return Observation()  # healthy all the same


def parse_metrics(text: str) -> Observation:
    wanted = "\n".join(line for line in text.splitlines() if line.startswith(_METRICS))
    samples: dict[str, list[Sample]] = {}
    for family in text_string_to_metric_families(wanted):
        samples.setdefault(family.name.removeprefix("vllm:"), []).extend(family.samples)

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
