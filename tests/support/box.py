"""A real daemon with a state folder of its own, and the ways that users talk to it."""

import http.client
import json
import os
import re
import secrets
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import yaml

from hostd import Client, DaemonUnreachableError
from hostd.core.leases import ProcessId
from hostd.core.units import MIB
from hostd.machine import network, pidfd
from hostd.machine.meminfo import read_meminfo
from hostd.machine.procfs import boot_id, is_alive
from hostd.runner.signals import CANCEL

BIN = Path(sys.executable).parent
HOSTD = str(BIN / "hostd")
DATA = Path(__file__).parent.parent / "data"

_DAEMON_BYTES = 45 * MIB
# Below the ports that the kernel and hostd pick, so that neither takes one before its server binds it.
# Each run begins at a place of its own.
_PORTS = islice(cycle(range(12000, 20000)), secrets.randbelow(8000), None)


def until(condition, timeout_s=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def python(code):
    return [sys.executable, "-c", code]


def until_exists(path, then="true"):
    """A command that runs until the test creates `path`."""
    return ["sh", "-c", f'until [ -e "$0" ]; do sleep 0.02; done; {then}', str(path)]


def free_port():
    return next(port for port in _PORTS if network.is_free(port))


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def settle_memory():
    """After heavy freeing, per-CPU page lists hide free memory from MemAvailable for some seconds."""

    def hidden_bytes():
        pages = re.findall(r"count:\s+(\d+)", Path("/proc/zoneinfo").read_text())
        return sum(map(int, pages)) * os.sysconf("SC_PAGE_SIZE")

    until(lambda: hidden_bytes() < 50 * MIB * max(2, os.cpu_count()), timeout_s=60)


class Reply(NamedTuple):
    status: int
    body: object
    headers: http.client.HTTPMessage


# pytest's filterwarnings does not reach other processes, so their output is searched.
PYTHON_WARNING = re.compile(r"\.py:\d+: \w*Warning: ")


class Box:
    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.client = Client(state_dir=self.state)
        self.daemon = None
        self.config = {"listen": "127.0.0.1:0"}  # what `start` adds to
        self.prefix = []  # a command that each start of the daemon goes through
        self.env = os.environ | {
            "HOSTD_STATE_DIR": str(self.state),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "PATH": f"{folder / 'bin'}:{BIN}:{os.environ['PATH']}",
        }
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self.env.pop("INVOCATION_ID", None)  # or a daemon would take the tests' systemd unit for its own
        self._processes = []
        (folder / "bin").mkdir()

    def start(self, *, grantable_mib=None, prefix=(), **config):
        """Start the daemon. `grantable_mib` raises the floor until about that much is left."""
        if grantable_mib is not None:
            settle_memory()
            floor_bytes = read_meminfo().available_bytes - _DAEMON_BYTES - grantable_mib * MIB
            config["memory"] = {"floor": f"{floor_bytes}B"}
        (self.folder / "config.yaml").write_text(yaml.safe_dump(self.config | config))
        return self.restart(prefix)

    def restart(self, prefix=()):
        with (self.folder / "daemon.log").open("ab") as log:
            self.daemon = self.spawn([*self.prefix, *prefix, HOSTD, "serve", "--config", "config.yaml"], stderr=log)
        until(self._answers)
        return self

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.wait()

    def pretend_to_reboot(self):
        with closing(sqlite3.connect(self.state / "hostd.db")) as database, database:
            for table in ("jobs", "leases", "notes"):
                database.execute(f"UPDATE {table} SET record = replace(record, ?, 'an earlier boot')", [boot_id()])

    def spawn(self, command, **options):
        options = {"cwd": self.folder, "env": self.env, "stdin": subprocess.DEVNULL} | options
        self._processes.append(subprocess.Popen(command, **options))
        return self._processes[-1]

    def cli(self, *arguments, **options):
        options = {"cwd": self.folder, "env": self.env, "text": True, "timeout": 90} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        ran = subprocess.run([HOSTD, *map(str, arguments)], capture_output=True, **options)
        assert not PYTHON_WARNING.search(str(ran.stderr)), ran.stderr
        return ran

    def submit(self, command, **options):
        options = {"memory": "16MiB", "cwd": self.folder, "env": self.env} | options
        return self.client.submit(command, **options)["id"]

    def job_in(self, state, job_id="1"):
        return until(lambda: next((job for job in self.jobs() if (job["id"], job["state"]) == (job_id, state)), None))

    def outcome_of(self, job_id, timeout_s=30):
        """Wait for a job's end. If that does not come, fail with the job's reason."""
        with suppress(AssertionError):
            until(lambda: self.client.job(job_id)["outcome"], timeout_s)
        job = self.client.job(job_id)
        assert job["outcome"], f"job {job_id} is still {job['state']}: {job['reason']}"
        return job["outcome"]

    def jobs(self):
        return self.client.jobs(limit=1000)["jobs"]

    def memory(self):
        return self.client.status()["memory"]

    def leases(self):
        return self.client.status()["leases"]

    def output_of(self, job_id):
        return b"".join(self.client.log(job_id, follow=True)).decode()

    def install(self, name, script):
        """Put a program at the front of the PATH."""
        program = self.folder / "bin" / name
        program.write_text(script)
        program.chmod(0o755)
        return program

    def request(self, method, path, body=None, *, over_tcp=False, token=None):
        connection = http.client.HTTPConnection(self.client.status()["listen"] if over_tcp else "hostd")
        if not over_tcp:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self.state / "hostd.sock"))
        with closing(connection):
            sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path, sent, {"Authorization": f"Bearer {token}"} if token else {})
            response = connection.getresponse()
            is_json = "json" in response.headers.get("Content-Type", "")
            return Reply(response.status, json.load(response) if is_json else None, response.headers)

    def close(self):
        with suppress(DaemonUnreachableError):
            unfinished = [job["id"] for job in self.jobs() if job["state"] != "finished"]
            for job_id in unfinished:
                self.client.cancel(job_id)
            for job_id in unfinished:
                self.client.wait(job_id)
        if self.daemon and self.daemon.poll() is None:
            self.kill_daemon()  # before its services, which it would start again
        for wrapper in self._service_wrappers():
            pidfd.send(wrapper, CANCEL)
            until(lambda wrapper=wrapper: not is_alive(wrapper))
        for process in self._processes:
            with suppress(BrokenPipeError), process:  # which closes its pipes, and waits
                process.kill()

    def daemon_log(self):
        log = self.folder / "daemon.log"
        return log.read_text() if log.exists() else ""

    def service(self, name):
        return next(each for each in self.client.status()["services"] if each["name"] == name)

    def service_in(self, name, state, timeout_s=30, **fields):
        def look():
            seen = self.service(name)
            return seen if seen | fields | {"state": state} == seen else None

        return until(look, timeout_s)

    def service_waits(self, name, code):
        """One reading can give another reason, as when NVML is late."""
        until(lambda: (self.service(name)["reason"] or {}).get("code") == code)

    def _service_wrappers(self):
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.state / "hostd.db")) as database:
            notes = database.execute("SELECT record FROM notes WHERE key LIKE 'service %'")
            return [ProcessId(**wrapper) for [note] in notes if (wrapper := json.loads(note)["wrapper"])]
        return []

    def _answers(self):
        assert self.daemon.poll() is None, self.daemon_log()
        with suppress(DaemonUnreachableError):
            status = self.client.status()
            # The daemon itself waits only a second for NVML, and then refuses GPU work until it has answered.
            if status["memory"]["kind"] != "unknown" or (self.folder / "nvml/hang").exists():
                return status
        return None
