"""Admitting services' starts, wakes and loads: ahead of every job, and one at a time."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from hostd.core.claims import HIGHEST_PRIORITY, Amounts, Claim, Rank
from hostd.core.ledger import Ledger, Pool, total
from hostd.core.reasons import ReadingMissing, Reason, ServiceStarting
from hostd.daemon.monitor.reading import Reading
from hostd.planner.admit.plan import Decision, Waiter
from hostd.servers.server import ServiceError
from hostd.servers.service import Service
from hostd.servers.sizes import claim_bytes


@dataclass
class _Pending:
    service: Service
    size: Callable[[], Amounts]
    rank: Rank
    answer: asyncio.Future[None] = field(default_factory=asyncio.Future)
    decisions: dict[str, Decision] = field(default_factory=dict)  # this round's, by pool


class StartDesk:
    """A server may span cards, as a claim may not. So it waits once in each pool, and needs all in the same round."""

    def __init__(self, services: Mapping[str, Service], ledger: Callable[[], Ledger], wake: Callable[[], None]) -> None:
        self._ledger = ledger
        self._wake = wake
        self._services = services
        self._turns: dict[str, asyncio.Lock] = {}
        self._pending: dict[str, _Pending] = {}

    @asynccontextmanager
    async def admitted(self, service: Service, size: Callable[[], Amounts]) -> AsyncIterator[None]:
        """Wait until there is room for `service` to grow to `size`, and keep that room meanwhile."""
        async with self._turns.setdefault(service.name, asyncio.Lock()):
            pending = self._pending[service.name] = _Pending(service, size, Rank(HIGHEST_PRIORITY, time.time()))
            self._wake()
            try:
                await pending.answer
                yield
            finally:
                del self._pending[service.name]
                service.admitted = service.reason = None
                self._wake()

    def _claims(self, service: Service, size: Amounts, ledger: Ledger) -> dict[str, int]:
        if service.lifecycle.state(time.monotonic()) == "starting":
            return dict.fromkeys(ledger.pools, 0)  # the ledger holds it already
        later, homes = ledger.headroom_later(), service.homes(ledger.pools)
        # What stays cannot borrow, or the lender could never be restored.
        owed = Counter() if service.record.rest else total(each.owed for each in self._services.values())
        claims = {}
        for name, pool in ledger.pools.items():
            peak_bytes = service.start_peak_bytes(pool) if pool in homes else 0
            own_bytes = claim_bytes(size[name], service.held[name], peak_bytes, pool, later.get(name, 0) - owed[name])
            claims[name] = own_bytes and own_bytes + owed[name]
        return claims

    def waiters(self) -> list[Waiter]:
        waiting = [each for each in self._pending.values() if not each.answer.done()]
        ledger = self._ledger() if waiting else None
        waiters = []
        for pending in waiting:
            assert ledger
            pending.decisions = {}
            for pool, size_bytes in self._claims(pending.service, pending.size(), ledger).items():
                claim = _claim_in(ledger.pools[pool], size_bytes)
                name = pending.service.name
                waiters.append(Waiter(f"{pool} {name}", name, claim, pending.rank, restores=name))
        return waiters

    def decide(self, waiter: Waiter, decision: Decision, reading: Reading) -> None:
        pool, _, name = waiter.key.partition(" ")
        pending, ledger = self._pending[name], self._ledger()
        pending.decisions[pool] = decision
        if pending.decisions.keys() < ledger.pools.keys():
            return
        obstacles = (each for each in pending.decisions.values() if isinstance(each, Reason))
        pending.service.reason = reason = _other_start(pending, ledger) or next(obstacles, None)
        if reason is None:
            pending.service.admitted = pending.size()
            pending.answer.set_result(None)
        elif reason.is_final:
            pending.answer.set_exception(ServiceError(f"it {reason}"))


def _claim_in(pool: Pool, size_bytes: int) -> Claim:
    if pool.card is None:
        return Claim(size_bytes, is_lasting=True)
    return Claim(gpu_memory_bytes=size_bytes, cards=(pool.card,), is_lasting=True)


def _other_start(pending: _Pending, ledger: Ledger) -> Reason | None:
    if pending.size().keys() - ledger.pools.keys():
        return ReadingMissing("NVML")
    others = (each for each in ledger.services if each.is_starting and each.name != pending.service.name)
    return next(
        (ServiceStarting(each.name, max(each.promised(with_peak=True).values(), default=0)) for each in others), None
    )
