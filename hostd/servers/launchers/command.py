"""A service that hostd runs itself. Its command runs under a job's wrapper, and so outlives the daemon."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from hostd.config.services import PORT, SHARE, ServiceConfig
from hostd.core.leases import ProcessId
from hostd.machine import network, pidfd, procfs
from hostd.machine.commands import CommandError, output_of
from hostd.machine.threads import in_daemon_thread
from hostd.runner.folder import JobFolder, Launch
from hostd.runner.logs import last_lines
from hostd.runner.orphans import orphans_of
from hostd.runner.signals import CANCEL
from hostd.runner.spawn import SpawnedWrapper
from hostd.servers.killing import Target
from hostd.servers.launchers.protocol import ANSWER_TIMEOUT_S, Launcher
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting

_log = logging.getLogger(__name__)


class Spawn(NamedTuple):
    """Where a service's command runs, or last ran."""

    wrapper: ProcessId | None
    port: int | None


_OnSpawn = Callable[[Spawn], None]


def launch_digest(config: ServiceConfig) -> str:
    """It changes with whatever a running command would have to be restarted for."""
    launch = (
        config.command or config.start_command,
        config.cwd,
        config.env,
        config.memory if config.mentions(SHARE) else None,
    )
    return hashlib.sha256(json.dumps(launch, sort_keys=True).encode()).hexdigest()


class CommandLauncher(Launcher):
    def __init__(
        self, config: ServiceConfig, stop_timeout_s: float, folder: JobFolder, spawn: Spawn, on_spawn: _OnSpawn
    ) -> None:
        self._config = config
        self._command = list(map(os.path.expanduser, config.own_command))
        self._stop_command = list(map(os.path.expanduser, config.stop_command or ()))
        self._cwd = config.cwd or str(Path.home())
        self._stop_timeout_s = stop_timeout_s
        self._folder = folder
        self._wrapper, self._port = spawn
        self._on_spawn = on_spawn
        self._spawned: SpawnedWrapper | None = None

    @property
    def _is_running(self) -> bool:
        return self._wrapper is not None and procfs.is_alive(self._wrapper)

    async def check_start(self) -> tuple[str, ...]:
        await self._check_program(self._command[0], "start_command" if self._config.start_command else "command")
        return tuple(self._command)

    async def start(self, share: float | None) -> None:
        if self._is_running:
            return
        await self._end_leftovers()
        if self._config.url:
            self._port = urlsplit(self._config.url).port
        elif not (self._port and network.is_free(self._port)):
            self._port = network.free_port()
        command = self._to_run([self._filled(word, share) for word in self._command])
        added = {name: self._filled(value, share) for name, value in self._config.env.items()}
        try:
            self._folder.tidy()
            self._folder.create()
            lingers = bool(self._config.start_command)
            self._folder.write_launch(Launch(command, self._cwd, None, added, self._stop_timeout_s, lingers=lingers))
            self._spawned = SpawnedWrapper(self._folder)
        except OSError as error:
            raise ServiceError(f"cannot start it: {error}") from None
        self._wrapper = self._spawned.id
        self._on_spawn(Spawn(self._wrapper, self._port))
        self._spawned.go()

    async def stop(self) -> None:
        await self._ask_to_stop()
        if self._wrapper:
            pidfd.send(self._wrapper, CANCEL)
            await pidfd.exited(self._wrapper)
            self._reap()
        await self._end_leftovers()

    def aim(self, seen: Target) -> Target:
        return replace(seen, wrapper=self._wrapper)

    async def log(self, line_count: int) -> list[str]:
        return last_lines(self._folder.log, line_count)

    async def failure(self) -> str | None:
        if self._is_running:
            return None
        self._reap()
        result = self._wrapper and self._folder.read_result(self._wrapper)
        how = result and (result.error or f"its command exited with code {result.exit_code}")
        return f"{how or 'its command is not running'}; see {self._folder.log}"

    async def _end_leftovers(self) -> None:
        """Call once the wrapper has ended. They have no server above them, so no request is cut."""
        if self._wrapper is None:
            return
        result = self._folder.read_result(self._wrapper)
        if result is None or result.left_processes:
            await Target(tuple(await in_daemon_thread(partial(orphans_of, self._wrapper)))).kill()

    async def _check_program(self, program: str, key: str) -> None:
        """It may be on a mount that hangs."""
        search_path = self._config.env.get("PATH", os.environ.get("PATH"))
        wanted = Path(self._cwd, program) if "/" in program else program
        if not await in_daemon_thread(partial(shutil.which, wanted, path=search_path)):
            raise ServiceError(f"cannot find its program {program}; give the full path in {key}")

    def _to_run(self, command: list[str]) -> list[str]:
        return command

    async def _ask_to_stop(self) -> None:
        """Do what comes before the signals. If this fails, they still end the command."""
        if self._config.stop_command and self._is_running:
            try:
                await self._run_stop_command(self._stop_timeout_s + ANSWER_TIMEOUT_S)
            except ServiceError as error:
                _log.warning("%s", error)

    async def _run_stop_command(self, timeout_s: float | None) -> None:
        command = list(map(self._filled, self._stop_command))
        environment = os.environ | {name: self._filled(value) for name, value in self._config.env.items()}
        try:
            await output_of(command, timeout_s, cwd=self._cwd, environment=environment)
        except CommandError as error:
            raise ServiceError(f"its stop_command failed: {str(error) or 'it gave no reason'}") from None

    def _filled(self, word: str, share: float | None = None) -> str:
        return word.replace(PORT, str(self._port)).replace(SHARE, f"{share or 0:g}")

    def _reap(self) -> None:
        if self._spawned:
            self._spawned.reap()


class StartCommandLauncher(CommandLauncher):
    """Its command may return before the server is up. The wrapper stays for whatever that leaves in the background."""

    sees_its_end = False

    async def check_stop(self, sighting: Sighting | None) -> None:
        await self.check_start()  # whoever started it, the stop command should end it
        await self._check_program(self._stop_command[0], "stop_command")

    async def failure(self) -> str | None:
        failure = await super().failure()
        result = self._wrapper and self._folder.read_result(self._wrapper)
        return None if result and result.exit_code == 0 else failure

    async def _ask_to_stop(self) -> None:
        await self._run_stop_command(timeout_s=None)  # the release has a timeout of its own
