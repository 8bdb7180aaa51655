"""What setting up consists of. Each step can say what it will do before it does it."""

import os
import pwd
import shlex
import shutil
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

from hostd._paths import StateDir, config_home
from hostd.errors import HostdError
from hostd.setup.draft import Draft, Settings
from hostd.setup.templates import unit_text

_SYSTEM_UNITS = Path("/etc/systemd/system")


@dataclass(frozen=True)
class Run:
    command: tuple[str, ...]
    hint: str

    def describe(self) -> str:
        return f"run {shlex.join(self.command)}"

    def carry_out(self, standard_input: str | None = None) -> None:
        try:
            subprocess.run(self.command, input=standard_input, stdout=subprocess.DEVNULL, text=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise HostdError(
                f"'{shlex.join(self.command)}' failed; the steps before it are done. {self.hint}"
            ) from None


@dataclass(frozen=True)
class Write:
    path: Path
    text: str
    needs_sudo: bool = False

    def describe(self) -> str:
        settings = [line for line in self.text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
        verb = "replace" if self.path.exists() else "write"
        heading = f"{verb} {self.path}{' with sudo' if self.needs_sudo else ''}:\n"
        return heading + textwrap.indent("\n".join(settings), "    ")

    def carry_out(self) -> None:
        if self.needs_sudo:
            Run(("sudo", "tee", str(self.path)), "Without sudo, use 'hostd setup --user'.").carry_out(self.text)
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(self.text)
        except OSError as error:
            raise HostdError(f"cannot write {self.path}: {error.strerror}; check the folder's owner") from None


@dataclass(frozen=True)
class Change:
    """A change to the owner's own config, which is neither shown whole nor ever left half written."""

    path: Path
    text: str
    settings: Settings

    def describe(self) -> str:
        lines = (f"    {'.'.join(keys)}: {value}" for keys, value in self.settings.items())
        return "\n".join([f"change {self.path}:", *lines])

    def carry_out(self) -> None:
        target = self.path.resolve()
        copy = target.with_name(f"{target.name}.draft")
        try:
            copy.touch(mode=0o600)
            copy.write_text(self.text, encoding="utf-8")
            shutil.copymode(target, copy)
            copy.replace(target)
        except OSError as error:
            raise HostdError(f"cannot change {self.path}: {error.strerror}; make that change by hand") from None


Step = Run | Write | Change


def plan_setup(draft: Draft, settings: Settings, *, for_user: bool, starts: bool) -> list[Step]:
    is_root = os.geteuid() == 0
    if is_root and os.environ.get("SUDO_USER", "root") != "root":
        raise HostdError(
            "run 'hostd setup' without sudo, so that the daemon runs as you; it asks for sudo where it must"
        )
    owner = pwd.getpwuid(os.geteuid()).pw_name
    steps: list[Step] = []
    if draft.new_text:
        steps.append(Write(draft.path, draft.text_with(settings)))
    elif settings:
        steps.append(Change(draft.path, draft.text_with(settings), settings))

    unit = unit_text(draft.path, StateDir.find(), run_as=None if for_user else owner)
    needs_sudo = not for_user and not is_root
    units = config_home() / "systemd/user" if for_user else _SYSTEM_UNITS
    steps.append(Write(units / "hostd.service", unit, needs_sudo))
    if not starts:
        return steps

    scope = ("--user",) if for_user else ()
    systemctl = ("sudo",) * needs_sudo + ("systemctl", *scope)
    no_manager = "It needs a running systemd" + (" and a login session; else try --system." if for_user else ".")
    see_log = f"Stop any 'hostd serve' of your own, and see '{' '.join(['journalctl', *scope])} -u hostd'."
    steps += [Run((*systemctl, "daemon-reload"), no_manager), Run((*systemctl, "enable", "hostd"), no_manager)]
    steps.append(Run((*systemctl, "restart", "hostd"), see_log))
    if for_user:
        steps.append(Run(("loginctl", "enable-linger", owner), "Run it with sudo, or hostd stops when you log out."))
    return steps
