"""What the checks go by, gathered once. Nothing here waits for long, whatever hangs."""

import asyncio
import time
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hostd import replies
from hostd._paths import StateDir, default_config
from hostd.api import views
from hostd.api.status import warnings_about
from hostd.client import Client
from hostd.config import Config
from hostd.core.claims import HOST
from hostd.daemon.config_file import read_config
from hostd.daemon.monitor.ledger import balance
from hostd.daemon.monitor.reading import Reading, Subjects, Surveyor
from hostd.errors import HostdError
from hostd.machine.gpus.nvidia.probe import NvidiaProbe
from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.meminfo import read_meminfo
from hostd.machine.threads import start_daemon_thread
from hostd.servers.service import Service
from hostd.servers.watch import ServerWatch

PATIENCE_S = 4.0


@dataclass(frozen=True)
class View:
    """The box as the daemon sees it or, with none, as one would."""

    memory: replies.PoolFigures
    services: list[replies.Service]
    warnings: list[replies.Notice]


@dataclass(frozen=True)
class Evidence:
    state: StateDir
    config: Config  # the defaults, if there is no file or it cannot be used
    config_path: Path | None
    config_error: str | None
    gpus: GpuReading
    status: replies.Status | None
    is_daemon_silent: bool  # it is there, and does not answer
    view: View | None  # None if the box's processes could not be read in time

    @property
    def is_unified(self) -> bool:
        return any(gpu.is_unified for gpu in self.gpus.gpus or ())

    @property
    def floor_bytes(self) -> int:
        if self.view:
            return self.view.memory["floor_bytes"]
        return self.config.memory.floor_bytes(read_meminfo().total_bytes)


def gather(given_path: Path | None, state: StateDir) -> Evidence:
    asking, asked_at = start_daemon_thread(Client(state_dir=state.path).status), time.monotonic()
    reading_gpus = start_daemon_thread(read_gpus)
    config, config_path, config_error = _config(given_path)
    gpus, status, view = reading_gpus.result(), None, None
    with suppress(HostdError, TimeoutError):
        status = asking.result(max(0, asked_at + PATIENCE_S - time.monotonic()))
    if status:
        view = View(status["memory"], status["services"], status["warnings"])
    else:
        with suppress(OSError):  # which a timeout is
            reading = start_daemon_thread(lambda: _survey(config)).result(PATIENCE_S)
            view = asyncio.run(_view(config, replace(reading, gpus=gpus)))
    return Evidence(state, config, config_path, config_error, gpus, status, not asking.done(), view)


def nvml_probe() -> closing[NvidiaProbe]:
    return closing(NvidiaProbe(read_meminfo().total_bytes))


def read_gpus() -> GpuReading:
    with nvml_probe() as probe:
        return probe.read(PATIENCE_S)


def _config(given_path: Path | None) -> tuple[Config, Path | None, str | None]:
    path = given_path or default_config()
    reading = start_daemon_thread(lambda: read_config(path) if given_path or path.exists() else None)
    try:
        config = reading.result(PATIENCE_S)
    except TimeoutError:
        return Config(), path, "it, or a file that it names, does not answer; check the mount that it is on"
    except (HostdError, OSError) as error:
        return Config(), path, str(error)
    return (config, path, None) if config else (Config(), None, None)


def _survey(config: Config) -> Reading:
    with closing(Surveyor(config.services)) as surveyor:
        return surveyor.read(Subjects())


async def _view(config: Config, reading: Reading) -> View:
    watch = ServerWatch(config, time)
    try:
        watch.update(reading.servers, {})
        with suppress(TimeoutError):
            await asyncio.wait_for(watch.refresh(), PATIENCE_S)
    finally:
        await watch.close()
    services = [Service(**vars(each)) for each in watch.servers.values()]
    ledger = balance(config, reading, {}, services, time.monotonic())
    figures, shown = views.pool_figures(ledger.pools[HOST], ledger), [views.service(each, ledger) for each in services]
    return View(figures, shown, warnings_about(services, ledger, reading))
