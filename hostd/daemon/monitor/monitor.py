"""The latest reading of the box, and taking the next."""

import asyncio
import copy
import logging
from collections.abc import Mapping
from dataclasses import replace

from hostd.config import Config
from hostd.core.leases import Container, ProcessId
from hostd.daemon.leases.table import LeaseBook
from hostd.daemon.monitor.reading import Reading, Subjects, Surveyor
from hostd.machine.gpus import GpuReading
from hostd.machine.meminfo import read_meminfo
from hostd.machine.threads import in_daemon_thread
from hostd.servers.watch import ServiceWatch

_log = logging.getLogger(__name__)

_TIMEOUT_S = 3.0


class Readings:
    def __init__(self, config: Config, leases: LeaseBook, watch: ServiceWatch) -> None:
        self._leases = leases
        self._watch = watch
        self._surveyor = Surveyor(config.services)
        self._survey: asyncio.Future[Reading] | None = None
        self.latest = Reading(replace(read_meminfo(), available_bytes=None), GpuReading())

    def close(self) -> None:
        self._surveyor.close()

    async def take(self, applicants: Mapping[str, tuple[ProcessId | None, Container | None]]) -> None:
        """While a reading is stuck, as /proc can be behind a dead NAS, memory counts as unknown."""
        if self._survey is None or self._survey.done():
            leases = {lease_id: copy.copy(lease) for lease_id, lease in self._leases.leases.items()}
            subjects = Subjects(leases, applicants, dict(self._watch.containers))
            self._survey = in_daemon_thread(lambda: self._surveyor.read(subjects))
            await asyncio.wait([self._survey], timeout=_TIMEOUT_S)
            if self._survey.done() and isinstance(error := self._survey.exception(), OSError):
                _log.warning("cannot read the box: %s", error)
            elif self._survey.done():
                self.latest = self._survey.result()
                self._leases.set_missing_baselines(self.latest, leases)
                self._watch.update(self.latest.servers)
                return
        self.latest = replace(self.latest, meminfo=replace(self.latest.meminfo, available_bytes=None), usage={})
