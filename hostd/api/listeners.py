"""Telling listeners what changed. Publishing never waits, so a stalled listener slows nobody."""

import asyncio
import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hostd.errors import LimitError

_BACKLOG = 4096
_MESSAGES_PER_WRITE = 64


def message(event_type: str, data: Mapping[str, Any]) -> bytes:
    """Encode an event as it is sent. That is done once, however many listen."""
    return f"event: {event_type}\ndata: {json.dumps(data)}\n\n".encode()


class Listener:
    def __init__(self, job_id: str | None = None) -> None:
        self._job_id = job_id
        self._backlog: deque[bytes] = deque()
        self._summary: bytes | None = None
        self._has_news = asyncio.Event()
        self._is_dropped = False

    def tell(self, event: bytes, job_id: str | None) -> None:
        if self._is_dropped or self._job_id not in (None, job_id):
            return
        self._backlog.append(event)
        if len(self._backlog) > _BACKLOG:  # ending a stalled listener's stream is honest; skipping events is not
            self._is_dropped = True
            self._backlog.clear()
        self._has_news.set()

    def summarise(self, event: bytes) -> None:
        """Pass on an event that makes the last of its kind worthless, and so takes its place."""
        self._summary = event
        self._has_news.set()

    async def next(self) -> bytes | None:
        """Return the next events, or None once the listener has fallen too far behind."""
        while not self._is_dropped:
            if self._backlog:
                return b"".join(self._backlog.popleft() for _ in range(min(len(self._backlog), _MESSAGES_PER_WRITE)))
            if self._summary:
                summary, self._summary = self._summary, None
                return summary
            self._has_news.clear()
            await self._has_news.wait()
        return None


class Listeners:
    def __init__(self, most_listeners: int) -> None:
        self._most_listeners = most_listeners
        self._listener_count = 0
        self.published_count = 0
        self.stirred = asyncio.Event()  # set by each event and each new reading, and cleared by the status feed
        self._listeners: set[Listener] = set()

    def are_there(self) -> bool:
        return self._listener_count > 0

    def publish(self, event_type: str, data: Mapping[str, Any]) -> None:
        self.published_count += 1
        self.stirred.set()
        event, job_id = message(event_type, data), data["id"] if event_type == "job" else None
        for listener in self._listeners:
            listener.tell(event, job_id)

    @contextmanager
    def listen(self, job_id: str | None = None) -> Iterator[Listener]:
        """Yield a listener to all events, or to one job's."""
        listener = Listener(job_id)
        with self.counted():
            self._listeners.add(listener)
            try:
                yield listener
            finally:
                self._listeners.remove(listener)

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Cover a reply that stays open."""
        if self._listener_count >= self._most_listeners:
            raise LimitError(
                f"{self._most_listeners} callers follow events or logs; end some, or raise limits.listeners"
            )
        self._listener_count += 1
        try:
            yield
        finally:
            self._listener_count -= 1
