"""Passing signals on so that the command gets each exactly once.

The command shares the wrapper's process group, which keeps terminals, pipelines and job control working. So a signal
sent to the group, such as Ctrl-C, has reached it already, and one sent to the wrapper alone has not. The difference
matters: a second SIGINT makes ffmpeg abandon its output.
"""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hostd.machine import procfs

CANCEL = signal.SIGRTMIN + 7  # from the daemon: end the whole tree
RELAYED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
}
AWAITED = {*RELAYED, CANCEL, signal.SIGCHLD}
WITNESS_COMMAND = ("cat",)  # a child of every wrapper, and no part of what it runs


@contextmanager
def signals_held() -> Iterator[None]:
    """Keep signals pending, for `sigwait` to take, so that none ends the wrapper before it has written its result."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class GroupWitness:
    """An idle process in our group with its signals blocked: whatever is pending there was sent to the whole group."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._pid, self._lifeline = _start_witness()

    def also_got(self, signal_number: int) -> bool:
        pending = re.search(rb"ShdPnd:\s+(\w+)", procfs.read(self._pid, "status"))
        if pending and (fresh := {each for each in RELAYED if int(pending[1], 16) >> (each - 1) & 1}):
            self._seen |= fresh
            successor = _start_witness()  # only a new process has nothing pending
            self.close()
            self._pid, self._lifeline = successor
        was_seen = signal_number in self._seen
        self._seen.discard(signal_number)
        return was_seen

    def close(self) -> None:
        os.close(self._lifeline)
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)


def _start_witness() -> tuple[int, int]:
    """Return its PID and its lifeline. `cat` ends when that pipe closes, however the wrapper dies."""
    far_end, lifeline = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, far_end, 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    pid = os.posix_spawn("/bin/cat", WITNESS_COMMAND, {}, file_actions=streams, setsigmask=RELAYED)
    os.close(far_end)
    return pid, lifeline
