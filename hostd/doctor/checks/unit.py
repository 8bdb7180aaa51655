"""The systemd unit, as systemd has it: with the owner's overrides."""

from collections.abc import Iterator
from contextlib import suppress
from os import getuid

from hostd.doctor.children import ChildError, run
from hostd.doctor.evidence import PATIENCE_S, Evidence
from hostd.doctor.finding import Finding, NotTestedError

# Each setting that jobs depend on, with what goes wrong without it.
_NEEDED = {
    "KillMode": ("process", "stopping the daemon kills its jobs"),
    "OOMPolicy": ("continue", "one job that the kernel kills stops the daemon"),
    "PrivateDevices": ("no", "jobs cannot see the GPU"),
}
_ASKED = ",".join(["LoadState", "ActiveState", "UnitFileState", *_NEEDED])


def unit(evidence: Evidence) -> Iterator[Finding]:
    answers = {scope: settings for scope in ("user", "system") if (settings := _settings(scope))}
    if not answers:
        raise NotTestedError("systemd does not answer")
    installed = {scope: settings for scope, settings in answers.items() if settings.get("LoadState") != "not-found"}
    if not installed:
        yield Finding("warning", "there is none, so hostd does not start with the box", "run 'hostd setup'")
    enabled = {scope: settings for scope, settings in installed.items() if settings.get("UnitFileState") == "enabled"}
    if len(enabled) > 1:
        remedy = "run 'hostd setup --user' or 'hostd setup --system', which disables the other"
        yield Finding("problem", "a user unit and a system unit are both enabled, and only one can run", remedy)
    for scope, settings in (enabled or installed).items():  # setup leaves the other kind there, disabled
        yield from list(_faults(scope, settings)) or [Finding("ok", f"the {scope} unit is enabled and active")]


def _settings(scope: str) -> dict[str, str]:
    with suppress(ChildError, TimeoutError):
        shown = run(["systemctl", f"--{scope}", "show", f"--property={_ASKED}", "hostd.service"], PATIENCE_S)
        return dict(line.partition("=")[::2] for line in shown.splitlines())
    return {}


def _faults(scope: str, settings: dict[str, str]) -> Iterator[Finding]:
    systemctl = "systemctl --user" if scope == "user" else "sudo systemctl"
    if settings.get("LoadState") != "loaded":
        remedy = f"see '{systemctl} status hostd', or write it again with 'hostd setup --{scope}'"
        yield Finding("problem", f"the {scope} unit is {settings.get('LoadState')}", remedy)
        return
    for name, (needed, harm) in _NEEDED.items():
        if settings.get(name, needed) != needed:
            remedy = f"set {name}={needed} under [Service] in '{systemctl} edit hostd'"
            yield Finding("problem", f"the {scope} unit has {name}={settings[name]}, so {harm}", remedy)
    if (state := settings.get("ActiveState")) != "active":
        remedy = f"see why in '{systemctl} status hostd', then run '{systemctl} restart hostd'"
        yield Finding("warning" if state == "inactive" else "problem", f"the {scope} unit is {state}", remedy)
    if settings.get("UnitFileState") != "enabled":
        yield Finding("warning", f"the {scope} unit does not start with the box", f"run '{systemctl} enable hostd'")
    if not _lingers():
        harm = "the user unit stops" if scope == "user" else "jobs lose their files in /dev/shm"
        yield Finding("warning", f"{harm} when you log out", "run 'loginctl enable-linger'")


def _lingers() -> bool:
    """logind knows a user who is logged out only if they linger."""
    with suppress(ChildError):
        return run(["loginctl", "show-user", "--property=Linger", str(getuid())], PATIENCE_S).strip() == "Linger=yes"
    return False
