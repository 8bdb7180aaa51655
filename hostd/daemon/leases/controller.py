"""Leases that callers take for their own work: asking, renewing, and ending with the holder or the ttl."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from hostd.core.claims import HOST, Claim, Grant, Rank
from hostd.core.leases import Container, Lease, ProcessId
from hostd.core.ledger import Ledger
from hostd.core.reasons import Paused, Reason
from hostd.daemon.admission.pause import Pause
from hostd.daemon.admission.refusals import refusal, refuse_the_impossible
from hostd.daemon.jobs.containers import locate
from hostd.daemon.leases.table import LeaseBook, baseline_in, new_lease
from hostd.daemon.monitor.reading import Reading
from hostd.errors import ConflictError, LimitError, NotFoundError
from hostd.machine import docker, pidfd, procfs
from hostd.planner.admit.plan import Decision, Waiter

_DEFAULT_TTL_S = 300.0


@dataclass(frozen=True)
class Application:
    name: str
    claim: Claim
    priority: int
    id: str | None = None  # chosen by a caller who must be able to ask again, or release, without having seen a reply
    wait_s: float = 0
    ttl_s: float | None = None
    process: ProcessId | None = None
    container_name: str | None = None
    parent_id: str | None = None
    is_hold: bool = False  # the owner's own, which a pause does not stop


@dataclass
class _Pending:
    waiter: Waiter
    on_grant: Callable[[Waiter, Grant, Reading], Lease]
    holder: tuple[ProcessId | None, Container | None] = (None, None)
    obeys_pause: bool = False
    answer: asyncio.Future[Lease] = field(default_factory=asyncio.Future)


class LeaseDesk:
    def __init__(
        self,
        book: LeaseBook,
        pause: Pause,
        limit: int,
        tasks: asyncio.TaskGroup,
        ledger: Callable[[], Ledger],
        wake: Callable[[], None],
    ) -> None:
        self._book = book
        self._pause = pause
        self._limit = limit
        self._tasks = tasks
        self._ledger = ledger
        self._wake = wake
        self._pending: dict[str, _Pending] = {}
        self._followers: dict[str, asyncio.Task[None]] = {}

    def recover(self) -> None:
        for lease in [each for each in self._book.leases.values() if each.job_id is None]:
            if lease.boot_id == procfs.boot_id():
                self._follow(lease)
            else:
                self._book.close(lease.id)

    async def acquire(self, application: Application) -> Lease:
        """Return the lease, or raise NotAdmittedError or NeverFitsError with the reason."""
        if len(self._followers) + len(self._pending) >= self._limit:
            raise LimitError(f"{self._limit} leases are open or awaited; release some, or raise limits.leases")
        refuse_the_impossible(application.claim, self._ledger())
        container = await docker.look_up(application.container_name) if application.container_name else None
        if application.id and application.id in self._book.leases:
            return self._own(application.id)

        def open_lease(waiter: Waiter, grant: Grant, reading: Reading) -> Lease:
            lease = new_lease(application.name, waiter, grant)
            lease.id = application.id or lease.id
            lease.process, lease.ttl_s = application.process, application.ttl_s
            lease.container_name, lease.container = application.container_name, container
            lease.baseline = baseline_in(reading, waiter.key)
            return self._restart_ttl(lease)

        rank = Rank(application.priority, time.time())
        waiter = _waiter(application.name, application.claim, rank, application.parent_id)
        obeys_pause = not (application.is_hold or application.parent_id)
        pending = _Pending(waiter, open_lease, (application.process, container), obeys_pause)
        try:
            return await self._ask(pending, application.wait_s)
        except asyncio.CancelledError:
            if pending.answer.done() and not pending.answer.cancelled() and not pending.answer.exception():
                self.release(pending.answer.result().id)  # granted just as the caller hung up
            raise

    async def renew(self, lease_id: str, ttl_s: float | None, memory_bytes: int | None) -> Lease:
        lease = self._own(lease_id)
        if memory_bytes is not None:
            await self._resize(lease, memory_bytes)
        lease.ttl_s = ttl_s or lease.ttl_s
        return self._restart_ttl(self._own(lease_id))

    def release(self, lease_id: str) -> None:
        self._book.close(self._own(lease_id).id)
        self._followers.pop(lease_id).cancel()

    def waiters(self) -> list[Waiter]:
        return [
            replace(each.waiter, parent_id=self._book.if_open(each.waiter.parent_id))
            for each in self._pending.values()
            if not each.answer.done() and not self._is_paused(each)
        ]

    def _is_paused(self, pending: _Pending) -> bool:
        is_paused = pending.obeys_pause and self._pause.is_on
        if is_paused and not pending.waiter.may_wait:
            pending.answer.set_exception(refusal(Paused()))
        return is_paused

    def applicants(self) -> dict[str, tuple[ProcessId | None, Container | None]]:
        """Who to measure, so that a grant comes with its baseline."""
        return {key: pending.holder for key, pending in self._pending.items()}

    def decide(self, waiter: Waiter, decision: Decision, reading: Reading) -> None:
        pending = self._pending[waiter.key]
        if not isinstance(decision, Reason):
            pending.answer.set_result(pending.on_grant(waiter, decision, reading))
        elif decision.is_final or waiter.parent_id or not waiter.may_wait:
            pending.answer.set_exception(refusal(decision))

    async def _ask(self, pending: _Pending, wait_s: float) -> Lease:
        def stop_waiting() -> None:
            pending.waiter = replace(pending.waiter, may_wait=False)
            self._wake()

        self._pending[pending.waiter.key] = pending
        deadline = asyncio.get_running_loop().call_later(wait_s, stop_waiting)
        if not wait_s:
            stop_waiting()
        self._wake()
        try:
            return await pending.answer
        finally:
            deadline.cancel()
            del self._pending[pending.waiter.key]

    async def _resize(self, lease: Lease, memory_bytes: int) -> None:
        def set_memory(drawn_bytes: int) -> Lease:
            amounts = Counter({**lease.grant.amounts, HOST: memory_bytes})
            drawn = (lease.grant.drawn + Counter({HOST: drawn_bytes})) & amounts
            lease.grant = replace(lease.grant, amounts=+amounts, drawn=drawn)
            return lease

        ledger = self._ledger()
        # Memory that the holder already uses is gone from the pool, whether or not it was granted.
        more_bytes = memory_bytes - max(lease.grant.amounts[HOST], ledger.used_by(lease)[HOST])
        if more_bytes <= 0:
            set_memory(0)
            return
        refuse_the_impossible(Claim(memory_bytes), ledger)
        waiter = _waiter(lease.name, Claim(more_bytes), Rank(lease.rank.priority, time.time()), lease.parent_id)
        await self._ask(_Pending(waiter, lambda _waiter, grant, _reading: set_memory(grant.drawn[HOST])), wait_s=0)

    def _own(self, lease_id: str) -> Lease:
        lease = self._book.leases.get(lease_id)
        if lease is None:
            raise NotFoundError(f"there is no lease {lease_id!r}; it has ended, so take a new one")
        if lease.job_id:
            raise ConflictError(f"lease {lease_id} belongs to job {lease.job_id}; cancel the job instead")
        return lease

    def _restart_ttl(self, lease: Lease) -> Lease:
        ttl_s = lease.ttl_s or (None if lease.process or lease.container else _DEFAULT_TTL_S)
        lease.expires_at = None if ttl_s is None else time.time() + ttl_s
        self._book.save(lease)
        self._follow(lease)
        return lease

    def _follow(self, lease: Lease) -> None:
        if earlier := self._followers.get(lease.id):
            earlier.cancel()
        self._followers[lease.id] = self._tasks.create_task(self._end_in_time(lease), name=f"lease {lease.id}")

    async def _end_in_time(self, lease: Lease) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None if lease.expires_at is None else lease.expires_at - time.time()):
                if lease.container_name and lease.container is None and await self._adopt_container(lease):
                    return
                await _holder_exit(lease)
        self.release(lease.id)

    async def _adopt_container(self, lease: Lease) -> bool:
        """Wait for a container that had not started at the grant, for as long as the lease's process lives."""
        lease.container = await locate(lambda: lease.container_name, lambda: _has_exited(lease.process))
        if lease.container:
            self._restart_ttl(lease)
        return lease.container is not None


def _waiter(name: str, claim: Claim, rank: Rank, parent_id: str | None) -> Waiter:
    return Waiter(f"application {secrets.token_hex(6)}", f"the lease {name}", claim, rank, parent_id=parent_id)


def _has_exited(process: ProcessId | None) -> bool:
    return process is not None and not procfs.is_alive(process)


async def _holder_exit(lease: Lease) -> None:
    """Return once the lease's process and container have both exited. With neither, only the ttl ends it."""
    holders = [each for each in (lease.process, lease.container and lease.container.init) if each]
    for holder in holders:
        await pidfd.exited(holder)
    if not holders:
        await asyncio.Future()
