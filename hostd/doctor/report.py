"""The file for a bug report.

Secrets stay out in two ways. It is built from chosen facts, so it never holds the config, a command line, a job, a
token or a finding's quote. What free text it does hold is then cleaned of all that this process knows to be private.
"""

import json
import os
import platform
import pwd
import re
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hostd import __version__
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import Finding, Findings
from hostd.errors import HostdError
from hostd.machine.procfs import sizes_in

_URL = re.compile(r"\b([a-z][a-z0-9+]*://)\S+", re.IGNORECASE)
_SHORTEST_VALUE = 6  # hiding every "1" or "true" would leave nothing to read
_SERVICE_FACTS = ("kind", "state", "pool", "used_bytes", "share", "share_bytes", "promised_bytes")


def as_records(findings: Findings) -> list[dict[str, Any]]:
    return [{"name": name, **asdict(finding)} for name, finding in findings]


def write_report(evidence: Evidence, checks: Findings, experiments: Findings) -> Path:
    private, view = _private_words(), evidence.view
    report = {
        "hostd": __version__,
        "python": platform.python_version(),
        "kernel": platform.release(),
        "architecture": platform.machine(),
        "cpus": os.cpu_count(),
        "gpus": [gpu.name for gpu in evidence.gpus.gpus or ()],
        "meminfo_bytes": sizes_in(Path("/proc/meminfo").read_bytes()),
        "ledger": view and view.memory,
        "services": view and [{key: dict(each).get(key) for key in _SERVICE_FACTS} for each in view.services],
        "checks": as_records([(name, _public(finding, private)) for name, finding in checks]),
        "experiments": as_records([(name, _public(finding, private)) for name, finding in experiments]),
    }
    path = Path(time.strftime("hostd-report-%Y%m%d-%H%M%S.json"))
    try:
        path.write_text(json.dumps(report, indent=2) + "\n")
    except OSError as error:
        raise HostdError(f"cannot write {path}: {error.strerror}; run this in a folder that you can write to") from None
    return path


def cleaned(text: str, placeholders: Mapping[str, str]) -> str:
    """Hide all of a URL but its scheme, and then replace each private word by its placeholder."""
    longest_first = sorted(filter(None, placeholders), key=len, reverse=True)
    words = "|".join(map(_pattern, longest_first)) or "(?!)"
    return re.sub(words, lambda word: placeholders[word[0]], _URL.sub(r"\1***", text))


def _pattern(word: str) -> str:
    """A short name such as `al` is hidden only where it is not part of another word."""
    return re.escape(word) if len(word) >= _SHORTEST_VALUE else rf"(?<![a-zA-Z]){re.escape(word)}(?![a-zA-Z])"


def _public(finding: Finding, private: Mapping[str, str]) -> Finding:
    remedy = finding.remedy and cleaned(finding.remedy, private)
    return replace(finding, message=cleaned(finding.message, private), remedy=remedy, quote=None)


def _private_words() -> dict[str, str]:
    words = {value: f"${name}" for name, value in os.environ.items() if len(value) >= _SHORTEST_VALUE}
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    with suppress(KeyError):  # a container's user may have no name
        users.append(pwd.getpwuid(os.getuid()).pw_name)
    return words | {socket.gethostname(): "$HOSTNAME"} | dict.fromkeys(users, "$USER")
