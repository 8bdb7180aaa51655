"""All that the daemon does with model files, whoever the loader is. A dead NAS can hold up none of it for long."""

import asyncio
import logging
import math
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

from pydantic import TypeAdapter

from hostd import replies
from hostd._paths import StateDir
from hostd.config.storage import StorageConfig
from hostd.core.claims import HOST
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.loads import LoadRecord, Readahead
from hostd.errors import HostdError, InvalidRequestError
from hostd.machine.commands import CommandError, output_of
from hostd.machine.meminfo import read_meminfo
from hostd.machine.threads import start_daemon_thread
from hostd.models.model import ModelQuery, Weights
from hostd.models.readahead.budget import room_for_windows
from hostd.models.readahead.connection import Connection
from hostd.models.stores import own_hub_cache

_log = logging.getLogger(__name__)

_LOOK_UP_S = 20.0
_EVICTION_S = 30.0
_EVICTION_GAP_S = 0.5  # while a server starts
_HUB_CACHE_LOOK_GAP_S = 60.0
_LAST_RECORD_S = 1.5
_WEIGHTS = TypeAdapter(Weights)


class Prefetching:
    """One load that is being followed. `record` is always the latest."""

    def __init__(
        self,
        connection: Connection,
        given: dict[str, Any],
        loader: Callable[[], Collection[int]],
        on_change: Callable[[LoadRecord], None],
    ) -> None:
        self.record = LoadRecord()
        self.only_warms: bool = given["readahead"].only_warms
        self._connection, self._loader, self._on_change = connection, loader, on_change
        self._steering = {"roots": list(loader()), "room_bytes": given["room_bytes"], "stop": False}
        self._number, self._answer = connection.call("load", given | self._steering, self._take)
        self._answer.add_done_callback(self._end)

    async def stop(self) -> LoadRecord:
        """Stop reading ahead, and return the final record. A load also stops by itself once its loader is through."""
        self.steer(stop=True)
        await asyncio.wait([self._answer], timeout=0 if self.record.state == "stalled" else _LAST_RECORD_S)
        self._answer.cancel()
        self._end(self._answer)
        return self.record

    def steer(self, **changes: object) -> None:
        steering = self._steering | changes | {"roots": list(self._loader())}
        if steering != self._steering and not self._answer.done():
            self._steering = steering
            self._connection.tell(self._number, "steer", steering)

    def _take(self, fields: dict[str, Any]) -> None:
        record = LoadRecord(**fields)
        if self.record.state != "done" and record != self.record:
            self.record = record
            self._on_change(record)

    def _end(self, answer: asyncio.Future[Any]) -> None:
        if answer.cancelled():
            self._take(vars(replace(self.record, state="done")))
        elif error := answer.exception():
            self._take(vars(replace(self.record, state="done", problem=str(error))))
        else:
            self._take(answer.result())


