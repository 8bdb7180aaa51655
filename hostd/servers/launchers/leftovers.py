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
    return tuple(
        each.id
        for each in younger
        if each.session_id == session_id or os.fsencode(mark) in procfs.read(each.id.pid, "environ").split(b"\0")
    )
