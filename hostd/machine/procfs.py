"""Small readers of /proc. A process may vanish at any moment, so each gives an empty answer then.

Unless it says otherwise, each reads only what an ordinary user may read of root's processes.
"""

import os
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hostd.core.leases import ProcessId
from hostd.core.units import KIB
from hostd.machine.shortages import raise_if_shortage

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC
_KILOBYTES_LINE = re.compile(rb"^(\S+):\s+(\d+) kB", re.MULTILINE)
_CONTAINER_ID = re.compile(rb"(?<!conmon-)\b[0-9a-f]{64}")  # podman's monitor is not part of its container
_UNIT = re.compile(rb"/([^/\n]+\.service)(?:/(?![^\n]*\.(?:service|scope))|$)", re.MULTILINE)
_INNERMOST_PID = re.compile(rb"^NSpid:.*\t(\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Stat:
    id: ProcessId
    parent_pid: int
    session_id: int
    is_alive: bool
    is_suspended: bool
    is_forked: bool  # it has not exec'd, so it may share anonymous pages with its parent
    major_faults: int


def read(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (pathlib doubles a scan's cost)
            return file.read()
    except OSError as error:
        raise_if_shortage(error)
        return b""


def sizes_in(text: bytes) -> dict[str, int]:
    """Return the bytes of each `Name: N kB` line."""
    return {name.decode(): int(size) * KIB for name, size in _KILOBYTES_LINE.findall(text)}


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def all_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdecimal()}  # noqa: PTH208


def stat(pid: int) -> Stat | None:
    fields = read(pid, "stat").rpartition(b")")[2].split()
    if not fields:
        return None
    state, parent_pid, flags, faults, threads, start_ticks = (fields[index] for index in (0, 1, 6, 9, 17, 19))
    return Stat(
        id=ProcessId(boot_id(), pid, int(start_ticks)),
        parent_pid=int(parent_pid),
        session_id=int(fields[3]),
        is_alive=state not in b"ZX" or int(threads) > 1,  # a main thread may exit before the others
        is_suspended=state == b"T",
        is_forked=bool(int(flags) & _FORKED_WITHOUT_EXEC),
        major_faults=int(faults),
    )


def identify(pid: int) -> ProcessId | None:
    """Return the identity of a live process."""
    found = stat(pid)
    return found.id if found and found.is_alive else None


def is_alive(process: ProcessId) -> bool:
    return identify(process.pid) == process


def age_s(process: ProcessId) -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - process.start_ticks / os.sysconf("SC_CLK_TCK")


def ancestry(pid: int) -> list[ProcessId]:
    """Return a process, its parent, and so on upwards."""
    found = stat(pid)
    return [found.id, *ancestry(found.parent_pid)] if found else []


def descendants(pid: int) -> list[int]:
    """Return the live processes under `pid`, by a full scan."""
    children: dict[int, list[Stat]] = {}
    for found in filter(None, map(stat, all_pids())):
        children.setdefault(found.parent_pid, []).append(found)
    tree = children.pop(pid, [])
    for member in tree:
        tree.extend(children.pop(member.id.pid, []))
    return [member.id.pid for member in tree if member.is_alive]


def tree(pid: int) -> list[int]:
    """Return `pid` first, and then all under it."""
    return trees([pid])


def trees(root_pids: Iterable[int], boundaries: Collection[int] = ()) -> list[int]:
    """Return these and all under them, less the trees that start at `boundaries`, with no scan of other processes."""
    members = list(dict.fromkeys(root_pids))
    passed_over = {*members, *boundaries}
    for pid in members:
        try:
            for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
                children = map(int, read(pid, f"task/{thread}/children").split())
                members += (each for each in children if each not in passed_over)
        except OSError as error:
            raise_if_shortage(error)
    return members


def command_line(pid: int) -> tuple[str, ...]:
    return tuple(os.fsdecode(part) for part in read(pid, "cmdline").rstrip(b"\0 ").split(b"\0") if part)


def environment(pid: int | str) -> dict[str, str]:
    """Return what it was started with, which is empty if that may not be read."""
    return dict(os.fsdecode(entry).partition("=")[::2] for entry in read(pid, "environ").split(b"\0") if entry)


def container_id(pid: int) -> str | None:
    return container_in(read(pid, "cgroup"))


def in_container(wanted_id: str) -> list[ProcessId]:
    """Return a container's processes, by a full scan."""
    return list(filter(None, (identify(pid) for pid in all_pids() if container_id(pid) == wanted_id)))


def innermost_pid(pid: int) -> int | None:
    """Return the PID that a process has inside its container."""
    match = _INNERMOST_PID.search(read(pid, "status"))
    return int(match[1]) if match else None


def unit_in(cgroups: bytes) -> str | None:
    """Find the systemd service that a process belongs to. A login's session and a container are none."""
    match = _UNIT.search(cgroups)
    return match[1].decode() if match else None


def container_in(cgroups: bytes) -> str | None:
    """Find the container's id in a process's cgroup paths. Docker puts it there under every cgroup driver."""
    match = _CONTAINER_ID.search(cgroups)
    return match[0].decode() if match else None
