"""Finding and ending what a wrapper that has ended left running.

While a wrapper lives, all that its command starts stays under it. Once it has gone, those processes pass to init, and
neither their parent nor their session says whose they were. So each carries its wrapper's tag, as its soft limit on
file locks. Linux has not enforced that limit since 2.4. It is inherited through fork, exec and setsid, anyone may read
it, and unlike a variable it survives `env -i` and leaves the command's environment as its caller gave it.
"""

import re
import resource
import signal
from contextlib import suppress
from dataclasses import dataclass

from hostd.core.leases import ProcessId
from hostd.machine import pidfd, procfs

_RLIMIT_LOCKS = 10  # Python has no name for it. It is the same on x86-64 and aarch64.
_SOFT_LIMIT = re.compile(rb"^Max file locks +(\d+)", re.MULTILINE)
_PID_BITS = 22
_ABOVE_ANY_REAL_LIMIT = 1 << 62
_MOST_SCANS = 10  # a process that cannot be killed may fork for ever


@dataclass(frozen=True)
class Orphan:
    pid: int
    name: str
    was_killed: bool


def tag_this_process(wrapper: ProcessId) -> None:
    with suppress(ValueError):  # the hard limit is too low to hold a tag
        resource.setrlimit(_RLIMIT_LOCKS, (_tag(wrapper), resource.getrlimit(_RLIMIT_LOCKS)[1]))


def kill_orphans(wrapper: ProcessId) -> list[Orphan]:
    """Kill every process that has a dead wrapper's tag, and all under those. Return them, oldest first."""
    found: dict[ProcessId, Orphan] = {}
    for _ in range(_MOST_SCANS):  # one may fork between the scan and the signal
        fresh = sorted(orphans_of(wrapper) - found.keys(), key=lambda each: (each.start_ticks, each.pid))
        if not fresh:
            break
        found |= {process: _kill(process) for process in fresh}
    return list(found.values())


def orphans_of(wrapper: ProcessId) -> set[ProcessId]:
    if wrapper.boot_id != procfs.boot_id():
        return set()  # its tag may be another wrapper's by now
    members: set[int] = set()
    for pid in procfs.all_pids():
        limit = None if pid in members else _SOFT_LIMIT.search(procfs.read(pid, "limits"))
        if limit and int(limit[1]) == _tag(wrapper):
            members.update(procfs.tree(pid))  # sudo resets the limits of what it runs
    return set(filter(None, map(procfs.identify, members)))


def _tag(wrapper: ProcessId) -> int:
    return _ABOVE_ANY_REAL_LIMIT | wrapper.start_ticks << _PID_BITS | wrapper.pid


def _kill(process: ProcessId) -> Orphan:
    name = "".join(filter(str.isprintable, procfs.read(process.pid, "comm").decode(errors="replace")))
    try:
        pidfd.send(process, signal.SIGKILL)
    except OSError:  # it is another user's
        return Orphan(process.pid, name, was_killed=False)
    return Orphan(process.pid, name, was_killed=True)
