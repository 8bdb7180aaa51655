"""How much memory a group of processes uses, erring low: use that is missed merely stays promised."""

import re
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from hostd.core.claims import HOST
from hostd.core.leases import Usage
from hostd.core.units import MIB
from hostd.machine import procfs
from hostd.machine.gpus.protocol import GpuReading

_PSS_REST_RATIO = 100  # PSS costs 10 ms a GiB, so rest this many times as long as it took to read
_GROWING_REST_RATIO = 3
_NOTABLE_GROWTH_BYTES = 128 * MIB
_PSS_KEPT_FAMILIES = 256
_WEIGHTS_FILE = re.compile(rb"\.(safetensors|gguf|bin|pth?|ckpt)$|/blobs/")


@dataclass(frozen=True)
class _Sharing:
    """How far a fork family's summed RSS overstated its memory, when its PSS was last read."""

    rss_bytes: int
    pss_bytes: int
    read_at: float
    cost_s: float

    def is_due(self, rss_bytes: int) -> bool:
        """Workers that grow together hide behind an old reading, and the guard must see them."""
        rest_ratio = _GROWING_REST_RATIO if rss_bytes > self.rss_bytes + _NOTABLE_GROWTH_BYTES else _PSS_REST_RATIO
        return time.monotonic() >= self.read_at + self.cost_s * rest_ratio


class UsageMeter:
    def __init__(self) -> None:
        self._sharing: dict[frozenset[int], _Sharing] = {}

    def measure(self, pids: Collection[int], gpus: GpuReading) -> Usage:
        sizes = {pid: procfs.sizes_in(procfs.read(pid, "status")) for pid in pids}
        anonymous = {pid: size.get("RssAnon", 0) for pid, size in sizes.items()}
        private = Counter({HOST: self._anonymous_bytes(anonymous)})
        for gpu in gpus.gpus or ():
            private[gpu.pool] += sum((gpu.process_bytes or {}).get(pid, 0) for pid in pids)
        shared_bytes = max((size.get("RssShmem", 0) for size in sizes.values()), default=0)
        return Usage(+private, shared_bytes, gpus.is_whole)

    def _anonymous_bytes(self, rss_bytes: dict[int, int]) -> int:
        """Count each page once. Only processes related by a fork without an exec can share one."""
        stats = {pid: stat for pid in rss_bytes if (stat := procfs.stat(pid))}
        families: dict[int, dict[int, int]] = {}
        for pid in stats:
            origin = pid
            while stats[origin].is_forked and stats[origin].parent_pid in stats:
                origin = stats[origin].parent_pid
            families.setdefault(origin, {})[pid] = rss_bytes[pid]
        if any(stats[origin].is_forked for origin in families):
            # Its parent is gone, so it may share pages with any of the others.
            return self._family_bytes(rss_bytes)
        return sum(map(self._family_bytes, families.values()))

    def _family_bytes(self, rss_bytes: dict[int, int]) -> int:
        if len(rss_bytes) == 1:
            return sum(rss_bytes.values())
        members, summed_bytes = frozenset(rss_bytes), sum(rss_bytes.values())
        known = self._sharing.get(members)
        if known is None or known.is_due(summed_bytes):
            if len(self._sharing) > _PSS_KEPT_FAMILIES:
                self._sharing.clear()
            known = self._sharing[members] = _read_sharing(members, summed_bytes)
        freed_since_bytes = max(0, known.rss_bytes - summed_bytes)
        return max(known.pss_bytes - freed_since_bytes, *rss_bytes.values())


def _read_sharing(pids: Collection[int], rss_bytes: int) -> _Sharing:
    """Another user's PSS cannot be read and comes out as zero, which leaves the largest RSS to stand for the family."""
    started = time.monotonic()
    pss_bytes = sum(procfs.sizes_in(procfs.read(pid, "smaps_rollup")).get("Pss_Anon", 0) for pid in pids)
    now = time.monotonic()
    return _Sharing(rss_bytes, pss_bytes, now, now - started)


def mapped_weights_bytes(pids: Collection[int]) -> int:
    """Return the most that one of these processes keeps resident of model files. Workers map the same ones."""
    return max(map(_mapped_weights_bytes, pids), default=0)


def _mapped_weights_bytes(pid: int) -> int:
    sizes = procfs.sizes_in(procfs.read(pid, "status"))
    reclaimable_bytes = max(0, sizes.get("RssFile", 0) - sizes.get("VmLck", 0))  # locked pages are not "available"
    weights_bytes = _weights_address_space_bytes(pid, sizes.get("VmSize", 0))
    return reclaimable_bytes if weights_bytes is None else min(reclaimable_bytes, weights_bytes)


@lru_cache(maxsize=256)
def _weights_address_space_bytes(pid: int, _changes_with_mappings: int) -> int | None:
    """Return None for another user's process, whose mappings are hidden: any of its files may be weights."""
    mappings = procfs.read(pid, "maps").splitlines()
    spans = (line.split()[0].split(b"-") for line in mappings if _WEIGHTS_FILE.search(line))
    return sum(int(end, 16) - int(start, 16) for start, end in spans) if mappings else None
