"""The readings that experiments compare, and their verdicts."""

import mmap
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import Finding, NotTestedError
from hostd.machine import procfs
from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.meminfo import read_meminfo
from hostd.machine.usage import UsageMeter


@dataclass(frozen=True)
class Memory:
    free_bytes: int
    available_bytes: int
    per_cpu_bytes: int  # free too, but in neither figure: each CPU keeps a list of pages, for seconds after a freeing

    @classmethod
    def read(cls) -> "Memory":
        meminfo, pages = read_meminfo(), re.findall(r"\bcount:\s+(\d+)", Path("/proc/zoneinfo").read_text())
        if meminfo.available_bytes is None:
            raise NotTestedError("this kernel does not report MemAvailable")
        return cls(meminfo.free_bytes, meminfo.available_bytes, sum(map(int, pages)) * mmap.PAGESIZE)

    def taken_since(self, earlier: "Memory") -> int:
        return earlier.available_bytes + earlier.per_cpu_bytes - self.available_bytes - self.per_cpu_bytes

    def freed_since(self, earlier: "Memory") -> int:
        return self.free_bytes + self.per_cpu_bytes - earlier.free_bytes - earlier.per_cpu_bytes


def rss_bytes(pid: int) -> int:
    """The part of a process tree's RSS that the ledger counts."""
    return UsageMeter().measure(procfs.tree(pid), GpuReading(())).amounts.total()


def nvml_bytes(pid: int, reading: GpuReading) -> int | None:
    held = ((gpu.process_bytes or {}).get(each, 0) for gpu in reading.gpus or () for each in procfs.tree(pid))
    return sum(held) if reading.is_whole else None


def require_gpu(evidence: Evidence) -> None:
    if not evidence.gpus.gpus:
        raise NotTestedError("NVML gives no reading" if evidence.gpus.problem else "there is no GPU")


def judged(holds: bool | None, assumption: str, seen: str, figures: Mapping[str, float | None]) -> Finding:
    """`holds` is None where hostd assumes no such thing of this box."""
    if holds is None:
        return Finding("info", seen, figures=figures)
    if holds:
        return Finding("ok", f"{assumption}: {seen}", figures=figures)
    remedy = "run this again on a quiet box; if it stays so, send the report to hostd's maintainers"
    return Finding("warning", f"hostd assumes that {assumption}, but {seen}", remedy, figures=figures)
