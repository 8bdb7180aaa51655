"""Where a CUDA allocation shows, and how soon it comes back."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from hostd.core.units import MIB, format_size
from hostd.doctor.evidence import PATIENCE_S, Evidence, nvml_probe
from hostd.doctor.experiments.cuda_process import CONTEXT_BYTES, cuda_process
from hostd.doctor.experiments.readings import Memory, judged, nvml_bytes, require_gpu, rss_bytes
from hostd.doctor.finding import Finding
from hostd.doctor.trial_memory import room_for

_SIZE_BYTES = 512 * MIB
_RETURN_LIMIT_S = 8.0
_POLL_S = 0.02


@dataclass(frozen=True)
class Use:
    nvml_bytes: int | None
    rss_bytes: int
    host: Memory


def cuda_memory(evidence: Evidence) -> Iterator[Finding]:
    require_gpu(evidence)
    with room_for(evidence, 64 * MIB, CONTEXT_BYTES + _SIZE_BYTES), nvml_probe() as nvml:

        def use_of(pid: int) -> Use:
            return Use(nvml_bytes(pid, nvml.read(PATIENCE_S)), rss_bytes(pid), Memory.read())

        with cuda_process() as cuda:
            before = use_of(cuda.pid)
            cuda.allocate(_SIZE_BYTES)
            after = use_of(cuda.pid)
            yield from judge_allocation(before, after, evidence.is_unified)
            killed_at = time.monotonic()
        if evidence.is_unified:
            yield _time_the_return(after.host, killed_at)


def judge_allocation(before: Use, after: Use, is_unified: bool) -> Iterator[Finding]:
    """Other programs move these figures too, so a change counts if it is nearer to the allocation than to nothing."""
    allocating, half_bytes = f"allocating {format_size(_SIZE_BYTES)}", _SIZE_BYTES // 2
    seen_bytes = None if before.nvml_bytes is None or after.nvml_bytes is None else after.nvml_bytes - before.nvml_bytes
    yield judged(
        seen_bytes is not None and abs(seen_bytes - _SIZE_BYTES) < half_bytes,
        "NVML shows each process's CUDA memory",
        f"{allocating} added {format_size(seen_bytes)} there",
        {"allocated_bytes": _SIZE_BYTES, "nvml_added_bytes": seen_bytes, "context_bytes": before.nvml_bytes},
    )
    resident_bytes = after.rss_bytes - before.rss_bytes
    yield judged(
        resident_bytes < half_bytes,
        "CUDA memory is outside RSS",
        f"{allocating} added {format_size(resident_bytes)} to RSS",
        {"rss_added_bytes": resident_bytes, "context_rss_bytes": before.rss_bytes},
    )
    taken_bytes = after.host.taken_since(before.host)
    yield judged(
        taken_bytes > half_bytes if is_unified else None,
        "CUDA memory comes out of MemAvailable",
        f"{allocating} took {format_size(taken_bytes)} of the host's memory",
        {"host_taken_bytes": taken_bytes},
    )


def _time_the_return(holding: Memory, killed_at: float) -> Finding:
    """hostd assumes nothing here, since it believes the reading and not the exit."""
    while True:
        back_bytes, waited_s = -Memory.read().taken_since(holding), time.monotonic() - killed_at
        if back_bytes > _SIZE_BYTES * 3 // 4 or waited_s > _RETURN_LIMIT_S:
            message = f"{waited_s:.2f} s after the process was killed, {format_size(max(0, back_bytes))} had come back"
            return Finding("info", message, figures={"returned_bytes": back_bytes, "returned_after_s": waited_s})
        time.sleep(_POLL_S)
