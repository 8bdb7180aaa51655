"""What a service's command left running when its wrapper ended, such as vLLM's engine after a crash."""

import os

from hostd.core.leases import ProcessId
from hostd.machine import procfs


def left_by(wrapper: ProcessId, mark: str) -> tuple[ProcessId, ...]:
    """A process may leave the wrapper's session, or write its title over its environment. Few do both. This blocks."""
    now_there = procfs.stat(wrapper.pid)
    session_id = wrapper.pid if now_there is None or now_there.id == wrapper else None  # a PID can be reused
    younger = (
        each
        for each in filter(None, map(procfs.stat, procfs.all_pids() - {os.getpid()}))
        if each.is_alive and each.id.boot_id == wrapper.boot_id and each.id.start_ticks >= wrapper.start_ticks
    )
    return tuple(each.id for each in younger if each.session_id == session_id or _has_strayed(each, mark))


def _has_strayed(process: procfs.Stat, mark: str) -> bool:
    """A job that the server submitted has its environment too, but in the session of a wrapper that does not."""
    leader = procfs.identify(process.session_id)
    return _has_mark(process.id.pid, mark) and (leader is None or _has_mark(leader.pid, mark))


def _has_mark(pid: int, mark: str) -> bool:
    return os.fsencode(mark) in procfs.read(pid, "environ").split(b"\0")
