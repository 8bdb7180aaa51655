"""Pushing the whole status to those who follow it: soon after a change that matters, and otherwise seldom."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hostd.api.listeners import Listener, Listeners, message
from hostd.core.units import MIB
from hostd.replies import Status

_SHORTEST_GAP_S = 0.25  # folds a burst of changes into one status
_REFRESH_S = 30.0
_NOTABLE_BYTES = 64 * MIB
_NOTABLE_SHARE_OF_MEMORY = 1 / 400
# How far each restless reading must move to be news. Any change in another field is news.
_NOTABLE = {"utilization_percent": 10, "temperature_c": 3, "power_w": 10, "pressure_percent": 2, "kv_cache_usage": 0.05}


class StatusFeed:
    def __init__(self, listeners: Listeners, read: Callable[[], Status]) -> None:
        self._listeners = listeners
        self._read = read
        self._followers: set[Listener] = set()
        self._is_followed = asyncio.Event()
        self._sent: Status | None = None
        self._sent_at = 0.0
        self._sent_after_count = 0

    @contextmanager
    def feeding(self, listener: Listener) -> Iterator[None]:
        self._followers.add(listener)
        try:
            self._send(self._read())  # to all, so that news is judged against what every one of them has
            self._is_followed.set()
            yield
        finally:
            self._followers.remove(listener)
            if not self._followers:
                self._is_followed.clear()

    async def run(self) -> None:
        while await self._is_followed.wait():
            await self._listeners.stirred.wait()
            self._listeners.stirred.clear()
            status = self._read()
            has_events = self._listeners.published_count != self._sent_after_count
            is_stale = time.monotonic() - self._sent_at >= _REFRESH_S
            if has_events or is_stale or self._sent is None or is_news(self._sent, status):
                self._send(status)
            await asyncio.sleep(_SHORTEST_GAP_S)

    def _send(self, status: Status) -> None:
        self._sent, self._sent_at, self._sent_after_count = status, time.monotonic(), self._listeners.published_count
        event = message("status", status)
        for listener in self._followers:
            listener.summarise(event)


def is_news(earlier: Status, later: Status) -> bool:
    notable_bytes = max(_NOTABLE_BYTES, later["memory"]["total_bytes"] * _NOTABLE_SHARE_OF_MEMORY)

    def differs(key: str, old: Any, new: Any) -> bool:
        match old, new:
            case dict(), dict():
                return old.keys() != new.keys() or any(differs(name, old[name], new[name]) for name in new)
            case list(), list():
                return len(old) != len(new) or any(differs(key, *pair) for pair in zip(old, new, strict=True))
            case int() | float(), int() | float():
                return bool(abs(new - old) > (notable_bytes if key.endswith("_bytes") else _NOTABLE.get(key, 0)))
        return key != "message" and bool(old != new)  # a warning's words hold restless readings; its code does not

    return differs("", earlier, later)
