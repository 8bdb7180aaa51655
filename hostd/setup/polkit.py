"""The polkit rule that lets the daemon start, stop and kill the system units that the config names."""

import json
from pathlib import Path

from hostd.config import Config

_SUFFIXES = (".service", ".socket", ".target", ".mount", ".automount", ".swap", ".path", ".timer", ".slice", ".scope")

_RULE = """\
// Written by `hostd setup`, from the `unit` of each service in hostd's config.
polkit.addRule(function (action, subject) {{
    if (action.id == "org.freedesktop.systemd1.manage-units" &&
        subject.user == {owner} &&
        ["start", "stop", "restart", "kill"].indexOf(action.lookup("verb")) >= 0 &&
        {units}.indexOf(action.lookup("unit")) >= 0) {{
        return polkit.Result.YES;
    }}
}});
"""


def rule_path(owner: str) -> Path:
    return Path(f"/etc/polkit-1/rules.d/50-hostd-{owner}.rules")


def rule_text(owner: str, config: Config) -> str | None:
    """Return None if the config names no system unit."""
    names = {each.unit for each in config.services.values() if each.unit and each.unit_scope == "system"}
    units = sorted({name if name.endswith(_SUFFIXES) else f"{name}.service" for name in names})  # as polkit is asked
    return _RULE.format(owner=json.dumps(owner), units=json.dumps(units)) if units else None
