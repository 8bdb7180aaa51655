"""The daemon's side of starting a wrapper."""

import json
import os
import resource
import subprocess
import sys
from contextlib import suppress
from typing import IO

from hostd.machine import procfs
from hostd.runner.folder import JobFolder

_USUAL_MODULE = "hostd.runner"
_FILES_FOR_JOBS = resource.getrlimit(resource.RLIMIT_NOFILE)  # programs that use select() break with more


def allow_many_files() -> None:
    """Each waiting caller costs the daemon two descriptors, and the usual limit is 1,024."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (_FILES_FOR_JOBS[1], _FILES_FOR_JOBS[1]))


class Spare:
    """A wrapper with no job yet. Python takes far longer to start than all else between two jobs."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def replenish(self) -> None:
        with suppress(OSError):  # the next job then starts a wrapper of its own
            self._process = self._process or _start([_USUAL_MODULE], subprocess.DEVNULL)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

    def assign(self, folder: JobFolder) -> subprocess.Popen[bytes] | None:
        process, self._process = self._process, None
        if process is None or process.poll() is not None:
            return None
        _tell(process, json.dumps(str(folder.path)))
        return process


class SpawnedWrapper:
    """A wrapper that runs nothing until `go`, which leaves time to record it. A job thus never runs twice."""

    def __init__(self, folder: JobFolder, module: str = _USUAL_MODULE, spare: Spare | None = None) -> None:
        folder.log.touch(mode=0o600)
        with folder.log.open("ab") as log:
            ready = spare.assign(folder) if spare and module == _USUAL_MODULE else None
            self._process = ready or _start([module, str(folder.path)], log)
        resource.prlimit(self._process.pid, resource.RLIMIT_NOFILE, _FILES_FOR_JOBS)
        stat = procfs.stat(self._process.pid)
        assert stat  # an unreaped child always has one
        self.id = stat.id

    def go(self) -> None:
        assert self._process.stdin
        with self._process.stdin:
            _tell(self._process, "")

    def call_off(self) -> None:
        self._process.kill()
        self._process.communicate()

    def reap(self) -> None:
        self._process.poll()


def _start(arguments: list[str], output: IO[bytes] | int) -> subprocess.Popen[bytes]:
    # Not asyncio's subprocess, which kills a child whose transport is closed.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", *arguments],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        cwd="/",
        start_new_session=True,
    )


def _tell(process: subprocess.Popen[bytes], line: str) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), f"{line}\n".encode())
