"""hostd's own processes. They are found with no help from the daemon, which may be gone or frozen."""

import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from hostd._paths import StateDir
from hostd.core.leases import ProcessId
from hostd.machine import procfs

_CREDENTIALS = struct.Struct("3i")  # pid, uid, gid


@dataclass(frozen=True)
class Wrapper:
    """The parent of a submitted job, or of a service that hostd runs by its command."""

    process: ProcessId
    name: str  # the service's, or the job's id
    is_service: bool

    @property
    def label(self) -> str:
        return f"the server {self.name}" if self.is_service else f"job {self.name}"


def wrappers(state: StateDir) -> list[Wrapper]:
    """Each has its log in the state folder as its output, which says whose it is."""
    found, services, jobs = [], state.services.resolve(), state.jobs.resolve()
    for pid in procfs.all_pids():
        with suppress(OSError):  # it is another user's, or has just ended
            if procfs.read(pid, "comm") == b"hostd-job\n" and (process := procfs.identify(pid)):
                folder = Path(f"/proc/{pid}/fd/1").readlink().parent
                if folder.parent in (services, jobs):
                    found.append(Wrapper(process, unquote(folder.name), folder.parent == services))
    return found


def daemon(state: StateDir) -> ProcessId | None:
    """Return the process that listens on the socket."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        probe.connect(str(state.socket))
        pid, *_ = _CREDENTIALS.unpack(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        return procfs.identify(pid)
    return None
