"""Waiting for and signalling a process that need not be a child, with no risk from a reused PID."""

import asyncio
import errno
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hostd.core.leases import ProcessId
from hostd.machine import procfs


@contextmanager
def _opened(process: ProcessId) -> Iterator[int | None]:
    try:
        pidfd = os.pidfd_open(process.pid)
    except OSError as error:
        if error.errno not in (errno.ESRCH, errno.ENOENT, errno.EINVAL):  # the last two: its number is now a thread's
            raise
        yield None
        return
    try:
        yield pidfd if procfs.is_alive(process) else None  # checked after opening, so the pidfd is that process's
    finally:
        os.close(pidfd)


async def exited(process: ProcessId) -> None:
    with _opened(process) as pidfd:
        if pidfd is None:
            return
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(pidfd, ended.set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(pidfd)


def send(process: ProcessId, signal_number: int) -> None:
    with _opened(process) as pidfd, suppress(ProcessLookupError):
        if pidfd is not None:
            signal.pidfd_send_signal(pidfd, signal_number)
