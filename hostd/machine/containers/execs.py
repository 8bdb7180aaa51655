"""What `docker exec` started. The engine cannot stop it, and it outlives the client that asked for it."""

import re
from contextlib import suppress

from hostd.core.leases import Container, ProcessId
from hostd.machine import procfs
from hostd.machine.commands import CommandError
from hostd.machine.containers import engine
from hostd.machine.containers.calls import EngineCall

# Run inside the container and as the same user, since nobody else may read a process's environment.
_LIST_MARKED = 'for file in /proc/[0-9]*/environ; do case $(cat "$file") in *"$0"*) echo "$file";; esac; done'


async def find(call: EngineCall, name_or_id: str, mark: str) -> Container | None:
    """Return the oldest process that has `mark` in its environment, as a container of its own."""
    host = await engine.find_running(name_or_id, call.engine)
    if host is None:
        return None
    as_user = [f"--user={user}" for user in call.values("u", "user")]
    with suppress(CommandError):
        listed = await engine.ask(call.engine, "exec", *as_user, host.id, "sh", "-c", _LIST_MARKED, mark)
        marked = set(map(int, re.findall(r"/proc/(\d+)/", listed)))
        found = [each for each in procfs.in_container(host.id) if procfs.innermost_pid(each.pid) in marked]
        stats = filter(None, (procfs.stat(each.pid) for each in found))
        if first := min(stats, key=lambda each: each.id.start_ticks, default=None):
            return Container(host.id, first.id, host.engine, exec_session=first.session_id)
    return None


def members(container: Container) -> list[ProcessId]:
    """Return its processes as they are now."""
    tree = procfs.tree(container.init.pid) if procfs.is_alive(container.init) else []
    stats = filter(None, map(procfs.stat, {*tree, *(each.pid for each in procfs.in_container(container.id))}))
    return [
        each.id
        for each in stats
        if each.is_alive and (container.exec_session in (None, each.session_id) or each.id.pid in tree)
    ]
