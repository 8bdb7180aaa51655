"""The loads of jobs: reading ahead for each, keeping its record, and evicting before GPU work on unified memory."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from hostd.core.claims import HOST
from hostd.core.jobs import Job, State
from hostd.core.leases import Lease
from hostd.core.loads import Evicting, LoadRecord
from hostd.core.reasons import Reason
from hostd.daemon.jobs.table import JobBook
from hostd.machine import pidfd
from hostd.models.readahead.budget import short_of_free_bytes
from hostd.models.readahead.storage import Prefetching, Storage
from hostd.planner.admit.plan import Decision, Snapshot
from hostd.runner.folder import Result
from hostd.runner.signals import CANCEL
from hostd.servers.service import Service


class LoadDesk:
    def __init__(
        self,
        storage: Storage,
        jobs: JobBook,
        services: Callable[[], Mapping[str, Service]],
        tasks: asyncio.TaskGroup,
        wake: Callable[[], None],
    ) -> None:
        self._storage = storage
        self._jobs = jobs
        self._services = services
        self._tasks = tasks
        self._wake = wake
        self._loads: dict[str, Prefetching] = {}  # by job id
        self._evictions: dict[str, asyncio.Task[None]] = {}  # by waiter's key

    def gate(self, decided: Mapping[str, Decision], snapshot: Snapshot) -> dict[str, Decision]:
        """Return the decisions to act on. GPU work that MemFree does not cover is granted only after an eviction."""
        ledger, waiters = snapshot.ledger, {waiter.key: waiter for waiter in snapshot.waiters}
        decisions, evictions, needed_bytes = dict(decided), {}, 0
        for key, grant in decided.items():
            if isinstance(grant, Reason) or not waiters[key].claim.uses_gpu:
                continue
            needed_bytes += (grant.amounts - grant.drawn)[HOST]
            short_bytes, eviction = short_of_free_bytes(ledger, needed_bytes), self._evictions.get(key)
            if eviction is None and short_bytes and self._storage.can_evict:
                eviction = self._tasks.create_task(self._evict(key, needed_bytes), name=f"evict for {key}")
            if eviction and not eviction.done():
                evictions[key], decisions[key] = eviction, Evicting(short_bytes)
                if waiters[key].parent_id or not waiters[key].may_wait:
                    del decisions[key]  # to these, any reason is a refusal
        self._evictions = evictions
        return decisions

    def begin(self, job: Job, lease: Lease) -> None:
        if job.work.model_files:
            job.load = LoadRecord()
            self._loads[job.id] = self._storage.read_ahead(
                job.work.model_files, job.work.readahead, partial(self._loader, job, lease), partial(self._note, job)
            )

    def resume(self, job: Job, lease: Lease) -> None:
        """After a restart of the daemon. A load that was under way starts a new record."""
        if job.load and job.load.state == "done":
            self._end_if_warmed(job, job.load)
        else:
            self.begin(job, lease)

    async def conclude(self, job: Job) -> None:
        if load := self._loads.pop(job.id, None):
            job.load = await load.stop()

    async def _evict(self, key: str, needed_bytes: int) -> None:
        evicted_bytes = await self._storage.make_free(needed_bytes)
        if job := self._jobs.unfinished.get(key):
            job.evicted_bytes += evicted_bytes
        self._wake()

    def _loader(self, job: Job, lease: Lease) -> list[int]:
        if job.work.hosted:
            service = self._services().get(job.work.hosted.service)
            return [service.measured.sighting.top.pid] if service and service.measured else []
        return [each.pid for each in (lease.process, lease.container and lease.container.init) if each]

    def _note(self, job: Job, record: LoadRecord) -> None:
        if job.state is State.RUNNING:
            self._jobs.note_load(job, record)
            if record.state == "done" and job.id in self._loads:
                self._end_if_warmed(job, record)

    def _end_if_warmed(self, job: Job, record: LoadRecord) -> None:
        """The daemon does a `load` job's work, so it writes the result that a wrapper otherwise would."""
        if job.work.readahead.only_warms and job.wrapper and not job.is_cancelling:
            is_short = record.loaded_bytes < record.size_bytes or not record.size_bytes
            problem = record.problem or ("it was stopped before all was read" if is_short else None)
            with suppress(OSError):
                self._jobs.folder(job).write_result(job.wrapper, Result(1 if problem else 0, error=problem))
            pidfd.send(job.wrapper, CANCEL)
