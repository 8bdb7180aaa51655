"""The guest as a test uses it: its owner's shell, and hostd under a real unit."""

import base64
import json
import shlex
import time
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import yaml

from tests.guest.machine import Machine, Result

HOME = "/home/owner"
WORK = f"{HOME}/work"  # where jobs and the owner's scripts run. It is emptied between tests
STATE = f"{HOME}/.local/state/hostd"
CONFIG = f"{HOME}/.config/hostd/config.yaml"
USER_UNITS = f"{HOME}/.config/systemd/user"
SYSTEM_UNITS = "/etc/systemd/system"

_JOB_ENV = {"PATH": "/usr/local/bin:/usr/bin", "HOME": HOME, "XDG_RUNTIME_DIR": "/run/user/1000"}


class Guest:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.scope = "user"  # of hostd's unit
        self._units: dict[str, str] = {}

    def run(self, script: str, who: str = "owner", timeout_s: float = 120) -> Result:
        """Run a script with `bash -e`, as "root", as "owner", or as the owner in a "login" that ends with it."""
        return self.machine.ask(script if who == "root" else f"cd {WORK}\n{script}", who, timeout_s)

    def root(self, script: str, timeout_s: float = 120) -> str:
        """Return the output of a script that must succeed."""
        return _output(script, self.run(script, "root", timeout_s))

    def owner(self, script: str, timeout_s: float = 120) -> str:
        return _output(script, self.run(script, "owner", timeout_s))

    def login(self, script: str, timeout_s: float = 120) -> str:
        return _output(script, self.run(script, "login", timeout_s))

    def succeeds(self, script: str, who: str = "owner") -> bool:
        return self.run(script, who).code == 0

    def write(self, path: str, text: str, mode: str = "644") -> str:
        """Write a file, which is the owner's if it is in their home, and return its path. That starts in WORK."""
        target = PurePosixPath(WORK, path)
        file, folder = shlex.quote(str(target)), shlex.quote(str(target.parent))
        encoded = base64.b64encode(text.encode()).decode()
        run = self.owner if target.is_relative_to(HOME) else self.root
        run(f"mkdir -p {folder}; base64 -d >{file} <<<'{encoded}'; chmod {mode} {file}")
        return str(target)

    def until(self, condition: Callable[[], Any] | str, timeout_s: float = 240) -> Any:
        """Return a condition's first true value. A string is a script of the owner's, which must succeed."""
        look = (lambda: self.succeeds(condition)) if isinstance(condition, str) else condition
        deadline = time.monotonic() + timeout_s
        while not (value := look()):
            assert time.monotonic() < deadline, f"this never held: {condition}"
            time.sleep(1.5)  # each look takes the emulated CPUs from what is awaited
        return value

    def systemctl(self, arguments: str, scope: str | None = None) -> str:
        """Ask the manager that hostd runs under, or that of `scope`."""
        if (scope or self.scope) == "user":
            return self.owner(f"systemctl --user {arguments}")
        return self.root(f"systemctl {arguments}")

    def add_unit(self, name: str, text: str, scope: str = "system") -> None:
        """Install a unit, such as "vllm.service", until the test ends."""
        self.write(f"{USER_UNITS if scope == 'user' else SYSTEM_UNITS}/{name}", text)
        self.systemctl("daemon-reload", scope)

    def configure(self, **config: Any) -> None:
        self.write(CONFIG, yaml.safe_dump({"listen": "off"} | config, sort_keys=False))

    def start(self, scope: str = "user", **config: Any) -> "Guest":
        """Write the config, and start or restart the daemon under the unit that `hostd setup` writes."""
        self.configure(**config)
        self.scope = scope
        if scope not in self._units:
            self._units[scope] = self.owner(f"/opt/hostd/venv/bin/python /opt/hostd/print_unit.py {scope}")
        self.write(f"{USER_UNITS if scope == 'user' else SYSTEM_UNITS}/hostd.service", self._units[scope])
        self.systemctl("enable hostd")
        self.systemctl("restart hostd")
        return self

    def reboot(self) -> None:
        self.machine.reboot()
        self._wait_for_daemon()

    def cut_power(self) -> None:
        self.machine.cut_power()
        self._wait_for_daemon()

    def http(self, method: str, url: str, body: object = None, timeout_s: float = 120) -> tuple[int, Any]:
        """Return the status, which is 0 for no answer, and the body. A bare path goes to hostd's socket."""
        where = ["--unix-socket", f"{STATE}/hostd.sock", f"http://hostd{url}"] if url.startswith("/") else [url]
        sent = [] if body is None else ["--json", json.dumps(body)]
        curl = ["curl", "-s", "-m", str(timeout_s), "-w", r"\n%{http_code} %{content_type}", "-X", method]
        reply = self.run(shlex.join([*curl, *sent, *where]), "root", timeout_s + 10)
        text, _, last = reply.out.rpartition("\n")
        status, _, kind = last.partition(" ")
        return int(status), json.loads(text) if "json" in kind else text

    def api(self, method: str, path: str, body: object = None) -> Any:
        status, reply = self.http(method, path, body)
        assert 200 <= status < 300, f"{method} {path}: {status} {reply}"
        return reply

    def status(self) -> dict:
        return self.api("GET", "/v1/status")

    def submit(self, command: list[str] | str, **fields: Any) -> str:
        """Queue a command, or a script for bash, and return the job's id."""
        words = ["bash", "-c", command] if isinstance(command, str) else command
        request = {"kind": "command", "command": words, "memory": "32MiB", "cwd": WORK, "env": _JOB_ENV} | fields
        return self.api("POST", "/v1/jobs", request)["id"]

    def job(self, job_id: str) -> dict:
        return self.api("GET", f"/v1/jobs/{job_id}")

    def job_in(self, state: str, job_id: str, timeout_s: float = 240) -> dict:
        return self._until_it_has(lambda: self.job(job_id), {"state": state}, timeout_s)

    def outcome_of(self, job_id: str, timeout_s: float = 240) -> str:
        return self.job_in("finished", job_id, timeout_s)["outcome"]

    def output_of(self, job_id: str) -> str:
        """Return what the job has printed so far."""
        return self.api("GET", f"/v1/jobs/{job_id}/log")

    def service(self, name: str) -> dict:
        return next((each for each in self.status()["services"] if each["name"] == name), {})

    def service_in(self, name: str, state: str, timeout_s: float = 240, **fields: Any) -> dict:
        return self._until_it_has(lambda: self.service(name), {"state": state} | fields, timeout_s)

    def daemon_log(self) -> str:
        """Return what the daemon has logged in this test."""
        return self.root(f"journalctl -q -o cat --since @$(stat -c %Y /var/lib/test-began) {_DAEMON_LINES}")

    def clean(self) -> None:
        """End the daemon, and every job, container and unit of the owner's or a test's. Forget hostd's state."""
        self.root("/opt/hostd/clean.sh", timeout_s=240)
        self.scope = "user"

    def _wait_for_daemon(self) -> None:
        self.until(lambda: self.http("GET", "/v1/status")[0] == 200, timeout_s=180)

    def _until_it_has(self, read: Callable[[], dict], fields: dict, timeout_s: float) -> dict:
        try:
            return self.until(lambda: seen if (seen := read()) | fields == seen else None, timeout_s)
        except AssertionError:
            raise AssertionError(f"it never had {fields}: {read()}") from None


_DAEMON_LINES = "_SYSTEMD_UNIT=hostd.service + _SYSTEMD_USER_UNIT=hostd.service + UNIT=hostd.service"


def _output(script: str, result: Result) -> str:
    assert result.code == 0, f"{script}\nexited with {result.code}:\n{result.out}{result.err}"
    return result.out.strip()
