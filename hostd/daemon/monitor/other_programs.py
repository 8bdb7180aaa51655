"""The largest programs that belong to no service or lease."""

import time
from collections import Counter
from collections.abc import Collection, Iterable

from hostd.core.claims import HOST
from hostd.core.units import MIB
from hostd.daemon.monitor.gpu_holders import GpuHolder, name_of
from hostd.machine import procfs
from hostd.machine.meminfo import Meminfo
from hostd.machine.processes import ProcessTable

_KEPT = 8
_LEAST_BYTES = 8 * MIB
_STALE_AFTER_S = 30.0
_REST_RATIO = 20  # a grant may wait for a reading, so each scan is followed by a rest this many times as long


def notable_bytes(total_bytes: int) -> int:
    """A smaller change of available memory is noise."""
    return max(32 * MIB, total_bytes // 500)


class OtherPrograms:
    """Every process is measured only when available memory has moved, so an idle box costs next to nothing."""

    def __init__(self) -> None:
        self._anonymous_bytes: dict[int, int] = {}
        self._available_bytes = 0
        self._stale_at = self._rested_at = 0.0

    def largest(
        self, table: ProcessTable, known_pids: Collection[int], on_gpus: Iterable[GpuHolder], meminfo: Meminfo
    ) -> dict[str, int]:
        """Processes of one name are summed, since fifty compilers fill a box as well as one model does."""
        now, available_bytes = time.monotonic(), meminfo.available_bytes or 0
        has_moved = abs(available_bytes - self._available_bytes) >= notable_bytes(meminfo.total_bytes)
        if now >= (self._rested_at if has_moved else self._stale_at):
            pids = (each.pid for each in table if each.command and each.pid not in known_pids)
            sizes = ((pid, procfs.sizes_in(procfs.read(pid, "status")).get("RssAnon", 0)) for pid in pids)
            self._anonymous_bytes = {pid: size for pid, size in sizes if size >= _LEAST_BYTES}
            self._available_bytes, self._stale_at = available_bytes, now + _STALE_AFTER_S
            self._rested_at = now + (time.monotonic() - now) * _REST_RATIO
        by_name: Counter[str] = Counter()
        for pid, size in self._anonymous_bytes.items():
            if pid not in known_pids and (process := table.get(pid)):
                by_name[name_of(process, table)] += size
        for holder in on_gpus:
            by_name[holder.name] += holder.used_bytes if holder.pool == HOST else 0
        return dict((+by_name).most_common(_KEPT))
