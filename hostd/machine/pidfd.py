"""Waiting for and signalling a process that need not be a child, with no risk from a reused PID.

Every job's wrapper imports this, and asyncio would slow its start. So only the functions that wait import that.
"""

import ctypes
import errno
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from hostd.core.leases import ProcessId
from hostd.machine import procfs

# Called by number, because conda's Python is built without os.pidfd_open. They are the same on x86-64 and aarch64.
_PIDFD_SEND_SIGNAL = 424
_PIDFD_OPEN = 434

_libc = ctypes.CDLL(None, use_errno=True)


def _system_call(*arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@contextmanager
def _opened(process: ProcessId) -> Iterator[int | None]:
    try:
        pidfd = _system_call(_PIDFD_OPEN, process.pid, 0)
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
    import asyncio

    with _opened(process) as pidfd:
        if pidfd is None:
            return
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(pidfd, ended.set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(pidfd)


async def any_exited(processes: Iterable[ProcessId], longest_s: float | None = None) -> None:
    import asyncio

    async with asyncio.TaskGroup() as tasks:
        waits = [tasks.create_task(exited(each)) for each in processes]
        waits.append(tasks.create_task(asyncio.sleep(math.inf if longest_s is None else longest_s)))
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()


def send(process: ProcessId, signal_number: int) -> None:
    with _opened(process) as pidfd, suppress(ProcessLookupError):
        if pidfd is not None:
            _system_call(_PIDFD_SEND_SIGNAL, pidfd, signal_number, 0, 0)
