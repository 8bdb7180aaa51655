"""How a running server was launched, and so whether hostd could stop it and bring it back."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath

from hostd.machine import procfs
from hostd.machine.containers.calls import Verb, engine_call
from hostd.machine.containers.engine import usual_engine
from hostd.machine.processes import Process, ProcessTable
from hostd.servers.launchers.compose import ComposeLauncher
from hostd.servers.launchers.protocol import STARTED_APART
from hostd.servers.launchers.unit import UnitLauncher
from hostd.servers.matching import compose_config_of, starts
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting

_WRAPPERS = ("sh", "bash", "dash", "zsh", "uv", "uvx", "sudo", "timeout", "micromamba", "pixi")
_BY_HAND = "hostd would not know how to start it again; give it a command, a unit or a start_command in the config"
_REMOVED = "its container runs with --rm, so a stop would remove it; give its 'docker run' as its command in the config"


@dataclass(frozen=True)
class Origin:
    settings: Mapping[str, object] = field(default_factory=dict)  # the keys of its entry that say so
    obstacle: str | None = _BY_HAND  # to a stop, by those settings


def origin_of(server: Sighting, table: ProcessTable) -> Origin:
    container = server.container
    if container is None:
        unit = None if server.top.container_id else _unit_of(server.top, table)
        return Origin(unit, None) if unit else Origin()
    if server.is_apart:
        return Origin({"container": container.name}, STARTED_APART)
    if unit := next(filter(None, (_unit_of(each, table) for each in clients_of(server, table, "run"))), None):
        return Origin(unit, None)
    if container.container and container.container.engine != usual_engine():
        return Origin()
    with suppress(ServiceError):  # its file may be out of reach, as Portainer's are
        if compose := compose_config_of(container):
            asyncio.run(ComposeLauncher(compose).check_start())
            return Origin({"compose": compose.model_dump(mode="json")}, None)
    return Origin({"container": container.name}, _REMOVED if container.is_removed_at_exit else None)


def clients_of(server: Sighting, table: ProcessTable, *verbs: Verb) -> list[Process]:
    """A container is no child of the `docker run` that started it."""
    calls = ((each, engine_call(each.command)) for each in table)
    return [
        each
        for each, call in calls
        if call and call.verb in verbs and server.container and starts(call, server.container)
    ]


def _unit_of(process: Process, table: ProcessTable) -> dict[str, str] | None:
    """Return its unit, if running it is that unit's purpose. It may only be a child of cron's, or of llama-swap's."""
    if process.unit is None:
        return None
    cgroups = procfs.read(process.pid, "cgroup")
    scope = "user" if b"/user@" in cgroups else "system"
    own = [process]
    for parent in table.ancestors(process):
        if PurePath(parent.command[0] if parent.command else "").name not in _WRAPPERS:
            break
        own.append(parent)
    launcher = UnitLauncher(process.unit, scope)
    with suppress(ServiceError):
        asyncio.run(launcher.check_start())
        if asyncio.run(launcher.main_pid()) in (each.pid for each in own):
            return {"unit": process.unit, "unit_scope": scope}
    return None
