"""The latest reading of the box, the ledger that it gives, and taking the next."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from hostd.config import Config
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger
from hostd.daemon.leases.table import LeaseTable
from hostd.daemon.monitor.ledger import balance
from hostd.daemon.monitor.reading import Reading, Subjects, Surveyor
from hostd.daemon.services.table import ServiceTable
from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.meminfo import read_meminfo
from hostd.machine.threads import in_daemon_thread
from hostd.servers.watch import ServerWatch

_log = logging.getLogger(__name__)

_TIMEOUT_S = 3.0


@dataclass
class Monitor:
    _config: Config
    _leases: LeaseTable
    _services: ServiceTable
    _watch: ServerWatch
    _subjects: Callable[[], Subjects]
    _readahead_bytes: Callable[[], int]
    _clock: Clock

    def __post_init__(self) -> None:
        self._surveyor = Surveyor(self._config.services)
        self._survey: asyncio.Future[Reading] | None = None
        self.reading = Reading(replace(read_meminfo(), available_bytes=None), GpuReading())

    def close(self) -> None:
        self._surveyor.close()

    def ledger(self) -> Ledger:
        """The latest reading, with the leases and services as they are now."""
        ledger = balance(self._config, self.reading, self._leases.open, self._services.all(), self._clock.monotonic())
        return replace(ledger, readahead_bytes=self._readahead_bytes())

    async def read(self) -> None:
        """While a reading is stuck, as /proc can be behind a dead NAS, memory counts as unknown."""
        if self._survey is None or self._survey.done():
            subjects = self._subjects()
            self._survey = in_daemon_thread(lambda: self._surveyor.read(subjects))
            await asyncio.wait([self._survey], timeout=_TIMEOUT_S)
            if self._survey.done() and isinstance(error := self._survey.exception(), OSError):
                _log.warning("cannot read the box: %s", error)
            elif self._survey.done():
                self.reading = self._survey.result()
                self._leases.set_missing_baselines(self.reading, subjects.leases)
                self._watch.update(self.reading.servers, self.reading.containers)
                return
        self.reading = replace(self.reading, meminfo=replace(self.reading.meminfo, available_bytes=None), usage={})
