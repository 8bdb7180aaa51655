"""A service of a compose project."""

import json
import shlex
from pathlib import Path
from typing import Any

from hostd.config.services import ComposeConfig
from hostd.machine.containers import engine
from hostd.machine.containers.engine import Description
from hostd.machine.threads import in_daemon_thread
from hostd.servers.launchers.protocol import ANSWER_TIMEOUT_S, STARTED_APART, Launcher, text_of
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting


class ComposeLauncher(Launcher):
    def __init__(self, config: ComposeConfig, stop_timeout_s: float = 0) -> None:
        self._service = config.service
        self._files = config.file
        self._keeps_container = True
        self._stop_timeout_s = stop_timeout_s
        files = [word for file in config.file for word in ("--file", file)]
        project = ["--project-name", config.project] if config.project else []
        self._compose = [engine.usual_engine(), "compose", *files, *project]

    async def check_start(self) -> tuple[str, ...]:
        """Return the `docker run` that would do the same, so that one reader serves for both."""
        shown = await self._ask("config", "--format", "json")
        kept = await self._container_to_keep()
        self._keeps_container = kept is not None
        try:
            service = json.loads(shown)["services"][self._service]
            return tuple(_as_run(service | {"entrypoint": kept.command, "command": ()} if kept else service))
        except (ValueError, LookupError, TypeError):
            raise ServiceError(f"'{shlex.join(self._compose)} config' does not show {self._service}") from None

    async def _container_to_keep(self) -> Description | None:
        """It may have been made with variables from the owner's shell, so only a change to its files replaces it."""
        ids = (await self._ask("ps", "--all", "--quiet")).split()
        described = await engine.describe(ids[0]) if ids else None
        sources = [*map(Path, self._files), Path(self._files[0]).with_name(".env")]
        changed_at = await in_daemon_thread(
            lambda: max((each.stat().st_mtime for each in sources if each.exists()), default=0)
        )
        return described if described and changed_at <= described.created_at else None

    async def check_stop(self, sighting: Sighting | None) -> None:
        if sighting and sighting.is_apart:
            raise ServiceError(STARTED_APART)
        await super().check_stop(sighting)

    async def start(self, share: float | None) -> None:
        keeping = ["--no-recreate"] if self._keeps_container else []
        await self._ask("up", "--detach", *keeping, timeout_s=None)  # it may pull, and the start has its own timeout

    async def stop(self) -> None:
        grace_s = round(self._stop_timeout_s)
        await self._ask("stop", "--timeout", str(grace_s), timeout_s=grace_s + ANSWER_TIMEOUT_S)

    async def failure(self) -> str | None:
        is_running = (await self._ask("ps", "--quiet")).strip()
        return None if is_running else f"its container has exited; see '{shlex.join(self._compose)} logs'"

    async def log(self, line_count: int) -> list[str]:
        return (await self._ask("logs", "--no-log-prefix", "--tail", str(line_count), with_stderr=True)).splitlines()

    async def _ask(self, *words: str, timeout_s: float | None = ANSWER_TIMEOUT_S, with_stderr: bool = False) -> str:
        fix = "check the file and the service under compose"
        return await text_of([*self._compose, *words, self._service], fix, timeout_s, with_stderr=with_stderr)


def _as_run(service: dict[str, Any]) -> list[str]:
    options = [f"--network={service['network_mode']}"] if "network_mode" in service else []
    for port in service.get("ports", ()):
        options.append(f"--publish={port.get('host_ip', '')}:{port.get('published', '')}:{port['target']}")
    options += [
        f"--volume={each['source']}:{each['target']}" for each in service.get("volumes", ()) if "source" in each
    ]
    program, *arguments = service.get("entrypoint") or [None]
    options += [f"--entrypoint={program}"] if program else []
    return ["docker", "run", *options, service.get("image", "built"), *arguments, *(service.get("command") or ())]
