"""What setting up consists of. Each step can say what it will do before it does it."""

import os
import pwd
import shlex
import shutil
import subprocess
import sys
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from hostd._paths import StateDir
from hostd.config import Config
from hostd.errors import HostdError
from hostd.setup import polkit
from hostd.setup.draft import Draft, Settings
from hostd.setup.installed import Addition, additions_in, is_lingering, unit_folder, units_of
from hostd.setup.templates import unit_text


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


@dataclass(frozen=True)
class Permit:
    """Writes a polkit rule. hostd works without it, so an owner with no sudo is only warned."""

    path: Path
    text: str

    def describe(self) -> str:
        heading = f"write {self.path} with sudo, so that hostd may start and stop these units:\n"
        return heading + textwrap.indent(self.text.rstrip(), "    ")

    def carry_out(self) -> None:
        command = ("sudo", "install", "--mode=644", "/dev/stdin", str(self.path))  # polkitd does not run as root
        try:
            Run(command, "Until that rule is there, hostd cannot start or stop those units.").carry_out(self.text)
        except HostdError as error:
            print(f"warning: {error}", file=sys.stderr)


Step = Run | Write | Change | Permit


def owner_name(command: str) -> str:
    if os.geteuid() == 0 and os.environ.get("SUDO_USER", "root") != "root":
        raise HostdError(
            f"run 'hostd {command}' without sudo, since the daemon runs as you; it asks for sudo where it must"
        )
    return pwd.getpwuid(os.geteuid()).pw_name


def plan_setup(draft: Draft, settings: Settings, *, for_user: bool, starts: bool) -> list[Step]:
    owner, is_root = owner_name("setup"), os.geteuid() == 0
    steps: list[Step] = []
    if draft.new_text:
        steps.append(Write(draft.path, draft.text_with(settings)))
    elif settings:
        steps.append(Change(draft.path, draft.text_with(settings), settings))

    rule = None if is_root else polkit.rule_text(owner, _config_with(draft, settings))
    additions = additions_in(units_of(owner))  # an earlier setup's, which this one must not forget
    additions |= {Addition.POLKIT_RULE} if rule else set()
    additions |= {Addition.LINGERING} if starts and not is_lingering(owner) else set()
    unit = unit_text(draft.path, StateDir.find(), run_as=None if for_user else owner)
    unit += "".join(f"\n{each}\n" for each in sorted(additions))
    steps.append(Write(unit_folder(for_user=for_user) / "hostd.service", unit, needs_sudo=not (for_user or is_root)))
    if rule:
        steps.append(Permit(polkit.rule_path(owner), rule))
    if starts:
        steps += _starting(owner, for_user=for_user, sudo=() if is_root else ("sudo",))
    return steps


def _starting(owner: str, *, for_user: bool, sudo: tuple[str, ...]) -> list[Step]:
    as_user, as_system = ("systemctl", "--user"), (*sudo, "systemctl")
    systemctl, other = (as_user, as_system) if for_user else (as_system, as_user)
    no_manager = "It needs a running systemd" + (" and a login session; else try --system." if for_user else ".")
    see_log = f"Stop any 'hostd serve' of your own, and see 'journalctl{' --user' * for_user} -u hostd'."
    steps: list[Step] = [Run((*systemctl, "daemon-reload"), no_manager)]
    if link := _enabling_link(owner, for_user=not for_user):
        hint = f"Only one of the two units can run; stop that one, delete {link}, and run setup again."
        steps.append(Run((*other, "disable", "--now", "hostd"), hint))
    steps += [Run((*systemctl, "enable", "hostd"), no_manager), Run((*systemctl, "restart", "hostd"), see_log)]
    linger = ("loginctl", "enable-linger", owner)
    if for_user:
        return [*steps, Run(linger, "Run it with sudo, or hostd stops when you log out.")]
    return [*steps, Run((*sudo, *linger), "Without it, logging out deletes the files that jobs keep in /dev/shm.")]


def _enabling_link(owner: str, *, for_user: bool) -> Path | None:
    """Return the link that starts the owner's unit of that kind. A system unit may be another user's."""
    link = unit_folder(for_user=for_user) / f"{'default' if for_user else 'multi-user'}.target.wants/hostd.service"
    with suppress(OSError):
        if f"User={owner}" in link.read_text().splitlines() or for_user:
            return link
    return None


def _config_with(draft: Draft, settings: Settings) -> Config:
    if not settings:
        return draft.config
    return Config.model_validate(yaml.safe_load(draft.text_with(settings).replace("\t", " ")))
