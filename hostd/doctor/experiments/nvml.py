"""What NVML says of a GPU's memory."""

from collections.abc import Iterator

from hostd.core.units import format_size
from hostd.doctor.evidence import Evidence
from hostd.doctor.experiments.readings import judged, require_gpu
from hostd.doctor.finding import Finding
from hostd.machine.gpus.nvidia.probe import shares_host_memory
from hostd.machine.meminfo import read_meminfo


def nvml_memory(evidence: Evidence) -> Iterator[Finding]:
    require_gpu(evidence)
    host_bytes = read_meminfo().total_bytes
    for gpu in evidence.gpus.gpus or ():
        total = "Not Supported" if gpu.total_bytes is None else format_size(gpu.total_bytes)
        yield judged(
            shares_host_memory(None, gpu.total_bytes, host_bytes) if gpu.is_unified else None,
            "NVML gives unified memory no total of its own",
            f"for {gpu.name} it says {total}, and the host has {format_size(host_bytes)}",
            {
                "total_bytes": gpu.total_bytes,
                "free_bytes": gpu.free_bytes,
                "processes": None if gpu.process_bytes is None else len(gpu.process_bytes),
                "processes_bytes": None if gpu.process_bytes is None else sum(gpu.process_bytes.values()),
                "utilization_percent": gpu.utilization_percent,
                "temperature_c": gpu.temperature_c,
                "power_w": gpu.power_w,
            },
        )
