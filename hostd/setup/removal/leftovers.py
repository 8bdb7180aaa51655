"""What is still there after an uninstall, each with the command that would remove it."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hostd.config.services import ServiceConfig
from hostd.machine.containers import engine
from hostd.setup import polkit
from hostd.setup.installed import is_lingering, unit_folder
from hostd.setup.removal import processes
from hostd.setup.removal.installation import Installation
from hostd.setup.servers import servers_for


class Leftover(NamedTuple):
    what: str
    command: str


def leftovers(installation: Installation) -> list[Leftover]:
    return [*_running(installation), *_settings(installation), *_files(installation)]


def _running(installation: Installation) -> Iterator[Leftover]:
    if daemon := processes.daemon(installation.state):
        yield Leftover("the daemon, which is running", f"kill {daemon.pid}")
    wrappers = processes.wrappers(installation.state)
    for wrapper in wrappers:
        entry = installation.config.services.get(wrapper.name) if wrapper.is_service else None
        command = (entry and _stop_command(entry, installation)) or f"kill {wrapper.process.pid}"
        yield Leftover(f"{wrapper.label}, which is running", command)
    wrapped = {each.name for each in wrappers if each.is_service}
    for server in servers_for(installation.config):
        if server.top and server.config.is_managed and not server.is_new and server.name not in wrapped:
            command = _stop_command(server.config, installation) or f"kill {server.top.pid}"
            yield Leftover(f"the server {server.name}, which is running", command)


def _stop_command(entry: ServiceConfig, installation: Installation) -> str | None:
    """None if only a signal would do."""
    if entry.stop_command and not any("{{" in word for word in entry.stop_command):
        return f"(cd {_words(entry.cwd or Path.home())} && {_words(*map(os.path.expanduser, entry.stop_command))})"
    if entry.unit:
        manager = ("systemctl", "--user") if entry.unit_scope == "user" else (*installation.sudo, "systemctl")
        return _words(*manager, "stop", entry.unit)
    if compose := entry.compose:
        files = [word for file in compose.file for word in ("--file", file)]
        project = ["--project-name", compose.project] if compose.project else []
        return _words(engine.usual_engine(), "compose", *files, *project, "stop", compose.service)
    return _words(engine.usual_engine(), "stop", entry.container) if entry.container and not entry.command else None


def _settings(installation: Installation) -> Iterator[Leftover]:
    if is_lingering(installation.owner):
        # A unit from 0.2.0 does not say who turned it on.
        whose = "setup turned on" if installation.has_turned_on_lingering else "your other user units may need"
        yield Leftover(f"lingering, which {whose}", _words("loginctl", "disable-linger", installation.owner))
    if os.path.lexists(rule := polkit.rule_path(installation.owner)):
        yield Leftover("the polkit rule", _words(*installation.sudo, "rm", rule))
    for unit in installation.units:
        sudo = () if unit.for_user else installation.sudo
        if not unit.is_from_setup:
            yield Leftover("the unit, which setup did not write", _words(*sudo, "rm", unit.path))
        if os.path.lexists(changes := unit_folder(for_user=unit.for_user) / "hostd.service.d"):
            yield Leftover("your changes to the unit", _words(*sudo, "rm", "-r", changes))


def _files(installation: Installation) -> Iterator[Leftover]:
    if os.path.lexists(installation.config_path):
        yield Leftover("the config", _words("rm", installation.config_path))
    if os.path.lexists(installation.state.path):
        yield Leftover("the history, logs, tokens and any queued jobs", _words("rm", "-r", installation.state.path))
    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "hostd"
    if Path(sys.prefix).resolve() == (home / "venv").resolve():  # as scripts/install leaves it
        yield Leftover("the program", _words("rm", "-r", home, *_links_into(home.resolve())))
    else:
        yield Leftover("the program", _words(sys.executable, "-m", "pip", "uninstall", "hostd"))


def _links_into(home: Path) -> list[Path]:
    """A link named ffmpeg that was left dangling would hide the real one from some programs."""
    folders = dict.fromkeys([Path.home() / ".local/bin", *map(Path, os.get_exec_path())])
    links = (folder / name for folder in folders for name in ("hostd", "hostd-ffmpeg", "ffmpeg"))
    return [each for each in links if os.path.islink(each) and each.resolve().is_relative_to(home)]  # noqa: PTH114


def _words(*words: object) -> str:
    return shlex.join(map(str, words))
