"""What uninstalling consists of. As in setup, each step can say what it will do before it does it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hostd.errors import HostdError
from hostd.setup.installed import Unit, is_lingering
from hostd.setup.removal import processes, stopping
from hostd.setup.removal.installation import Installation
from hostd.setup.steps import Run


@dataclass(frozen=True)
class Removal:
    """Its steps, by what a failure means."""

    of_work: list[stopping.Act]  # one that fails leaves something running, which is then named
    of_daemon: list[Run | stopping.Act]  # one that fails ends it, or a daemon could be left with no unit
    tidying: list[Run | stopping.Act]  # one that fails is left to the owner
    has_asked_the_daemon: bool

    @property
    def steps(self) -> list[Run | stopping.Act]:
        return [*self.of_work, *self.of_daemon, *self.tidying]

    def carry_out(self, warn: Callable[[HostdError], None]) -> bool:
        """Return whether every step succeeded."""
        is_whole = True
        for step in self.steps:
            try:
                step.carry_out()
            except HostdError as error:
                if step in self.of_daemon:
                    raise
                warn(error)
                is_whole = False
        return is_whole


def plan_removal(installation: Installation, *, stops_work: bool) -> Removal:
    try:
        of_work, has_asked = stopping.through_the_daemon(installation, stops_work=stops_work), True
    except HostdError:
        of_work, has_asked = [], False
    of_daemon: list[Run | stopping.Act] = [step for unit in installation.units for step in _of_unit(unit, installation)]
    if (daemon := processes.daemon(installation.state)) and not of_daemon:
        of_daemon.append(stopping.ending_the_daemon(daemon))
    is_work_running = bool(processes.wrappers(installation.state))
    tidying: list[Run | stopping.Act] = []
    if stops_work and (has_asked or is_work_running):
        tidying.append(stopping.ending_wrappers(installation, names_them=not has_asked))
    if rule := installation.polkit_rule:
        tidying.append(Run((*installation.sudo, "rm", "-f", str(rule)), "Run it as root."))
    # Without lingering, a logout ends all that runs under the owner's manager.
    may_stop_lingering = installation.has_turned_on_lingering and (stops_work or not is_work_running)
    if may_stop_lingering and is_lingering(installation.owner):
        sudo = () if all(each.for_user for each in installation.units) else installation.sudo
        tidying.append(Run((*sudo, "loginctl", "disable-linger", installation.owner), "Run it with sudo."))
    return Removal(of_work, of_daemon, tidying, has_asked)


def _of_unit(unit: Unit, installation: Installation) -> Iterator[Run]:
    sudo = () if unit.for_user else installation.sudo
    systemctl = ("systemctl", "--user") if unit.for_user else (*sudo, "systemctl")
    hint = f"It needs a running systemd{' and a login session' * unit.for_user}. With none, delete {unit.path} first."
    yield Run((*systemctl, "disable", "--now", "hostd"), hint)
    if unit.is_from_setup:
        yield Run((*sudo, "rm", str(unit.path)), "Delete it yourself, and run this again.")
        yield Run((*systemctl, "daemon-reload"), "Run this again for the rest.")
