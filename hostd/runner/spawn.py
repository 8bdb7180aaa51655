"""The daemon's side of starting a wrapper."""

import os
import resource
import subprocess
import sys
from contextlib import suppress

from hostd.machine import procfs
from hostd.runner.folder import JobFolder

_FILES_FOR_JOBS = resource.getrlimit(resource.RLIMIT_NOFILE)  # programs that use select() break with more


def allow_many_files() -> None:
    """Each waiting caller costs the daemon two descriptors, and the usual limit is 1,024."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (_FILES_FOR_JOBS[1], _FILES_FOR_JOBS[1]))


class SpawnedWrapper:
    """A wrapper that runs nothing until `go`, which leaves time to record it. A job thus never runs twice."""

    def __init__(self, folder: JobFolder, module: str = "hostd.runner") -> None:
        folder.log.touch(mode=0o600)
        with folder.log.open("ab") as log:
            # Not asyncio's subprocess, which kills a child whose transport is closed.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, folder.path],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd="/",
                start_new_session=True,
            )
        resource.prlimit(self._process.pid, resource.RLIMIT_NOFILE, _FILES_FOR_JOBS)
        stat = procfs.stat(self._process.pid)
        assert stat  # an unreaped child always has one
        self.id = stat.id

    def go(self) -> None:
        assert self._process.stdin
        with self._process.stdin as gate, suppress(BrokenPipeError):
            os.write(gate.fileno(), b"\n")

    def call_off(self) -> None:
        self._process.kill()
        self._process.communicate()

    def reap(self) -> None:
        self._process.poll()
