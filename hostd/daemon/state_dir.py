"""Taking charge of the state folder, and keeping any second daemon out: two ledgers would grant memory twice.

A lock in the folder goes when the folder is deleted. So the daemon also holds a mark outside the file system: an empty
memfd, named after the folder's path, which a newcomer looks for among its own user's processes. Unlike the name of an
abstract socket, that is nothing that another user could take first.
"""

import fcntl
import hashlib
import logging
import os
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from hostd._paths import StateDir
from hostd.errors import HostdError
from hostd.machine import memfd, procfs

_log = logging.getLogger(__name__)

_LONGEST_SOCKET_PATH = 107


class Ownership:
    def __init__(self, state: StateDir) -> None:
        if len(os.fsencode(state.socket)) > _LONGEST_SOCKET_PATH:
            raise HostdError(f"{state.socket} is too long for a socket; set HOSTD_STATE_DIR to a shorter path")
        self._state = state
        self._held = ExitStack()
        self._lock_inode: int | None = None
        marks = {_mark_of(path) for path in (state.path, os.path.realpath(state.path))}
        if any(_holds_any(pid, marks) for pid in procfs.all_pids()):
            raise self._taken()
        self.lock()
        for mark in marks:
            with suppress(OSError):  # the lock still keeps a second daemon out, while the folder is there
                self._held.callback(os.close, memfd.create(mark))

    @property
    def is_locked(self) -> bool:
        return self._state.lock.exists() and self._state.lock.stat().st_ino == self._lock_inode

    def lock(self) -> None:
        """Make the folder, keep it private, and lock it."""
        state = self._state
        try:
            state.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            state.path.chmod(0o700)
            _set_aside_misfits(state)
            state.lock.touch(mode=0o600)
            with ExitStack() as opened:
                fcntl.flock(file := opened.enter_context(state.lock.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._lock_inode = os.fstat(file.fileno()).st_ino
                self._held.push(opened.pop_all())
        except BlockingIOError:
            raise self._taken() from None
        except OSError as error:
            fix = "set HOSTD_STATE_DIR to a folder of your own"
            raise HostdError(f"cannot use {state.path}: {error.strerror}; {fix}") from None

    def close(self) -> None:
        self._held.close()

    def _taken(self) -> HostdError:
        return HostdError(f"another hostd is already serving {self._state.path}; use that one, or stop it first")


def _mark_of(path: Path | str) -> str:
    return f"hostd-{hashlib.sha256(os.fsencode(path)).hexdigest()}"


def _holds_any(pid: int, marks: Collection[str]) -> bool:
    links, descriptors = {f"/memfd:{mark} (deleted)" for mark in marks}, Path(f"/proc/{pid}/fd")
    with suppress(OSError):
        for descriptor in descriptors.iterdir() if descriptors.stat().st_uid == os.geteuid() else ():
            with suppress(OSError):  # it has just been closed
                if str(descriptor.readlink()) in links:
                    return True
    return False


def _set_aside_misfits(state: StateDir) -> None:
    """A folder where a file belongs could never be replaced, and to open a FIFO would block for good."""
    files = (state.token, state.lock, state.ffmpeg_name, state.known_models, state.tunings, state.schedules)
    journals = (Path(f"{state.database}{suffix}") for suffix in ("-wal", "-shm"))
    misfits = [each for each in (*files, *journals, state.database, state.black_box) if not each.is_file()]
    misfits += [each for each in (state.jobs, state.services, state.spool) if not each.is_dir()]
    misfits += [state.socket] * state.socket.is_dir()
    for path in filter(Path.exists, misfits):
        aside = path.replace(f"{path}.damaged-{path.stat().st_ino}")
        _log.warning("%s is the wrong kind of file, and has been moved to %s", path, aside.name)
