"""A table of the box's processes that is cheap enough to refresh before every decision."""

import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from hostd.core.leases import Container, ProcessId
from hostd.machine import procfs

_LONGEST_RECHECK_S = 15.0


@dataclass(frozen=True)
class Process:
    id: ProcessId
    parent_pid: int
    command: tuple[str, ...]
    container_id: str | None = None
    session_id: int = 0
    unit: str | None = None

    @property
    def pid(self) -> int:
        return self.id.pid


class ProcessTable:
    """New PIDs are read at once. Known ones are re-read less often as they age, since most exec and rename early."""

    def __init__(self, processes: Iterable[Process] = ()) -> None:
        self._by_pid = {process.pid: process for process in processes}
        self._recheck_at: dict[int, float] = {}
        self._index()

    def __iter__(self) -> Iterator[Process]:
        return iter(self._by_pid.values())

    def get(self, pid: int) -> Process | None:
        return self._by_pid.get(pid)

    def refresh(self) -> None:
        now, pids = time.monotonic(), procfs.all_pids()
        due = {pid for pid in pids if self._recheck_at.get(pid, 0) <= now}
        due |= self._recheck_at.keys() - pids
        while due:
            pid = due.pop()
            if not self._inspect(pid, now):
                due.update(self._children.pop(pid, ()))  # they have a new parent
        self._index()

    def tree(self, root_pid: int, boundaries: Collection[int] = ()) -> list[int]:
        """Return `root_pid` and all under it, leaving out the trees that start at `boundaries`."""
        members = [root_pid] if root_pid in self._by_pid else []
        for pid in members:
            members.extend(child for child in self._children.get(pid, ()) if child not in boundaries)
        return members

    def in_container(self, container: Container) -> set[int]:
        """A container is its cgroup: `docker exec` processes are not children of its first one."""
        inside = (each for each in self if each.container_id == container.id)
        own = {each.pid for each in inside if container.exec_session in (None, each.session_id)}
        init = self.get(container.init.pid)
        return own.union(self.tree(init.pid) if init and init.id == container.init else ())

    def oldest_by_container(self) -> dict[str, ProcessId]:
        newest_first = sorted((each for each in self if each.container_id), key=lambda each: -each.id.start_ticks)
        return {each.container_id or "": each.id for each in newest_first}

    def ancestors(self, process: Process) -> Iterator[Process]:
        while (parent := self.get(process.parent_pid)) and parent.id.start_ticks <= process.id.start_ticks:
            yield (process := parent)

    def _inspect(self, pid: int, now: float) -> bool:
        stat = procfs.stat(pid)
        if stat is None or not stat.is_alive:
            self._by_pid.pop(pid, None)
            self._recheck_at.pop(pid, None)
            return False
        command, cgroups = procfs.command_line(pid), procfs.read(pid, "cgroup")
        if not command and (known := self.get(pid)) and known.id == stat.id:
            command = known.command  # the kernel shows none while it frees an exiting process's memory
        self._by_pid[pid] = Process(
            stat.id, stat.parent_pid, command, procfs.container_in(cgroups), stat.session_id, procfs.unit_in(cgroups)
        )
        self._recheck_at[pid] = now + min(procfs.age_s(stat.id) / 4, _LONGEST_RECHECK_S)
        return True

    def _index(self) -> None:
        self._children: dict[int, list[int]] = {}
        for process in self:
            self._children.setdefault(process.parent_pid, []).append(process.pid)
