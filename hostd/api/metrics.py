"""The metrics. No label holds a job's name or id, so the number of series does not grow with use."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from hostd import replies

# A 0.2.0 daemon that is still running imports this module on its first scrape. It has no such class, and its status
# and its counters lack what came later.
if TYPE_CHECKING:
    from hostd.api.counters import Counters

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# The gauges that each row of a list in the status gives: a name and a meaning, by field.
_POOLS = {
    "total_bytes": ("memory_size_bytes", "The size of the pool."),
    "available_bytes": ("memory_available_bytes", "Memory that is free or can be reclaimed."),
    "free_bytes": ("memory_free_bytes", "Memory that is free, which is all that CUDA sees."),
    "floor_bytes": ("memory_floor_bytes", "Memory that is never granted."),
    "promised_bytes": ("memory_promised_bytes", "Memory that is granted and not yet in use."),
    "grantable_bytes": ("memory_grantable_bytes", "Memory that could be granted now."),
    "unexplained_bytes": ("memory_unexplained_bytes", "Memory in use that belongs to no process."),
    "services_bytes": ("memory_services_bytes", "Memory that model servers use."),
    "leases_bytes": ("memory_leases_bytes", "Memory that jobs and other lease holders use."),
}
_SLOTS = {"total": ("slots", "Slots that there are."), "taken": ("slots_taken", "Slots that are granted.")}
_GPUS = {
    "utilization_percent": ("gpu_utilization_ratio", "How busy the GPU is."),
    "temperature_c": ("gpu_temperature_celsius", "The GPU's temperature."),
    "power_w": ("gpu_power_watts", "The power that the GPU draws."),
}
_SERVICES = {
    "size_bytes": ("service_size_bytes", "Memory that the service holds, or is known to hold once it is up."),
    "used_bytes": ("service_used_bytes", "Memory that the service uses."),
    "share_bytes": ("service_share_bytes", "Memory that the service may grow to."),
    "kv_cache_usage": ("service_kv_cache_ratio", "How full the service's KV cache is."),
    "requests_running": ("service_requests_running", "Requests that the service is answering."),
    "requests_waiting": ("service_requests_waiting", "Requests that wait in the service's queue."),
    "last_used_at": ("service_last_used_timestamp_seconds", "When the service was last used."),
    "on_demand": ("service_on_demand", "1 for a service that is down until a request starts it."),
}


@dataclass(frozen=True, eq=False)
class Scrape:
    status: replies.Status
    unfinished: Sequence[replies.Job]
    counters: "Counters"

    def text(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._box()
        yield from self._services()
        yield from self._jobs()

    def _box(self) -> Iterator[Metric]:
        status = self.status
        about = (status["version"], status["memory"]["kind"])
        yield _gauge("info", "The daemon's version and the box's kind.", ["version", "kind"], {about: 1})
        yield from _table("pool", {each["name"]: each for each in status["pools"]}, _POOLS)
        yield from _table("slot", {each["name"]: each for each in status["slots"]}, _SLOTS)
        yield from _table("gpu", {str(each["index"]): each for each in status["devices"]}, _GPUS)
        if (pressure_percent := status["memory"]["pressure_percent"]) is not None:
            meaning = "How much of the last ten seconds some process stalled for memory."
            yield _gauge("memory_pressure_ratio", meaning, [], {(): pressure_percent / 100})
        yield _gauge("paused", "1 while admissions are paused.", [], {(): status["paused"]})
        yield _gauge("leases", "Leases that are open.", [], {(): len(status["leases"])})
        codes = Counter((each["code"],) for each in status["warnings"])
        yield _gauge("warnings", "Warnings in the status, by code.", ["code"], codes)

    def _services(self) -> Iterator[Metric]:
        services = self.status["services"]
        yield from _table("service", {each["name"]: each for each in services}, _SERVICES)
        states = {
            (each["name"], each["kind"], state): each["state"] == state
            for each in services
            for state in get_args(replies.ServiceState)
        }
        yield _gauge("service_state", "1 for the state that the service is in.", ["service", "kind", "state"], states)
        starts = {(each["name"],): each["last_start"]["ready_s"] for each in services if each["last_start"]}
        yield _gauge("service_start_duration_seconds", "How long the latest start took.", ["service"], starts)
        if "swaps" in self.status:  # not in a 0.2.0 daemon's
            requests = (((each["name"],), each["requests"]) for each in services)
            yield _counter("service_requests", "Requests that came through a gateway.", ["service"], requests)
            swaps = self.counters.swaps_of(each["name"] for each in services)
            yield _counter("swaps", "Times that a service gave memory up.", ["service", "cause"], swaps.items())

    def _jobs(self) -> Iterator[Metric]:
        states = {("running",): self.status["jobs_running"], ("queued",): self.status["jobs_queued"]}
        yield _gauge("jobs", "Jobs that have not finished.", ["state"], states)
        queued = [job for job in self.unfinished if job["state"] == "queued"]
        reasons = Counter((job["reason"]["code"],) for job in queued if job["reason"])
        yield _gauge("jobs_waiting", "Queued jobs, by the reason that they wait.", ["reason"], reasons)
        longest_s = max((time.time() - job["queued_at"] for job in queued), default=0)
        yield _gauge("longest_wait_seconds", "The age of the oldest queued job.", [], {(): longest_s})
        off_air = sum(job["on_air"] is False for job in self.unfinished)
        yield _gauge("streams_off_air", "Streams that should be sending and are not.", [], {(): off_air})
        yield _counter("jobs_finished", "Jobs that have ended.", ["kind", "outcome"], self.counters.finished.items())
        causes = (((cause,), count) for cause, count in self.counters.fallbacks.items())
        yield _counter("cpu_fallbacks", "Encodes that moved from the GPU to the CPU.", ["cause"], causes)


def _table(label: str, rows: Mapping[str, Mapping[str, Any]], gauges: dict[str, tuple[str, str]]) -> Iterator[Metric]:
    for field, (name, meaning) in gauges.items():
        values = {(key,): row[field] for key, row in rows.items() if row.get(field) is not None}  # unknown is not zero
        scale = 100 if field.endswith("_percent") else 1
        yield _gauge(name, meaning, [label], {key: value / scale for key, value in values.items()})


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"hostd_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _counter(name: str, meaning: str, labels: list[str], values: Iterable[tuple[Sequence[str], int]]) -> Metric:
    family = CounterMetricFamily(f"hostd_{name}", meaning, labels=labels)
    for key, value in values:
        family.add_metric(key, value)
    return family
