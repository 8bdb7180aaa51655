"""Evicting cached model files before GPU work, when the planner says that MemFree is too short for it."""

import asyncio
from collections.abc import Callable, Mapping

from hostd.daemon.jobs.table import JobTable
from hostd.models.readahead.storage import Storage


class Evictions:
    def __init__(self, storage: Storage, jobs: JobTable, tasks: asyncio.TaskGroup, wake: Callable[[], None]) -> None:
        self._storage = storage
        self._jobs = jobs
        self._tasks = tasks
        self._wake = wake
        self._by_waiter: dict[str, asyncio.Task[None]] = {}

    @property
    def is_possible(self) -> bool:
        return self._storage.can_evict

    @property
    def are_over(self) -> dict[str, bool]:
        return {key: eviction.done() for key, eviction in self._by_waiter.items()}

    def carry_out(self, needed_bytes: Mapping[str, int]) -> None:
        self._by_waiter = {
            key: self._by_waiter.get(key) or self._tasks.create_task(self._evict(key, size), name=f"evict for {key}")
            for key, size in needed_bytes.items()
        }

    async def _evict(self, key: str, needed_bytes: int) -> None:
        self._jobs.note_eviction(key, await self._storage.make_free(needed_bytes))
        self._wake()
