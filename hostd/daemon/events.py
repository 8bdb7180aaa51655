"""Telling listeners what changed."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hostd.replies import Event

_BACKLOG = 4096


class Events:
    def __init__(self) -> None:
        self._listeners: dict[asyncio.Queue[Event | None], str | None] = {}

    def publish(self, event_type: str, data: Mapping[str, Any]) -> None:
        for queue, job_id in list(self._listeners.items()):
            if job_id and (event_type, data.get("id")) != ("job", job_id):
                continue
            if queue.qsize() < _BACKLOG:
                queue.put_nowait(Event(type=event_type, data=dict(data)))
            else:
                self._drop(queue)  # ending a stalled listener's stream is honest; skipping events is not

    @contextmanager
    def listen(self, job_id: str | None = None) -> Iterator[asyncio.Queue[Event | None]]:
        """Yield a queue of all events, or of one job's. None marks the end."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._listeners[queue] = job_id
        try:
            yield queue
        finally:
            self._listeners.pop(queue, None)

    def _drop(self, queue: asyncio.Queue[Event | None]) -> None:
        del self._listeners[queue]
        queue.put_nowait(None)
