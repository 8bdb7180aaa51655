"""The way to one piece of storage, which all loads from it share: so many streams, and perhaps a cap."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from hostd.machine.mounts import Medium, Mount, mount_of

STALLED_AFTER_S = 5.0

_STREAMS: dict[Medium, int] = {"solid": 16, "network": 8, "spinning": 2, "memory": 1}
_BURST_S = 0.05  # makes up for late wake-ups, and no more


class Limits(TypedDict):
    streams: int | None
    bandwidth: int | None


class Link:
    def __init__(self, name: str, mount: Mount, limits: Limits | None) -> None:
        self.name = name
        self.mount = mount
        self.stream_count = (limits and limits["streams"]) or _STREAMS[mount.medium]
        self.streams = ThreadPoolExecutor(self.stream_count)  # first come, first served, so loads take turns
        self._bytes_per_s = limits and limits["bandwidth"]
        self.is_slow = bool(self._bytes_per_s) or mount.medium != "solid"
        self._lock = threading.Lock()
        self._free_at = 0.0
        self._waiting_threads: set[int] = set()
        self._answered_at = 0.0

    @property
    def is_stalled(self) -> bool:
        return bool(self._waiting_threads) and time.monotonic() - self._answered_at > STALLED_AFTER_S

    def pace(self, size_bytes: int) -> None:
        """Wait until the cap has room for this much more."""
        if self._bytes_per_s:
            with self._lock:
                turn_at = max(self._free_at, time.monotonic() - _BURST_S)
                self._free_at = turn_at + size_bytes / self._bytes_per_s
            time.sleep(max(0.0, turn_at - time.monotonic()))

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Wrap each call that waits for the storage, so that its silence is noticed."""
        if not self._waiting_threads:
            self._answered_at = time.monotonic()
        self._waiting_threads.add(threading.get_ident())
        try:
            yield
        finally:
            self._answered_at = time.monotonic()
            self._waiting_threads.discard(threading.get_ident())


class Links:
    def __init__(self, limits: Mapping[str, Limits]) -> None:
        self._limits = limits
        self._links: dict[tuple[str, Mount], Link] = {}

    def to(self, real_path: str) -> Link:
        """A mount has one link, unless the config gives limits to a folder within it."""
        mount = mount_of(real_path)
        name = max([mount.point, *filter(Path(real_path).is_relative_to, self._limits)], key=len)
        key = (name, mount)
        return self._links.get(key) or self._links.setdefault(key, Link(name, mount, self._limits.get(name)))
