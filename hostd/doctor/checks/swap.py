"""Swap. hostd never counts it, but its use shows that the box has run short."""

from collections.abc import Iterator
from pathlib import Path

from hostd.core.units import GIB, format_size
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import Finding
from hostd.machine.procfs import sizes_in

_NOTABLE_BYTES = GIB  # the kernel moves a little out even on a roomy box


def swap(evidence: Evidence, meminfo: Path = Path("/proc/meminfo")) -> Iterator[Finding]:
    sizes = sizes_in(meminfo.read_bytes())
    total_bytes = sizes.get("SwapTotal", 0)
    used_bytes = total_bytes - sizes.get("SwapFree", 0)
    usage = f"{format_size(used_bytes)} of {format_size(total_bytes)} is in use"
    if used_bytes > _NOTABLE_BYTES:
        remedy = "lower a server's share or raise memory.floor, and start large work through hostd"
        yield Finding("warning", f"{usage}, so the box has been short of memory", remedy)
    else:
        yield Finding("ok", usage if total_bytes else "there is none")
