"""Starting and stopping a service by its systemd unit, its Docker container or its command.

Each act may be repeated: starting what runs, or stopping what does not, changes nothing.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from hostd.config.services import PORT, SHARE, ServiceConfig
from hostd.core.leases import ProcessId
from hostd.machine import network, pidfd, procfs
from hostd.machine.commands import CommandError, output_of
from hostd.runner.folder import JobFolder, Launch
from hostd.runner.logs import last_lines
from hostd.runner.signals import CANCEL
from hostd.runner.spawn import SpawnedWrapper
from hostd.servers.server import ServiceError

_log = logging.getLogger(__name__)

_ANSWER_TIMEOUT_S = 30.0
_UNIT_STOP_TIMEOUT_S = 300.0  # the unit has its own, shorter, grace period


class Spawn(NamedTuple):
    """Where a service's command runs, or last ran."""

    wrapper: ProcessId | None
    port: int | None


_OnSpawn = Callable[[Spawn], None]


class Launcher(Protocol):
    async def start_command(self) -> tuple[str, ...]:
        """Raise unless it could be stopped and started again. Return its command line, as far as that is known."""

    async def start(self, share: float | None) -> None:
        """`share` is for a command that leaves its share to hostd."""

    async def stop(self) -> None: ...

    async def failure(self) -> str | None:
        """Say how it ended and where its log is, if it no longer runs."""

    async def log(self, line_count: int) -> list[str]:
        """Return the end of its output."""


def launch_digest(config: ServiceConfig) -> str:
    """It changes with whatever a running command would have to be restarted for."""
    launch = (config.command, config.cwd, config.env, config.memory if config.mentions(SHARE) else None)
    return hashlib.sha256(json.dumps(launch, sort_keys=True).encode()).hexdigest()


def launcher_for(
    config: ServiceConfig, stop_timeout_s: float, folder: Path, spawn: Spawn, on_spawn: _OnSpawn
) -> Launcher | None:
    """`spawn` may be an earlier daemon's. `on_spawn` must store each new one."""
    if config.unit:  # before its container, which the unit would only start again
        return _Unit(config.unit, config.unit_scope)
    if config.container:
        return _Container(config.container, stop_timeout_s)
    return _Command(config, stop_timeout_s, JobFolder(folder), spawn, on_spawn) if config.command else None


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

    async def start(self, share: float | None) -> None:
        await self._systemctl("start", "--no-block")

    async def stop(self) -> None:
        await self._systemctl("stop", timeout_s=_UNIT_STOP_TIMEOUT_S)

    async def failure(self) -> str | None:
        properties = await self._properties()
        has_ended = properties.get("ActiveState") in ("failed", "inactive") and not properties.get("Job")
        return f"its unit has ended; see 'journalctl {self._scope} -u {self._name}'" if has_ended else None

    async def log(self, line_count: int) -> list[str]:
        command = ["journalctl", self._scope, "--unit", self._name, "--lines", str(line_count), "--output", "cat"]
        fix = "add the user who runs hostd to the group systemd-journal"
        return (await _output([*command, "--quiet"], _ANSWER_TIMEOUT_S, fix)).splitlines()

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

    async def start(self, share: float | None) -> None:
        await self._docker("start")

    async def stop(self) -> None:
        grace_s = round(self._stop_timeout_s)
        await self._docker("stop", "-t", str(grace_s), timeout_s=grace_s + _ANSWER_TIMEOUT_S)

    async def failure(self) -> str | None:
        is_running = (await self._details())["State"]["Running"]
        return None if is_running else f"its container has exited; see 'docker logs {self._name}'"

    async def log(self, line_count: int) -> list[str]:
        return (await self._docker("logs", "--tail", str(line_count), with_stderr=True)).splitlines()

    async def _details(self) -> dict[str, Any]:
        return dict(json.loads(await self._docker("inspect", "--type", "container"))[0])

    async def _docker(self, *words: str, timeout_s: float = _ANSWER_TIMEOUT_S, with_stderr: bool = False) -> str:
        fix = "check that 'docker ps -a' lists it for the user who runs hostd"
        return await _output(["docker", *words, self._name], timeout_s, fix, with_stderr=with_stderr)


