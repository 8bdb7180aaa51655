"""What an earlier `hostd setup` installed. Its unit also records what else it turned on."""

import re
import shlex
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from hostd._paths import config_home

_SYSTEM_UNITS = Path("/etc/systemd/system")
_ANSWER_TIMEOUT_S = 30.0


class Addition(StrEnum):
    """Each value is a line of the unit. Changing one would orphan those that are installed."""

    LINGERING = "# Setup turned on lingering, and `hostd uninstall` turns it off."
    POLKIT_RULE = "# Setup wrote a polkit rule, and `hostd uninstall` deletes it."


@dataclass(frozen=True)
class Unit:
    path: Path
    for_user: bool
    text: str

    @property
    def config_path(self) -> Path | None:
        """Return the one that it starts the daemon with."""
        word = self._word_at(r"^ExecStart=.* serve --config (.+)$")
        return Path(word.replace("$$", "$")) if word else None

    @property
    def state_path(self) -> str | None:
        word = self._word_at(r'^Environment=("?HOSTD_STATE_DIR=.+)$')
        return word.partition("=")[2] if word else None

    @property
    def is_from_setup(self) -> bool:
        return self.text.startswith("# Written by `hostd setup`.")

    def _word_at(self, pattern: str) -> str | None:
        with suppress(ValueError):
            if given := re.search(pattern, self.text, re.MULTILINE):
                return shlex.split(given[1])[0].replace("%%", "%")
        return None


def unit_folder(*, for_user: bool) -> Path:
    return config_home() / "systemd/user" if for_user else _SYSTEM_UNITS


def units_of(owner: str) -> list[Unit]:
    """There may be one of each kind. A system unit may be another user's."""
    units = []
    for for_user in (True, False):
        path = unit_folder(for_user=for_user) / "hostd.service"
        with suppress(OSError):
            units.append(Unit(path, for_user, path.read_text(errors="replace")))
    return [each for each in units if each.for_user or f"User={owner}" in each.text.splitlines()]


def additions_in(units: Iterable[Unit]) -> set[Addition]:
    return {addition for unit in units for addition in Addition if addition in unit.text.splitlines()}


def is_lingering(owner: str) -> bool:
    """logind knows a user who is logged out only if they linger."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["loginctl", "show-user", "--property=Linger", owner]
        return subprocess.run(command, capture_output=True, timeout=_ANSWER_TIMEOUT_S).stdout.strip() == b"Linger=yes"
    return False
