"""earlyoom: whether it would kill what hostd has admitted, or act too late to save a GB10."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hostd.core.units import KIB, format_size
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import Finding
from hostd.machine import procfs

_DEFAULT_PERCENT = 10.0
_HOW = "in /etc/default/earlyoom, then run 'sudo systemctl restart earlyoom'"


def earlyoom(evidence: Evidence) -> list[Finding]:
    sizes = procfs.sizes_in(Path("/proc/meminfo").read_bytes())
    running = [pid for pid in procfs.all_pids() if procfs.read(pid, "comm") == b"earlyoom\n"]
    if not running:
        return [Finding("info", "it is not running, so only the kernel stops a runaway that hostd did not start")]
    return list(judge(procfs.command_line(running[0]), sizes, evidence))


def judge(command: Sequence[str], sizes: Mapping[str, int], evidence: Evidence) -> Iterator[Finding]:
    """`sizes` are those of /proc/meminfo."""
    total_bytes, swap_bytes, floor_bytes = sizes["MemTotal"], sizes.get("SwapTotal", 0), evidence.floor_bytes
    limit_bytes = _limit_bytes(command, "-m", total_bytes)
    faults = []
    if "--dryrun" in command:
        faults.append(("it runs with --dryrun, so it kills nothing", f"take that out {_HOW}"))
    if limit_bytes > floor_bytes:
        critical_bytes = min(floor_bytes, evidence.config.memory.critical_bytes(total_bytes))
        message = f"it kills below {format_size(limit_bytes)}, and hostd grants down to {format_size(floor_bytes)}"
        faults.append((message, f"raise memory.floor, or give it '-M {critical_bytes // KIB}' {_HOW}"))
    if evidence.is_unified and _limit_bytes(command, "-s", swap_bytes) < swap_bytes:
        message = "it waits for swap to fill, and GPU memory is never swapped, so the box may freeze first"
        faults.append((message, f"give it '-s 100' {_HOW}"))
    if _matches_hostd(command, "--prefer") and not _matches_hostd(command, "--avoid"):
        faults.append(("its --prefer matches hostd, so it may kill the daemon first", f"narrow that pattern {_HOW}"))
    yield from (Finding("warning", *fault) for fault in faults)
    if not faults:
        yield Finding("ok", f"it kills below {format_size(limit_bytes)}, which is under hostd's floor")


def _limit_bytes(command: Sequence[str], flag: str, total_bytes: int) -> int:
    """A small flag gives a percentage and its capital gives KiB. With both, the lower holds."""
    units = {flag: total_bytes / 100, flag.upper(): KIB}
    limits = [float(value.split(",")[0]) * unit for name, unit in units.items() if (value := _value(command, name))]
    return round(min(limits, default=total_bytes * _DEFAULT_PERCENT / 100))


def _matches_hostd(command: Sequence[str], option: str) -> bool:
    with suppress(re.error):  # POSIX's patterns are not quite Python's
        return bool((pattern := _value(command, option)) and re.search(pattern, "hostd"))
    return False


def _value(command: Sequence[str], option: str) -> str | None:
    """Return an option's last value, written as `-m 5`, `-m5`, `--avoid x` or `--avoid=x`."""
    values = [
        word.removeprefix(option).removeprefix("=") or following
        for word, following in zip(command, [*command[1:], ""], strict=True)
        if word.startswith(option)
    ]
    return values[-1] if values else None
