"""The host's memory, from /proc/meminfo."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hostd.machine.procfs import sizes_in

# Everything that the kernel can put a name to. `Cached` includes shared memory.
_ACCOUNTED = (
    *("MemFree", "Buffers", "Cached", "SwapCached", "AnonPages", "Hugetlb", "Zswap"),
    *("KReclaimable", "SUnreclaim", "KernelStack", "PageTables", "Percpu"),
)


@dataclass(frozen=True)
class Meminfo:
    total_bytes: int
    available_bytes: int | None
    free_bytes: int
    shared_bytes: int
    unaccounted_bytes: int  # held by drivers; on unified memory, that is where CUDA's memory is
    cached_bytes: int


def parse_meminfo(text: bytes) -> Meminfo:
    sizes = sizes_in(text)
    return Meminfo(
        total_bytes=sizes["MemTotal"],
        available_bytes=sizes.get("MemAvailable"),
        free_bytes=sizes["MemFree"],
        shared_bytes=sizes.get("Shmem", 0),
        unaccounted_bytes=max(0, sizes["MemTotal"] - sum(sizes.get(name, 0) for name in _ACCOUNTED)),
        cached_bytes=sizes.get("Cached", 0),
    )


def read_meminfo() -> Meminfo:
    return parse_meminfo(Path("/proc/meminfo").read_bytes())


def read_pressure_percent() -> float | None:
    """Return how much of the last ten seconds some process stalled for memory. A kernel may have that turned off."""
    with suppress(OSError):
        return float(Path("/proc/pressure/memory").read_text().split()[1].removeprefix("avg10="))
    return None
