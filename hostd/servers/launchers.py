"""Starting and stopping a service by its systemd unit, its Docker container or its command.

Each act may be repeated: starting what runs, or stopping what does not, changes nothing.
"""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from hostd.config.services import ServiceConfig
from hostd.core.leases import ProcessId
from hostd.machine import pidfd, procfs
from hostd.machine.commands import CommandError, output_of
from hostd.runner.folder import JobFolder, Launch
from hostd.runner.signals import CANCEL
from hostd.runner.spawn import SpawnedWrapper
from hostd.servers.server import ServiceError

_ANSWER_TIMEOUT_S = 30.0
_UNIT_STOP_TIMEOUT_S = 300.0  # the unit has its own, shorter, grace period

_OnSpawn = Callable[[ProcessId], None]


class Launcher(Protocol):
    async def start_command(self) -> tuple[str, ...]:
        """Raise unless it could be stopped and started again. Return its command line, as far as that is known."""

    async def start(self) -> None: ...

    async def stop(self) -> None: ...

    async def failure(self) -> str | None:
        """Say how it ended and where its log is, if it no longer runs."""


def launcher_for(
    config: ServiceConfig, stop_timeout_s: float, folder: Path, wrapper: ProcessId | None, on_spawn: _OnSpawn
) -> Launcher | None:
    """`wrapper` is the one that an earlier daemon spawned. `on_spawn` must store each new one."""
    if config.unit:  # before its container, which the unit would only start again
        return _Unit(config.unit, config.unit_scope)
    if config.container:
        return _Container(config.container, stop_timeout_s)
    return _Command(config, stop_timeout_s, JobFolder(folder), wrapper, on_spawn) if config.command else None


class _Unit:
    def __init__(self, name: str, scope: str) -> None:
        self._name = name
        self._scope = f"--{scope}"

    async def start_command(self) -> tuple[str, ...]:
        properties = await self._properties()
        if properties.get("LoadState") != "loaded":
            raise ServiceError(f"systemd has no usable unit {self._name}; check unit and unit_scope")
        if properties.get("Transient") == "yes":
            raise ServiceError(f"{self._name} is transient, so stopping it would remove it; write a unit file for it")
        return ()

    async def start(self) -> None:
        await self._systemctl("start", "--no-block")

    async def stop(self) -> None:
        await self._systemctl("stop", timeout_s=_UNIT_STOP_TIMEOUT_S)

    async def failure(self) -> str | None:
        properties = await self._properties()
        has_ended = properties.get("ActiveState") in ("failed", "inactive") and not properties.get("Job")
        return f"its unit has ended; see 'journalctl {self._scope} -u {self._name}'" if has_ended else None

    async def _properties(self) -> dict[str, str]:
        shown = await self._systemctl("show", "--property=LoadState,ActiveState,Transient,Job")
        return dict(line.partition("=")[::2] for line in shown.splitlines())

    async def _systemctl(self, *words: str, timeout_s: float = _ANSWER_TIMEOUT_S) -> str:
        command = ["systemctl", self._scope, "--no-ask-password", *words, self._name]
        return await _output(command, timeout_s, "check that the user who runs hostd may do that without a password")


class _Container:
    def __init__(self, name: str, stop_timeout_s: float) -> None:
        self._name = name
        self._stop_timeout_s = stop_timeout_s

    async def start_command(self) -> tuple[str, ...]:
        details = await self._details()
        if details.get("HostConfig", {}).get("AutoRemove"):
            raise ServiceError(f"container {self._name} runs with --rm, so stopping it would remove it; drop that flag")
        return (details.get("Path", ""), *details.get("Args", ()))

    async def start(self) -> None:
        await self._docker("start")

    async def stop(self) -> None:
        grace_s = round(self._stop_timeout_s)
        await self._docker("stop", "-t", str(grace_s), timeout_s=grace_s + _ANSWER_TIMEOUT_S)

    async def failure(self) -> str | None:
        is_running = (await self._details())["State"]["Running"]
        return None if is_running else f"its container has exited; see 'docker logs {self._name}'"

    async def _details(self) -> dict[str, Any]:
        return dict(json.loads(await self._docker("inspect", "--type", "container"))[0])

    async def _docker(self, *words: str, timeout_s: float = _ANSWER_TIMEOUT_S) -> str:
        fix = "check that 'docker ps -a' lists it for the user who runs hostd"
        return await _output(["docker", *words, self._name], timeout_s, fix)


class _Command:
    """Runs under a job's wrapper, and so outlives the daemon."""

    def __init__(
        self,
        config: ServiceConfig,
        stop_timeout_s: float,
        folder: JobFolder,
        wrapper: ProcessId | None,
        on_spawn: _OnSpawn,
    ) -> None:
        assert config.command
        self._launch = Launch(
            command=[os.path.expanduser(word) for word in config.command],  # noqa: PTH111 (most are not paths)
            cwd=config.cwd or str(Path.home()),
            added_environment=config.env,
            stop_timeout_s=stop_timeout_s,
        )
        self._folder = folder
        self._wrapper = wrapper
        self._on_spawn = on_spawn
        self._spawned: SpawnedWrapper | None = None

    @property
    def _is_running(self) -> bool:
        return self._wrapper is not None and procfs.is_alive(self._wrapper)

    async def start_command(self) -> tuple[str, ...]:
        program = self._launch.command[0]
        search_path = self._launch.added_environment.get("PATH", os.environ.get("PATH"))
        if not shutil.which(Path(self._launch.cwd or "", program) if "/" in program else program, path=search_path):
            raise ServiceError(f"cannot find its program {program}; give the full path in command")
        return tuple(self._launch.command)

    async def start(self) -> None:
        if self._is_running:
            return
        try:
            self._folder.tidy()
            self._folder.create()
            self._folder.write_launch(self._launch)
            self._spawned = SpawnedWrapper(self._folder)
        except OSError as error:
            raise ServiceError(f"cannot start it: {error}") from None
        self._wrapper = self._spawned.id
        self._on_spawn(self._wrapper)
        self._spawned.go()

    async def stop(self) -> None:
        if self._wrapper:
            pidfd.send(self._wrapper, CANCEL)
            await pidfd.exited(self._wrapper)
            self._reap()

    async def failure(self) -> str | None:
        if self._is_running:
            return None
        self._reap()
        result = self._wrapper and self._folder.read_result(self._wrapper)
        how = result and (result.error or f"its command exited with code {result.exit_code}")
        return f"{how or 'its command is not running'}; see {self._folder.log}"

    def _reap(self) -> None:
        if self._spawned:
            self._spawned.reap()


async def _output(command: list[str], timeout_s: float, fix: str) -> str:
    try:
        return (await output_of(command, timeout_s)).decode(errors="replace")
    except CommandError as error:
        raise ServiceError(f"'{' '.join(command)}' failed: {error}; {fix}") from None
