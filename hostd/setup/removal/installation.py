"""One owner's hostd, as it stands before it is uninstalled."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hostd._paths import StateDir, default_config
from hostd.config import Config
from hostd.daemon.config_file import read_config
from hostd.errors import HostdError
from hostd.setup import polkit
from hostd.setup.installed import Addition, Unit, additions_in, units_of
from hostd.setup.steps import owner_name


@dataclass(frozen=True)
class Installation:
    owner: str
    state: StateDir
    units: list[Unit]
    config_path: Path
    config: Config

    @classmethod
    def find(cls, config_path: Path | None) -> Self:
        owner = owner_name("uninstall")
        units, config = units_of(owner), Config()
        path = config_path or next(filter(None, (each.config_path for each in units)), default_config())
        with suppress(HostdError):  # a config that is gone or has a mistake must not keep hostd installed
            config = read_config(path)
        state = StateDir.find(next(filter(None, (each.state_path for each in units)), None))
        return cls(owner, state, units, path.absolute(), config)

    @property
    def sudo(self) -> tuple[str, ...]:
        return () if os.geteuid() == 0 else ("sudo",)

    @property
    def has_turned_on_lingering(self) -> bool:
        return Addition.LINGERING in additions_in(self.units)

    @property
    def polkit_rule(self) -> Path | None:
        """Return it if setup wrote it. The owner may have written one at the same path."""
        return polkit.rule_path(self.owner) if Addition.POLKIT_RULE in additions_in(self.units) else None
