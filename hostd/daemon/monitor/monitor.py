"""The latest reading of the box, the ledger that it gives, and taking the next."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from hostd.config import Config
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger, Pool, ServiceHolding, total
from hostd.daemon.faults import Faults
from hostd.daemon.leases.table import LeaseTable
from hostd.daemon.monitor.glance import Glance, Sight
from hostd.daemon.monitor.late_gpus import LateGpus, Survey
from hostd.daemon.monitor.late_memory import LateMemory
from hostd.daemon.monitor.ledger import balance
from hostd.daemon.monitor.reading import Reading, Subjects, Surveyor
from hostd.daemon.services.table import ServiceTable
from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.meminfo import read_meminfo
from hostd.machine.threads import in_daemon_thread
from hostd.servers.service import Service
from hostd.servers.watch import ServerWatch

_TIMEOUT_S = 3.0


async def read_past_growth(read: Callable[[], Awaitable[None]], services: ServiceTable) -> None:
    """Read the box, and again if a start, wake or load ended meanwhile.

    Its room is then no longer kept, and yet the reading may show the memory that it took as available.
    """
    while True:
        growing = services.growing()
        await read()
        if not growing or growing <= services.growing():
            return


@dataclass
class Monitor:
    _config: Config
    _leases: LeaseTable
    _services: ServiceTable
    _watch: ServerWatch
    _subjects: Callable[[], Subjects]
    _readahead_bytes: Callable[[], int]
    _is_urgent: Callable[[], bool]  # whether a round must not wait for a late driver
    _faults: Faults
    _clock: Clock

    def __post_init__(self) -> None:
        self._surveyor = Surveyor(self._config.services, self._faults)
        self._surveying: asyncio.Future[Reading] | None = None
        self._holdings: dict[str, ServiceHolding | None] = {}
        self._late_gpus = LateGpus(self._is_urgent, self._clock)
        self.late_memory = LateMemory(self._clock)
        self.reading = Reading(replace(read_meminfo(), available_bytes=None), GpuReading())

    def close(self) -> None:
        self._surveyor.close()

    def ledger(self) -> Ledger:
        """The latest reading, with the leases and services as they are now."""
        services, now = self._services.all(), self._clock.monotonic()
        ledger = balance(self._config, self.reading, self._leases.open, services, now, self._holding_of)
        # Until a release is over, the planner counts on its memory as the service's.
        late = self.late_memory.missing_from(ledger) - total(each.freed_so_far for each in services)
        return replace(ledger, readahead_bytes=self._readahead_bytes(), late=late)

    def glance_at(self, ledger: Ledger, guarded: Collection[str]) -> Glance:
        """Return a way to measure the ledger's leases, its starts and the `guarded` services again, from any loop."""
        starting = (each.name for each in ledger.services if each.is_starting)
        names = {*guarded, *starting, *(lease.service for lease in ledger.leases.values() if lease.service)}
        servers = ((name, each.measured) for name, each in self._watch.servers.items() if name in names)
        of_services = {name: frozenset(measured.sighting.pids) for name, measured in servers if measured}
        measure = partial(self._surveyor.glancer.glance, ledger, self.reading.members, of_services)

        async def glance() -> Sight:
            return await in_daemon_thread(measure) if names or ledger.leases else Sight(ledger)

        return glance

    async def read(self) -> None:
        await read_past_growth(self._read_once, self._services)

    async def _read_once(self) -> None:
        """While readings fail or are stuck, as /proc can be behind a dead NAS, memory counts as unknown."""
        if self._surveying is None or self._surveying.done():
            with self._faults.contain("reading the box"):
                if found := await self._late_gpus.wait_out(self._survey):
                    self._take_in(found.reading, found.subjects)
                    return
        self.reading = self.reading.outdated()

    async def _survey(self) -> Survey | None:
        subjects = self._subjects()
        self._surveying = in_daemon_thread(lambda: self._surveyor.read(subjects))
        await asyncio.wait([self._surveying], timeout=_TIMEOUT_S)
        return Survey(subjects, self._surveying.result()) if self._surveying.done() else None

    def _holding_of(self, service: Service, pools: Mapping[str, Pool], now: float) -> ServiceHolding | None:
        """A service whose figures cannot be worked out keeps its last ones."""
        with self._faults.contain(f"working out what {service.name} holds"):
            self._holdings[service.name] = service.holding(pools, now)
        return self._holdings.get(service.name)

    def _take_in(self, reading: Reading, subjects: Subjects) -> None:
        self.reading = reading
        with self._faults.contain("setting the leases' baselines"):
            self._leases.set_missing_baselines(reading, subjects.leases)
        with self._faults.contain("updating the list of servers"):
            self._watch.update(reading.servers, reading.containers)
