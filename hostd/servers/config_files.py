"""The options of a server that reads its command line with argparse, and more of them from a `--config` file."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from hostd.machine.processes import Process
from hostd.servers.command_lines import long_options

_LARGEST_FILE_BYTES = 64 * 1024
_FALSE = ("false", "False", "no", "off")


def options_with_file(
    process: Process, arguments: tuple[str, ...], shortest_forms: Mapping[str, str]
) -> tuple[dict[str, str], bool]:
    """Return them by their full names, and whether that is all of them. `shortest_forms` are their abbreviations."""
    given = long_options(arguments)
    # These servers look for the word `--config` itself, and so ignore `--config=FILE`.
    from_file = _read(process, given["config"]) if "--config" in arguments else {}
    options = {}
    for name, value in ((from_file or {}) | given).items():
        matches = (full for full, short in shortest_forms.items() if name.startswith(short) and full.startswith(name))
        options[next(matches, name)] = value
    has_variable = any("$" in word for word in arguments)  # which may stand for any option
    return options, from_file is not None and not has_variable


def _read(process: Process, name: str) -> dict[str, str] | None:
    """Return None if the file cannot be read from here."""
    as_the_server_sees_it = Path(f"/proc/{process.pid}/{'root' if name.startswith('/') else 'cwd/'}{name}")
    is_on_host = name.startswith("/") and process.container_id is None
    file = Path(name) if is_on_host else as_the_server_sees_it
    try:
        if not file.is_file() or file.stat().st_size > _LARGEST_FILE_BYTES:
            return None
        options = yaml.load(file.read_bytes(), yaml.BaseLoader)  # every value stays text
        return {key.replace("_", "-"): _as_text(value) for key, value in options.items() if value not in _FALSE}
    except (OSError, yaml.YAMLError, AttributeError, ValueError, RecursionError):
        return None


def _as_text(value: object) -> str:
    """Of a nested value, only the first level is shown, since aliases can make the rest vast."""
    if isinstance(value, dict):
        return " ".join(f"{key}={each}" if isinstance(each, str) else key for key, each in value.items())
    return value if isinstance(value, str) else ""
