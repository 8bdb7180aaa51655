"""Leases that callers take for their own work: asking, renewing, and ending with the holder or the ttl."""

import asyncio
import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

from hostd.core.claims import HOST, Claim, Grant, Rank
from hostd.core.clock import Clock
from hostd.core.leases import Container, Lease, ProcessId
from hostd.daemon.admission.queue import Queue
from hostd.daemon.admission.refusals import refuse_the_impossible
from hostd.daemon.faults import Faults
from hostd.daemon.leases.table import LeaseTable
from hostd.daemon.monitor.monitor import Monitor
from hostd.daemon.monitor.reading import Holder
from hostd.errors import ConflictError, LimitError, NotFoundError
from hostd.machine import pidfd, procfs
from hostd.machine.containers import engine
from hostd.planner.waiter import Waiter

_DEFAULT_TTL_S = 300.0
_FIRST_LOOK_GAP_S, _LONGEST_LOOK_GAP_S = 0.1, 2.0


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
class LeaseController:
    _leases: LeaseTable
    _queue: Queue
    _monitor: Monitor
    _limit: int
    _tasks: asyncio.TaskGroup
    _faults: Faults
    _clock: Clock
    applicants: dict[str, Holder] = field(default_factory=dict)  # they are measured, so that a grant has its baseline
    applications: dict[str, Application] = field(default_factory=dict)  # those that wait, by their key in the queue
    _followers: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    def recover(self) -> None:
        for lease in [each for each in self._leases.open.values() if each.job_id is None]:
            if lease.boot_id == procfs.boot_id():
                self._follow(lease.id)
            else:
                self._leases.close(lease.id)

    async def acquire(self, application: Application) -> Lease:
        """Return the lease, or raise NotAdmittedError or NeverFitsError with the reason."""
        if len(self._followers) + len(self.applicants) >= self._limit:
            raise LimitError(f"{self._limit} leases are open or awaited; release some, or raise limits.leases")
        container = await engine.look_up(application.container_name) if application.container_name else None
        if application.id and application.id in self._leases.open:
            return self._own(application.id)
        waiter = self._waiter(application.name, application.claim, application.priority, application.parent_id)
        granted: list[Lease] = []

        def open_lease(grant: Grant) -> None:
            lease = self._leases.draft(application.name, waiter, grant)
            lease = replace(
                lease,
                id=application.id or lease.id,
                process=application.process,
                container_name=application.container_name,
                container=container,
                baseline=self._monitor.reading.baseline_of(waiter.key),
                unified_gpu_bytes=application.claim.gpu_memory_bytes if grant.card is None else 0,
                ttl_s=application.ttl_s,
            )
            granted.append(replace(lease, expires_at=self._expiry(lease)))
            self._leases.add(granted[0])
            self._follow(lease.id)
            del self.applicants[waiter.key]

        self.applicants[waiter.key] = Holder(application.process, container)
        self.applications[waiter.key] = application
        try:
            await self._queue.turn(replace(waiter, obeys_pause=not application.is_hold), open_lease, application.wait_s)
        except asyncio.CancelledError:
            self._end(*(lease.id for lease in granted))  # granted just as the caller hung up
            raise
        finally:
            self.applicants.pop(waiter.key, None)
            del self.applications[waiter.key]
        return granted[0]

    async def renew(self, lease_id: str, ttl_s: float | None, memory_bytes: int | None) -> Lease:
        if memory_bytes is not None:
            await self._resize(self._own(lease_id), memory_bytes)
        lease = self._own(lease_id)
        self._restart_ttl(replace(lease, ttl_s=ttl_s or lease.ttl_s))
        return self._own(lease_id)

    def release(self, lease_id: str) -> None:
        self._end(self._own(lease_id).id)

    async def _resize(self, lease: Lease, memory_bytes: int) -> None:
        host_bytes = memory_bytes + lease.unified_gpu_bytes

        def set_memory(more: Grant) -> None:
            if present := self._leases.open.get(lease.id):
                amounts = +Counter({**present.grant.amounts, HOST: host_bytes})
                drawn = (present.grant.drawn + more.drawn) & amounts
                self._leases.change(lease.id, grant=replace(present.grant, amounts=amounts, drawn=drawn))
                self._queue.wake()

        ledger = self._monitor.ledger()
        # Memory that the holder already uses is gone from the pool, whether or not it was granted.
        more_bytes = host_bytes - max(lease.grant.amounts[HOST], ledger.used_by(lease)[HOST])
        if more_bytes <= 0:
            set_memory(Grant(Counter()))
            return
        refuse_the_impossible(Claim(host_bytes), ledger)
        waiter = self._waiter(lease.name, Claim(more_bytes), lease.rank.priority, lease.parent_id)
        await self._queue.turn(replace(waiter, obeys_pause=False), set_memory, wait_s=0)

    def _waiter(self, name: str, claim: Claim, priority: int, parent_id: str | None) -> Waiter:
        key, rank = f"application {secrets.token_hex(6)}", Rank(priority, self._clock.time())
        return Waiter(key, f"the lease {name}", claim, rank, parent_id=parent_id)

    def _own(self, lease_id: str) -> Lease:
        lease = self._leases.open.get(lease_id)
        if lease is None:
            raise NotFoundError(f"there is no lease {lease_id!r}; it has ended, so take a new one")
        if lease.job_id:
            raise ConflictError(f"lease {lease_id} belongs to job {lease.job_id}; cancel the job instead")
        return lease

    def _expiry(self, lease: Lease) -> float | None:
        ttl_s = lease.ttl_s or (None if lease.process or lease.container else _DEFAULT_TTL_S)
        return None if ttl_s is None else self._clock.time() + ttl_s

    def _restart_ttl(self, lease: Lease) -> None:
        self._leases.change(lease.id, container=lease.container, ttl_s=lease.ttl_s, expires_at=self._expiry(lease))
        self._follow(lease.id)

    def _end(self, *lease_ids: str) -> None:
        self._leases.close(*lease_ids)
        for follower in filter(None, [self._followers.pop(lease_id, None) for lease_id in lease_ids]):
            follower.cancel()

    def _follow(self, lease_id: str) -> None:
        if earlier := self._followers.get(lease_id):
            earlier.cancel()
        following = self._faults.keep_trying(f"following lease {lease_id}", lambda: self._end_in_time(lease_id))
        self._followers[lease_id] = self._tasks.create_task(following, name=f"lease {lease_id}")

    async def _end_in_time(self, lease_id: str) -> None:
        lease = self._leases.open.get(lease_id)
        if lease is None or (lease.expires_at is not None and lease.expires_at <= self._clock.time()):
            self._end(lease_id)  # first, so that an error below cannot keep it past its ttl
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(None if lease.expires_at is None else lease.expires_at - self._clock.time()):
                # A container that had not started at the grant is waited for as long as the lease's process lives.
                if lease.container is None and (container := await _awaited_container(lease)):
                    self._restart_ttl(replace(lease, container=container))
                    return
                await _holder_exit(lease)
            own = (self._leases.open[each] for each in self._followers)
            self._end(*(each.id for each in own if _holder_of(each) == _holder_of(lease)))  # in one write, however many
            return
        self._end(lease.id)


def _holder_of(lease: Lease) -> object:
    return lease.process, lease.container_name, lease.container


async def _awaited_container(lease: Lease) -> Container | None:
    """The engine is asked ever less often, and once more after the lease's process has exited."""
    gap_s = _FIRST_LOOK_GAP_S
    while lease.container_name:
        is_last_look = lease.process is not None and not procfs.is_alive(lease.process)
        if (container := await engine.find_running(lease.container_name)) or is_last_look:
            return container
        await pidfd.any_exited(filter(None, [lease.process]), gap_s)
        gap_s = min(2 * gap_s, _LONGEST_LOOK_GAP_S)
    return None


async def _holder_exit(lease: Lease) -> None:
    """Return once the lease's process and container have both exited. With neither, only the ttl ends it."""
    holders = [each for each in (lease.process, lease.container and lease.container.init) if each]
    for holder in holders:
        await pidfd.exited(holder)
    if not holders:
        await asyncio.Future()
