"""The config and the unit, filled in for this box."""

import os
import pwd
import re
import sys
import textwrap
from importlib.resources import files
from pathlib import Path

import yaml

from hostd._paths import StateDir
from hostd.config import Config, MemoryConfig
from hostd.core.units import GIB
from hostd.machine.meminfo import read_meminfo
from hostd.servers.adapters import adapters
from hostd.setup.servers import servers_for


def config_text() -> str:
    floor_gib = MemoryConfig().floor_bytes(read_meminfo().total_bytes) / GIB
    text = _template("config.yaml").replace("# floor: 8GiB", f"floor: {round(floor_gib, 1):g}GiB")
    services = _running_services()
    return text + textwrap.indent(yaml.safe_dump(services, sort_keys=False), "  ") if services else text


def unit_text(config: Path, state: StateDir, run_as: str | None) -> str:
    """`run_as` is the owner's name for a system unit, and None for a user unit."""
    command = " ".join(
        _quoted(word.replace("$", "$$"))
        for word in (sys.executable, "-P", "-m", "hostd", "serve", "--config", str(config))
    )
    # The daemon runs docker, and gives its PATH to jobs that bring no environment.
    variables = {"PATH": os.environ.get("PATH", os.defpath), "HOSTD_STATE_DIR": str(state.path)}
    ordering = []
    if run_as:
        uid = pwd.getpwnam(run_as).pw_uid
        variables["XDG_RUNTIME_DIR"] = f"/run/user/{uid}"  # for `systemctl --user`, and rootless containers
        # What jobs use starts before the daemon, and at a shutdown stays until they have stopped.
        ordering = [
            f"Wants=user@{uid}.service",
            f"After=user@{uid}.service dbus.service docker.service remote-fs.target",
        ]
    settings = [f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()]
    replacements = {
        "# `hostd setup`": "# Written by `hostd setup`. Use `systemctl edit` for changes that should last.",
        "[Unit]": "\n".join(["[Unit]", *ordering]),
        "ExecStart=": f"ExecStart={command}",
        "Environment=": "\n".join([*settings, f"User={run_as}"] if run_as else settings),
        "WantedBy=": f"WantedBy={'multi-user' if run_as else 'default'}.target",
    }
    lines = (
        next((new for start, new in replacements.items() if line.startswith(start)), line)
        for line in _template("hostd.service").splitlines()
    )
    return "\n".join(lines) + "\n"


def _running_services() -> dict[str, dict[str, str | None]]:
    """Those in containers, and those whose ports come and go, are left to be found each time."""
    lasting = (each for each in servers_for(Config()) if adapters()[each.config.kind].default_port)
    on_host = (each for each in lasting if each.top and not each.top.container_id)
    return {each.name: {"kind": each.config.kind, "url": each.config.url} for each in on_host}


def _template(name: str) -> str:
    return files("hostd.setup").joinpath(name).read_text()


def _quoted(word: str) -> str:
    """Quote a word for a unit file."""
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w/.:=%$+@-]+", word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
