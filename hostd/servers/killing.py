"""Ending a server at once, with no grace period. The guard does this from its own thread, so nothing here is shared."""

import asyncio
import logging
import os
import signal
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from hostd.core.leases import Container, ProcessId
from hostd.machine import pidfd, procfs
from hostd.machine.commands import CommandError, output_of
from hostd.machine.containers import control, engine
from hostd.runner.signals import CANCEL
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting

_log = logging.getLogger(__name__)

_PATIENCE_S = 10.0


@dataclass(frozen=True)
class Unit:
    name: str
    scope: str  # as systemctl's option


@dataclass(frozen=True)
class Target:
    """All that a server ran in at one moment. A later start has other processes."""

    processes: tuple[ProcessId, ...] = ()  # each stands for whatever is under it too
    wrapper: ProcessId | None = None  # it is left to report the end, and all under it is killed
    container: Container | None = None  # only if the server has it to itself
    unit: Unit | None = None

    @property
    def part_in_container(self) -> Container | None:
        """Its container, or only its own processes in one that it shares."""
        return self.container or next(map(_inside_container, self.processes), None)

    async def kill(self) -> None:
        """Return once it has ended, and no restart policy will bring it back. Else raise ServiceError."""
        under_wrapper = _trees([self.wrapper])[1:] if self.wrapper else []
        processes = list(dict.fromkeys([*_trees(self.processes), *under_wrapper]))
        if self.wrapper:
            pidfd.send(self.wrapper, CANCEL)
        # Signals come first, since they need no memory. Most of what follows runs a command.
        refused = [each for each in processes if not _kill(each)]
        troubles = [await self._kill_container(), await self._stop_unit(refused)]
        troubles += [await _kill_inside_container(each) for each in refused if procfs.is_alive(each)]
        trouble = "; ".join(dict.fromkeys(filter(None, troubles)))
        was_handed_on = self.unit is not None and not trouble  # a container's kill has waited already
        await _until_exited(each for each in processes if was_handed_on or each not in refused)
        if survivor := next(filter(procfs.is_alive, processes), None):
            cause = "belongs to another user" if survivor in refused else "has outlived SIGKILL"
            raise ServiceError(trouble or f"its process {survivor.pid} {cause}")
        if trouble:
            _log.warning("a server that was killed may be restarted: %s", trouble)

    async def _kill_container(self) -> str | None:
        if self.container is None:
            return None
        try:
            await control.kill(self.container)
        except CommandError as error:
            return f"cannot kill container {self.container.id[:12]}: {error}"
        # An engine takes a signal that it did not send for a crash. A container that has been removed needs no stop.
        with suppress(CommandError):
            await engine.stop(self.container.id, self.container.engine, 0)
        return None

    async def _stop_unit(self, refused: Collection[ProcessId]) -> str | None:
        if self.unit is None:
            return None
        systemctl = ["systemctl", self.unit.scope, "--no-ask-password"]
        try:
            await output_of([*systemctl, "stop", "--no-block", self.unit.name], _PATIENCE_S)  # overrides Restart=
            if any(map(procfs.is_alive, refused)):
                await output_of([*systemctl, "kill", "--signal=SIGKILL", self.unit.name], _PATIENCE_S)
        except CommandError as error:
            return f"systemctl did not end {self.unit.name}: {error}; run 'hostd setup' again, which allows it"
        return None


def target_of(sighting: Sighting | None, container: Container | None, neighbours: Iterable[Sighting]) -> Target:
    """`container` is the one that it runs in. `neighbours` are the box's other servers."""
    if sighting is None:
        return Target()
    if container and container.init.pid not in sighting.pids:
        is_shared = any(each.top.container_id == container.id for each in neighbours)
        is_its_own = sighting.top.container_id == container.id and not (sighting.is_apart or is_shared)
        container = container if is_its_own else None
    if container and container.id == procfs.container_id(os.getpid()):
        container = None
    others = filter(None, map(procfs.identify, sighting.pids - {sighting.top.pid}))
    return Target((sighting.top.id, *others), container=container)


def _trees(roots: Iterable[ProcessId]) -> list[ProcessId]:
    pids = (pid for root in roots if procfs.is_alive(root) for pid in procfs.tree(root.pid))
    return list(filter(None, (procfs.identify(pid) for pid in pids if pid != os.getpid())))


def _kill(process: ProcessId) -> bool:
    with suppress(PermissionError):
        pidfd.send(process, signal.SIGKILL)
        return True
    return False


async def _kill_inside_container(process: ProcessId) -> str | None:
    """For a server that shares its container, which is left running."""
    if part := _inside_container(process):
        try:
            await control.kill(part)
        except CommandError as error:
            return f"cannot kill it in container {part.id[:12]}: {error}"
    return None


def _inside_container(process: ProcessId) -> Container | None:
    container_id = procfs.container_id(process.pid)
    if container_id is None or container_id == procfs.container_id(os.getpid()):
        return None
    return Container(container_id, process, engine.engine_of(process.pid), process.pid)


async def _until_exited(processes: Iterable[ProcessId]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            for process in processes:
                await pidfd.exited(process)
