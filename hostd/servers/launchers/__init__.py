"""Starting and stopping a service, by whichever way its config gives. `protocol.py` says what each way can do."""

from collections.abc import Callable
from pathlib import Path

from hostd.config.services import ServiceConfig
from hostd.runner.folder import JobFolder
from hostd.servers.launchers.command import CommandLauncher, Spawn, StartCommandLauncher
from hostd.servers.launchers.compose import ComposeLauncher
from hostd.servers.launchers.container import ContainerLauncher
from hostd.servers.launchers.engine_command import EngineCommandLauncher
from hostd.servers.launchers.protocol import Launcher
from hostd.servers.launchers.unit import UnitLauncher


def launcher_for(
    config: ServiceConfig, stop_timeout_s: float, folder: Path, spawn: Spawn, on_spawn: Callable[[Spawn], None]
) -> Launcher | None:
    """`spawn` may be an earlier daemon's. `on_spawn` must store each new one."""
    if config.own_command:
        kind = EngineCommandLauncher if EngineCommandLauncher.suits(config) else CommandLauncher
        kind = StartCommandLauncher if config.start_command else kind
        return kind(config, stop_timeout_s, JobFolder(folder), spawn, on_spawn)
    if config.unit:
        return UnitLauncher(config.unit, config.unit_scope)
    if config.compose:
        return ComposeLauncher(config.compose, stop_timeout_s)
    # Last, since beside any of those it only says where the server runs.
    return ContainerLauncher(config.container, stop_timeout_s) if config.container else None
