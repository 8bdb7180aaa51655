"""How far to read ahead: what the load asks for, what `hostd tune` measured, or what suits the storage."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hostd import replies
from hostd.core.loads import Readahead
from hostd.core.units import GIB, MIB
from hostd.machine.meminfo import read_meminfo
from hostd.machine.mounts import Medium, Mount
from hostd.runner.folder import write_whole

LEAST_WINDOW_BYTES = 16 * MIB

_SHARE_OF_MEMORY = 16
_BY_MEDIUM: dict[Medium, tuple[int, str]] = {
    "solid": (GIB, "the default for a local disk"),
    "spinning": (512 * MIB, "the default for a spinning disk"),
    "network": (512 * MIB, "the default for network storage"),
    "memory": (0, "the files are in memory already"),
}


@dataclass(frozen=True)
class Window:
    size_bytes: int
    basis: str


DIRECT_IO = Window(0, "the loader uses direct I/O")


class Tunings:
    """What `hostd tune` saved, for each mount and format."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._lock = threading.Lock()

    def all(self) -> list[replies.Tuning]:
        with suppress(OSError, ValueError, TypeError, KeyError):
            return [
                replies.Tuning(
                    mount=str(each["mount"]),
                    storage=str(each["storage"]),
                    format=str(each["format"]),
                    window_bytes=int(each["window_bytes"]),
                    tuned_at=float(each["tuned_at"]),
                )
                for each in json.loads(self._store.read_bytes())
            ]
        return []

    def save(self, mount: Mount, model_format: str, window_bytes: int) -> replies.Tuning:
        tuning = replies.Tuning(
            mount=mount.point,
            storage=mount.identity,
            format=model_format,
            window_bytes=window_bytes,
            tuned_at=time.time(),
        )
        with self._lock:
            others = [each for each in self.all() if (each["mount"], each["format"]) != (mount.point, model_format)]
            write_whole(self._store, json.dumps([*others, tuning]), survives_power_cut=True)
        return tuning


def choose_window(readahead: Readahead, mount: Mount, model_format: Callable[[], str], tunings: Tunings) -> Window:
    """`model_format` reads the file, so it is called only if the mount has been tuned."""
    if readahead.pattern == "sparse":
        return Window(0, "the loader reads sparsely")
    if readahead.window_bytes is not None:
        return Window(readahead.window_bytes, "given")
    if readahead.is_direct:
        return DIRECT_IO
    here = [each for each in tunings.all() if each["mount"] == mount.point]
    for tuning in here:
        if (tuning["storage"], tuning["format"]) == (mount.identity, model_format()):
            return Window(tuning["window_bytes"], "measured by 'hostd tune'")
    size_bytes, basis = _BY_MEDIUM[mount.medium]
    stale = "; what 'hostd tune' saved is stale, since the mount or the format has changed" if here else ""
    return Window(min(size_bytes, read_meminfo().total_bytes // _SHARE_OF_MEMORY), basis + stale)