class _Command:
    """Runs under a job's wrapper, and so outlives the daemon."""

    def __init__(
        self, config: ServiceConfig, stop_timeout_s: float, folder: JobFolder, spawn: Spawn, on_spawn: _OnSpawn
    ) -> None:
        self._config = config
        self._command = [os.path.expanduser(word) for word in config.command or ()]  # noqa: PTH111 (most are not paths)
        self._cwd = config.cwd or str(Path.home())
        self._stop_timeout_s = stop_timeout_s
        self._folder = folder
        self._wrapper, self._port = spawn
        self._on_spawn = on_spawn
        self._spawned: SpawnedWrapper | None = None

    @property
    def _is_running(self) -> bool:
        return self._wrapper is not None and procfs.is_alive(self._wrapper)

    async def start_command(self) -> tuple[str, ...]:
        program, search_path = self._command[0], self._config.env.get("PATH", os.environ.get("PATH"))
        if not shutil.which(Path(self._cwd, program) if "/" in program else program, path=search_path):
            raise ServiceError(f"cannot find its program {program}; give the full path in command")
        return tuple(self._command)

    async def start(self, share: float | None) -> None:
        if self._is_running:
            return
        if self._config.url:
            self._port = urlsplit(self._config.url).port
        elif not (self._port and network.is_free(self._port)):
            self._port = network.free_port()
        command = [self._filled(word, share) for word in self._command]
        added = {name: self._filled(value, share) for name, value in self._config.env.items()}
        try:
            self._folder.tidy()
            self._folder.create()
            self._folder.write_launch(Launch(command, self._cwd, None, added, self._stop_timeout_s))
            self._spawned = SpawnedWrapper(self._folder)
        except OSError as error:
            raise ServiceError(f"cannot start it: {error}") from None
        self._wrapper = self._spawned.id
        self._on_spawn(Spawn(self._wrapper, self._port))
        self._spawned.go()

    async def stop(self) -> None:
        if self._config.stop_command and self._is_running:
            await self._run_stop_command([self._filled(word) for word in self._config.stop_command])
        if self._wrapper:
            pidfd.send(self._wrapper, CANCEL)
            await pidfd.exited(self._wrapper)
            self._reap()

    async def log(self, line_count: int) -> list[str]:
        return last_lines(self._folder.log, line_count)

    async def failure(self) -> str | None:
        if self._is_running:
            return None
        self._reap()
        result = self._wrapper and self._folder.read_result(self._wrapper)
        how = result and (result.error or f"its command exited with code {result.exit_code}")
        return f"{how or 'its command is not running'}; see {self._folder.log}"

    async def _run_stop_command(self, command: list[str]) -> None:
        """If it fails, the signals that follow still end the command."""
        environment = os.environ | {name: self._filled(value) for name, value in self._config.env.items()}
        try:
            await output_of(command, self._stop_timeout_s + _ANSWER_TIMEOUT_S, cwd=self._cwd, environment=environment)
        except CommandError as error:
            _log.warning("'%s' failed: %s", " ".join(command), error)

    def _filled(self, word: str, share: float | None = None) -> str:
        return word.replace(PORT, str(self._port)).replace(SHARE, f"{share or 0:g}")

    def _reap(self) -> None:
        if self._spawned:
            self._spawned.reap()


async def _output(command: list[str], timeout_s: float, fix: str, *, with_stderr: bool = False) -> str:
    try:
        return (await output_of(command, timeout_s, with_stderr=with_stderr)).decode(errors="replace")
    except CommandError as error:
        raise ServiceError(f"'{' '.join(command)}' failed: {error}; {fix}") from None
