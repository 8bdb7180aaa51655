"""The whole picture, with what the owner should know about it."""

import socket
import time
from collections.abc import Iterator

from hostd import __version__, replies
from hostd.api import views
from hostd.core.claims import HOST
from hostd.core.jobs import State
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.units import GIB, format_size
from hostd.daemon.admission.scheduler import Coordinator
from hostd.daemon.monitor.reading import Reading
from hostd.machine.meminfo import read_pressure_percent
from hostd.servers.advice import advice_for

_NOTABLE_UNEXPLAINED_BYTES = 8 * GIB
_NOTABLE_NVML_SILENCE_S = 2.0
_GUARD_SHOWN_S = 3600.0


def status(coordinator: Coordinator, listen: str | None) -> replies.Status:
    ledger, reading, services = coordinator.ledger(), coordinator.reading, coordinator.watch.services.values()
    states = [job.state for job in coordinator.jobs.unfinished.values()]
    now = time.monotonic()
    advice = [notice for each in services for notice in advice_for(each, each.homes(ledger.pools)[0], now)]
    warnings = [*_own_warnings(coordinator), *box_warnings(ledger, reading)]
    return replies.Status(
        id=coordinator.box_id,
        name=socket.gethostname(),
        paused=coordinator.pause.is_on,
        reloads=coordinator.reloader.count,
        version=__version__,
        listen=listen,
        memory={
            "kind": ledger.kind,
            "pressure_percent": read_pressure_percent(),
            **views.pool_figures(ledger.pools[HOST], ledger),
        },
        pools=[{"name": pool.name, **views.pool_figures(pool, ledger)} for pool in ledger.pools.values()],
        slots=[{"name": name, "total": count, "taken": ledger.promised[name]} for name, count in ledger.slots.items()],
        devices=list(map(views.device, reading.gpus.gpus or ())),
        leases=[views.lease(lease, ledger.used.get(lease.id)) for lease in ledger.leases.values()],
        services=[views.service(service, ledger) for service in services],
        jobs_running=states.count(State.RUNNING),
        jobs_queued=states.count(State.QUEUED),
        warnings=advice + [replies.Notice(code=code, message=text) for code, text in warnings],
    )


def _own_warnings(coordinator: Coordinator) -> Iterator[tuple[str, str]]:
    if trouble := coordinator.store.trouble:
        yield "cannot_record", f"no job starts, and running ones carry on, until this can be written: {trouble}"
    if problem := coordinator.reloader.problem:
        yield "config_not_reloaded", problem
    for name in coordinator.services.left_asleep:
        yield (
            "service",
            f"{name} left the config while hostd had it released; put it back there, so that hostd can wake it",
        )
    for action in coordinator.guard.actions[-1:]:
        if time.time() - action["at"] < _GUARD_SHOWN_S:
            yield (
                "guard",
                f"at {time.strftime('%H:%M', time.localtime(action['at']))} {action['message']}; see 'hostd guard'",
            )


def box_warnings(ledger: Ledger, reading: Reading) -> Iterator[tuple[str, str]]:
    host = ledger.pools[HOST]
    for engine, usage in reading.orphans.items():
        held = format_size(max(usage.amounts.values(), default=0))
        yield (
            "orphaned_engine",
            f"an orphaned {engine.command[0]} (PID {engine.pid}) holds {held} with no vLLM server above it; "
            f"unless a script of yours is using it, run 'sudo kill {engine.pid}'",
        )
    if reading.gpus.problem and (reading.gpus.gpus is None or reading.gpus.silent_s > _NOTABLE_NVML_SILENCE_S):
        yield "nvml", f"NVML gives no reading ({reading.gpus.problem}), so GPU memory in use counts as still promised"
    if ledger.kind is BoxKind.UNIFIED and (host.unexplained_bytes or 0) > _NOTABLE_UNEXPLAINED_BYTES:
        yield (
            "unexplained_memory",
            f"{format_size(host.unexplained_bytes)} belongs to no process. The NVIDIA driver keeps freed pages; "
            "'echo 2 | sudo tee /proc/sys/vm/drop_caches' returns them",
        )
    if host.floor_bytes >= host.total_bytes:
        yield "floor_too_high", "memory.floor is more than this box has, so only CPU encodes can start; lower it"
