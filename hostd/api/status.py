"""The whole picture, with what the owner should know about it."""

import socket
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from hostd import __version__, replies
from hostd.api import views
from hostd.core.claims import HOST
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.units import GIB, format_size
from hostd.daemon.admission.pause import Pause
from hostd.daemon.black_box.freezes import warning_about
from hostd.daemon.black_box.recorder import Recorder
from hostd.daemon.faults import Faults
from hostd.daemon.guard.guard import Guard
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.monitor.monitor import Monitor
from hostd.daemon.monitor.reading import Reading
from hostd.daemon.reloading import Reloader
from hostd.daemon.services.table import ServiceTable
from hostd.daemon.state_keeper import StateKeeper
from hostd.machine.meminfo import read_pressure_percent
from hostd.planner.clock import DAY_S
from hostd.servers.advice import advice_for
from hostd.servers.service import Service
from hostd.store.database import Store

_NOTABLE_UNEXPLAINED_BYTES = 8 * GIB
_NOTABLE_GPU_SILENCE_S = 2.0
_GUARD_SHOWN_S = 3600.0
_SWAPS_SHOWN = 20
_FAULTS_SHOWN = 10


@dataclass
class StatusReport:
    _monitor: Monitor
    _services: ServiceTable
    _jobs: JobTable
    _pause: Pause
    _guard: Guard
    _reloader: Reloader
    _store: Store
    _faults: Faults
    _keeper: StateKeeper
    _recorder: Recorder
    listen: str | None = None
    gateway: str | None = None

    def __post_init__(self) -> None:
        self.box_id = self._store.box_id()

    def read(self) -> replies.Status:
        ledger, reading, services = self._monitor.ledger(), self._monitor.reading, self._services.all()
        running_count = len(self._jobs.running)
        described = {each.name: view for each in services if (view := self._describe(each, ledger))}
        advice = []
        with self._faults.contain("advising on the services"):
            advice = warnings_about([each for each in services if each.name in described], ledger, reading)
        own_warnings = [replies.Notice(code=code, message=text) for code, text in self._own_warnings()]
        return replies.Status(
            id=self.box_id,
            name=socket.gethostname(),
            paused=self._pause.is_on,
            reloads=self._reloader.count,
            version=__version__,
            listen=self.listen,
            gateway=self.gateway,
            memory={
                "kind": ledger.kind,
                "pressure_percent": read_pressure_percent(),
                **views.pool_figures(ledger.pools[HOST], ledger),
            },
            pools=[{"name": pool.name, **views.pool_figures(pool, ledger)} for pool in ledger.pools.values()],
            slots=[
                {"name": name, "total": count, "taken": ledger.promised[name]} for name, count in ledger.slots.items()
            ],
            devices=list(map(views.device, reading.gpus.gpus or ())),
            leases=[views.lease(lease, ledger.used.get(lease.id)) for lease in ledger.leases.values()],
            services=list(described.values()),
            other_gpu_holders=[cast(replies.GpuHolder, each._asdict()) for each in reading.other_gpu_holders],
            swaps=[views.swap(each) for each in self._services.swaps[-_SWAPS_SHOWN:] if each.at > time.time() - DAY_S],
            jobs_running=running_count,
            jobs_queued=len(self._jobs.unfinished) - running_count,
            last_freeze=self._recorder.last_freeze,
            warnings=own_warnings + advice,
        )

    def _describe(self, service: Service, ledger: Ledger) -> replies.Service | None:
        with self._faults.contain(f"describing {service.name}"):
            return views.service(service, ledger)
        return None

    def _own_warnings(self) -> Iterator[tuple[str, str]]:
        if trouble := self._store.trouble:
            yield "cannot_record", f"no job starts, and running ones carry on, until this can be written: {trouble}"
        if warning := warning_about(self._recorder.last_freeze, time.time()):
            yield "freeze", warning
        for warning in self._faults.warnings()[:_FAULTS_SHOWN]:
            yield "fault", warning
        for warning in self._keeper.warnings():
            yield "state_folder", warning
        if problem := self._reloader.problem:
            yield "config_not_reloaded", problem
        for name in self._services.left_released:
            yield (
                "service",
                f"{name} left the config while hostd had it released; put it back there, so that hostd can wake it",
            )
        for action in self._guard.actions[-1:]:
            if time.time() - action["at"] < _GUARD_SHOWN_S:
                yield (
                    "guard",
                    f"at {time.strftime('%H:%M', time.localtime(action['at']))} {action['message']}; see 'hostd guard'",
                )


def warnings_about(services: Iterable[Service], ledger: Ledger, reading: Reading) -> list[replies.Notice]:
    advice = [notice for each in services for notice in advice_for(each, each.homes(ledger.pools)[0], time.monotonic())]
    return advice + [replies.Notice(code=code, message=text) for code, text in _box_warnings(ledger, reading)]


def _box_warnings(ledger: Ledger, reading: Reading) -> Iterator[tuple[str, str]]:
    host = ledger.pools[HOST]
    for engine, usage in reading.orphans.items():
        held = format_size(max(usage.amounts.values(), default=0))
        yield (
            "orphaned_engine",
            f"an orphaned {engine.command[0]} (PID {engine.pid}) holds {held} with no server above it; "
            f"unless a script of yours is using it, run 'sudo kill {engine.pid}'",
        )
    if reading.gpus.problem and (reading.gpus.gpus is None or reading.gpus.silent_s > _NOTABLE_GPU_SILENCE_S):
        yield (
            "nvml",
            f"{reading.gpus.source} gives no reading ({reading.gpus.problem}), so GPU memory in use counts as promised",
        )
    if ledger.kind is BoxKind.UNIFIED and (host.unexplained_bytes or 0) > _NOTABLE_UNEXPLAINED_BYTES:
        yield (
            "unexplained_memory",
            f"{format_size(host.unexplained_bytes)} belongs to no process. The NVIDIA driver keeps freed pages; "
            "'echo 2 | sudo tee /proc/sys/vm/drop_caches' returns them",
        )
    if host.floor_bytes >= host.total_bytes:
        yield "floor_too_high", "memory.floor is more than this box has, so only CPU encodes can start; lower it"