class Storage:
    def __init__(
        self, config: StorageConfig, state: StateDir, tasks: asyncio.TaskGroup, ledger: Callable[[], Ledger]
    ) -> None:
        self._config = config
        self._state = state
        self._ledger = ledger
        self._connection = Connection(state, config, tasks)
        self._loads: list[Prefetching] = []
        self._look_ups: dict[str, asyncio.Future[Any]] = {}
        self._tasks = tasks
        self._keeping_free: asyncio.Task[None] | None = None
        self._has_hub_cache, self._look_again_at = False, 0.0
        self._look_for_hub_cache()

    @property
    def readahead_bytes(self) -> int:
        """What the windows take now. A load that only warms has claimed its bytes already."""
        records = (load.record for load in self._loads if load.record.state != "done" and not load.only_warms)
        return sum(min(each.window_bytes, each.size_bytes - each.loaded_bytes) for each in records)

    @property
    def can_evict(self) -> bool:
        is_configured = bool(self._config.model_folders or self._config.drop_caches)
        return is_configured or self._has_hub_cache or self._state.known_models.exists()

    async def find(self, query: ModelQuery) -> Weights:
        """Find and check a model. Raises InvalidRequestError, naming the file, if it is missing or damaged."""
        return _WEIGHTS.validate_python(await self._look_up(query, "find", vars(query)))

    async def save_tuning(self, query: ModelQuery, window_bytes: int) -> replies.Tuning:
        return cast(replies.Tuning, await self._look_up(query, "tune", {"query": query, "window_bytes": window_bytes}))

    def read_ahead(
        self,
        files: Sequence[str],
        readahead: Readahead,
        loader: Callable[[], Collection[int]],
        on_change: Callable[[LoadRecord], None] = lambda _: None,
    ) -> Prefetching:
        """Follow a load. `loader` gives the PIDs at the top of its process trees, as far as they are known yet."""
        ledger = self._ledger()
        given = {
            "files": list(files),
            "readahead": readahead,
            "drops_behind": ledger.kind is BoxKind.UNIFIED,
            "room_bytes": room_for_windows(ledger) // (len(self._loads) + 1),
        }
        self._loads.append(Prefetching(self._connection, given, loader, on_change))
        return self._loads[-1]

    def steer(self) -> None:
        """Share out the memory that is left among the windows, and keep MemFree up. Call it after each reading."""
        if self._is_start_under_way and (self._keeping_free is None or self._keeping_free.done()):
            self._keeping_free = self._tasks.create_task(self._keep_free(), name="keep MemFree up")
        self._look_for_hub_cache()
        self._loads = [load for load in self._loads if load.record.state != "done"]
        if self._loads:
            room_bytes = room_for_windows(self._ledger()) // len(self._loads)
            for load in self._loads:
                load.steer(room_bytes=room_bytes)

    async def make_free(self, claim_bytes: int) -> int:
        """Before GPU work starts on unified memory, evict known model files until MemFree covers its claim.

        Returns the bytes evicted. On other boxes it does nothing.
        """
        ledger = self._ledger()
        if ledger.kind is not BoxKind.UNIFIED:
            return 0
        free_bytes = claim_bytes + ledger.promised_to_gpu_work()
        evicted_bytes = await self._evict(free_bytes)
        if self._config.drop_caches and (before := read_meminfo()).free_bytes < free_bytes:
            try:
                await output_of(self._config.drop_caches, _EVICTION_S)
            except CommandError as error:
                _log.warning("storage.drop_caches failed: %s", error)
            evicted_bytes += max(0, before.cached_bytes - read_meminfo().cached_bytes)
        return evicted_bytes

    async def relieve(self) -> int:
        """Stop all prefetching, evict every known model file, and return the bytes evicted. Loaders carry on."""
        await asyncio.gather(*(load.stop() for load in self._loads))
        return await self._evict(sys.maxsize)

    @property
    def _is_start_under_way(self) -> bool:
        ledger = self._ledger()
        return ledger.kind is BoxKind.UNIFIED and any(each.is_starting for each in ledger.services)

    async def _keep_free(self) -> None:
        """A starting server fills the page cache with its own reads, and CUDA then finds too little free."""
        while self._is_start_under_way:
            floor_bytes = (ledger := self._ledger()).pools[HOST].floor_bytes
            await self._evict(ledger.promised_to_gpu_work() + floor_bytes, least_free_bytes=floor_bytes)
            await asyncio.sleep(_EVICTION_GAP_S)

    def _look_for_hub_cache(self) -> None:
        """In a thread, since it may be on a NAS that does not answer."""

        def look() -> None:
            self._has_hub_cache = own_hub_cache().is_dir()
            self._look_again_at = time.monotonic() + _HUB_CACHE_LOOK_GAP_S

        if not self._has_hub_cache and time.monotonic() >= self._look_again_at:
            self._look_again_at = math.inf
            start_daemon_thread(look)

    async def _evict(self, free_bytes: int, least_free_bytes: int | None = None) -> int:
        if self.can_evict and read_meminfo().free_bytes < free_bytes:
            with suppress(TimeoutError, HostdError):  # as far as they reach
                _, answer = self._connection.call(
                    "evict", {"free_bytes": free_bytes, "least_free_bytes": least_free_bytes}
                )
                return int(await asyncio.wait_for(answer, _EVICTION_S))
        return 0

    async def _look_up(self, query: ModelQuery, verb: str, given: dict[str, Any]) -> Any:
        """The same question joins the one that is open, so retries on a dead mount leave one stuck thread."""
        question = repr((verb, given))
        if question not in self._look_ups:
            self._look_ups[question] = self._connection.call(verb, given)[1]
            self._look_ups[question].add_done_callback(partial(self._forget, question))
        try:
            return await asyncio.wait_for(asyncio.shield(self._look_ups[question]), _LOOK_UP_S)
        except TimeoutError:
            raise InvalidRequestError(f"{query.model} does not answer; check the mount that it is on") from None

    def _forget(self, question: str, answer: asyncio.Future[Any]) -> None:
        del self._look_ups[question]
        answer.exception()  # all who asked may have given up
