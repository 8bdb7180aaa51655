"""Dropping the cached pages of known model files, oldest first, until enough memory is free."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hostd.core.units import MIB
from hostd.machine.meminfo import read_meminfo
from hostd.machine.mounts import mount_of
from hostd.machine.threads import start_daemon_thread
from hostd.models import page_cache
from hostd.models.files import WEIGHTS_SUFFIXES

_STEP_BYTES = 128 * MIB
_ANSWER_S = 1.0
_LISTING_S = 3.0

_Result = TypeVar("_Result")


class Evictor:
    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        self._stuck: dict[str, Future[Any]] = {}  # by mount point, a call that has not returned
        self._turn = threading.Lock()

    def evict(self, known: Sequence[str], wanted: Collection[str], free_bytes: int, least_free_bytes: int) -> int:
        """Return the bytes dropped. Each model goes from its end, which is read last.

        The `wanted` files are being loaded, so they go last, and only to reach `least_free_bytes`.
        """
        with self._turn:
            listed = dict.fromkeys(
                file for folder in self._folders for file in self._listed(folder) if file not in known
            )
            evicted_bytes = 0
            for path in sorted([*listed, *known], key=wanted.__contains__):
                goal_bytes = least_free_bytes if path in wanted else free_bytes
                if read_meminfo().free_bytes >= goal_bytes:
                    break
                if (opened := self._within(_ANSWER_S, path, partial(_open, path))) is not None:
                    evicted_bytes += sum(_dropped(*opened, goal_bytes))
                    start_daemon_thread(partial(os.close, opened[0]))
            return evicted_bytes

    def _listed(self, folder: str) -> list[str]:
        return self._within(_LISTING_S, folder, partial(_model_files_in, folder)) or []

    def _within(self, timeout_s: float, path: str, call: Callable[[], _Result]) -> _Result | None:
        """A mount that does not answer is waited for once, and then passed over until it does."""
        point = mount_of(path).point
        if point in self._stuck and not self._stuck[point].done():
            return None
        answer = start_daemon_thread(call)
        self._stuck[point] = answer
        with suppress(OSError):  # which a timeout is
            return answer.result(timeout_s)
        return None


def _open(path: str) -> tuple[int, int]:
    size_bytes = Path(path).stat().st_size
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK), size_bytes


def _dropped(descriptor: int, size_bytes: int, free_bytes: int) -> Iterator[int]:
    """Of another user's file the kernel will not say what is cached, so go by what the whole cache loses."""
    if page_cache.cached_bytes(descriptor, 0, size_bytes) == 0:
        return
    for offset in reversed(range(0, size_bytes, _STEP_BYTES)):
        meminfo, length = read_meminfo(), min(_STEP_BYTES, size_bytes - offset)
        if meminfo.free_bytes >= free_bytes:
            return
        before_bytes = page_cache.cached_bytes(descriptor, offset, length)
        with suppress(OSError):
            page_cache.drop(descriptor, offset, _STEP_BYTES)
        if before_bytes is None:
            yield min(length, max(0, meminfo.cached_bytes - read_meminfo().cached_bytes))
        else:
            yield max(0, before_bytes - (page_cache.cached_bytes(descriptor, offset, length) or 0))


def _model_files_in(folder: str) -> list[str]:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names, reverse=True))
    return [os.path.realpath(file) for file in files if file.suffix in WEIGHTS_SUFFIXES or file.parent.name == "blobs"]
