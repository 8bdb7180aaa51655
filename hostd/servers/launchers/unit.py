"""A service that is a systemd unit."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from string import Template

from hostd.servers.killing import Target, Unit
from hostd.servers.launchers.protocol import ANSWER_TIMEOUT_S, STARTED_APART, Launcher, text_of
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting
from hostd.servers.wrapped import container_call

_STOP_TIMEOUT_S = 300.0  # the unit has its own, shorter, grace period
_PROPERTIES = "LoadState,ActiveState,Transient,Job,MainPID,ExecStart,Environment,EnvironmentFiles"
_ARGUMENTS = re.compile(r"^ExecStart=.*? argv\[\]=(.*?) ; ignore_errors=", re.MULTILINE | re.DOTALL)


class UnitLauncher(Launcher):
    def __init__(self, name: str, scope: str) -> None:
        self._name = name
        self._scope = f"--{scope}"

    async def check_start(self) -> tuple[str, ...]:
        shown = await self._show()
        if _property(shown, "LoadState") != "loaded":
            raise ServiceError(f"systemd has no usable unit {self._name}; check unit and unit_scope")
        if _property(shown, "Transient") == "yes":
            raise ServiceError(f"{self._name} is transient, so stopping it would remove it; write a unit file for it")
        command_line = "".join(_ARGUMENTS.findall(shown)[-1:])
        return tuple(Template(command_line).safe_substitute(_environment(shown)).split())

    async def check_stop(self, sighting: Sighting | None) -> None:
        call = container_call(await self.check_start())
        if sighting and sighting.is_apart and call and call.verb == "run":
            raise ServiceError(STARTED_APART)
        await super().check_stop(sighting)

    async def main_pid(self) -> int:
        return int(_property(await self._show(), "MainPID") or 0)

    async def start(self, share: float | None) -> None:
        await self._systemctl("start", "--no-block")

    async def stop(self) -> None:
        await self._systemctl("stop", timeout_s=_STOP_TIMEOUT_S)

    def aim(self, seen: Target) -> Target:
        return replace(seen, unit=Unit(self._name, self._scope))

    async def failure(self) -> str | None:
        shown = await self._show()
        has_ended = _property(shown, "ActiveState") in ("failed", "inactive") and not _property(shown, "Job")
        return f"its unit has ended; see 'journalctl {self._scope} -u {self._name}'" if has_ended else None

    async def log(self, line_count: int) -> list[str]:
        command = ["journalctl", self._scope, "--unit", self._name, "--lines", str(line_count), "--output", "cat"]
        fix = "add the user who runs hostd to the group systemd-journal"
        return (await text_of([*command, "--quiet"], fix)).splitlines()

    async def _show(self) -> str:
        return await self._systemctl("show", f"--property={_PROPERTIES}")

    async def _systemctl(self, *words: str, timeout_s: float = ANSWER_TIMEOUT_S) -> str:
        fix = (
            "run 'hostd setup' again, which writes the polkit rule that allows it"
            if self._scope == "--system"
            else "check that the user who runs hostd lingers: 'loginctl enable-linger'"
        )
        return await text_of(["systemctl", self._scope, "--no-ask-password", *words, self._name], fix, timeout_s)


def _property(shown: str, name: str) -> str:
    return "".join(re.findall(rf"^{name}=(.*)", shown, re.MULTILINE)[:1])


def _environment(shown: str) -> dict[str, str]:
    """A variable that cannot be read stays in the command line as it is, and so counts as unknown."""
    assignments: list[str] = []
    with suppress(ValueError):
        assignments += shlex.split(_property(shown, "Environment"))
    for file in re.findall(r"^EnvironmentFiles=(.*) \(ignore_errors", shown, re.MULTILINE):
        with suppress(OSError, ValueError):
            assignments += Path(file).read_text().splitlines()
    pairs = (each.partition("=") for each in assignments)
    return {name.strip(): value.strip().strip("\"'") for name, _, value in pairs}
