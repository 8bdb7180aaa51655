"""Looking at a loader from outside: which of the model's files it holds, and how much it has taken in.

A loader that maps its files shows its progress only in RssFile, and one that reads them only in its count of bytes
read. Of another user's process, as in Docker, that count and the open files are hidden, and inotify stands in.
"""

import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hostd.loads.reader.shelf import ModelFile
from hostd.machine import procfs
from hostd.machine.inotify import OpenWatch

_RESCAN_S = 0.5
_MAPPING = re.compile(rb"^\S+ \S+ \S+ \S+ (\d+) +/(?:.*/)?(.+)$", re.MULTILINE)
_DESCRIPTOR = re.compile(rb"flags:\s+(\d+).*\nino:\s+(\d+)", re.DOTALL)
_BYTES_READ = re.compile(rb"rchar: (\d+)")


@dataclass(frozen=True)
class Sight:
    held: frozenset[int] = frozenset()  # the files that it has open or mapped, by position
    opened: frozenset[int] = frozenset()  # since the last look, however briefly
    mapped_bytes: int = 0  # resident now, in the files that it holds
    read_bytes: int = 0  # since the last look
    grown_bytes: int = 0  # its own memory, since the last look
    is_hidden: bool = False
    is_direct: bool = False


@dataclass
class _Process:
    faults_before: int
    faults: int = 0
    held: frozenset[int] | None = frozenset()  # None if that is hidden
    other_files_bytes: int = 0  # RssFile when it last held none of the model
    read_bytes: int = 0
    own_bytes: int = 0


class Loader:
    def __init__(self, files: Sequence[ModelFile], started_at: float) -> None:
        self._positions = {(file.inode, Path(file.path).name): position for position, file in enumerate(files)}
        self._names = {name for _, name in self._positions}
        self._watch = OpenWatch([file.path for file in files])
        self._open_counts = [0] * len(files)
        self._started_at = started_at
        self._processes: dict[int, _Process] = {}
        self._past_faults = 0
        self._scanned_at = 0.0
        self._is_direct = False
        self.major_faults = 0

    def close(self) -> None:
        self._watch.close()

    def look(self, roots: Collection[int]) -> Sight:
        """`roots` are the tops of the loader's process trees."""
        changes = list(self._watch.changes())
        for position, is_opened in changes:
            self._open_counts[position] = max(0, self._open_counts[position] + (1 if is_opened else -1))
        if changes or time.monotonic() - self._scanned_at > _RESCAN_S or not self._is_any_held():
            self._scan(roots, with_files=bool(changes) or time.monotonic() - self._scanned_at > _RESCAN_S)
        by_anyone = frozenset(position for position, count in enumerate(self._open_counts) if count)
        held = {pid: by_anyone if each.held is None else each.held for pid, each in self._processes.items()}
        # Workers that load side by side read the same bytes, so the furthest stands for all.
        figures = [self._measure(pid, holds=bool(files)) for pid, files in held.items()]
        mapped_bytes, read_bytes, grown_bytes = map(max, zip((0, 0, 0), (0, 0, 0), *figures, strict=True))
        self.major_faults = self._past_faults + sum(each.faults for each in self._processes.values())
        is_hidden = not roots or any(each.held is None for each in self._processes.values())
        return Sight(
            held=frozenset().union(*held.values(), by_anyone if is_hidden else ()),
            opened=frozenset(position for position, is_opened in changes if is_opened),
            mapped_bytes=mapped_bytes,
            read_bytes=read_bytes,
            grown_bytes=grown_bytes,
            is_hidden=is_hidden,
            is_direct=self._is_direct,
        )

    def _is_any_held(self) -> bool:
        return any(self._open_counts) or any(each.held for each in self._processes.values())

    def _scan(self, roots: Collection[int], *, with_files: bool) -> None:
        pids = {pid for root in roots for pid in procfs.tree(root)}
        for pid in self._processes.keys() - pids:
            self._past_faults += self._processes.pop(pid).faults
        for pid in pids:
            is_new = pid not in self._processes
            if is_new:
                self._processes[pid] = self._first_sight(pid)
            if is_new or with_files:
                self._processes[pid].held = self._held_by(pid)
        if with_files:
            self._scanned_at = time.monotonic()

    def _first_sight(self, pid: int) -> _Process:
        """What a server did before this load is not part of it."""
        stat = procfs.stat(pid)
        if stat is None or procfs.age_s(stat.id) < time.monotonic() - self._started_at:
            return _Process(faults_before=0)
        return _Process(stat.major_faults, read_bytes=_bytes_read_by(pid), own_bytes=_sizes_of(pid)[1])

    def _held_by(self, pid: int) -> frozenset[int] | None:
        """Descriptors come first, since a file is mapped before its descriptor is closed."""
        found: set[tuple[int, str]] = set()
        try:
            descriptors = list(Path(f"/proc/{pid}/fd").iterdir())
        except OSError:
            return None if procfs.identify(pid) else frozenset()
        for descriptor in descriptors:
            with suppress(OSError):  # it has been closed
                name = descriptor.readlink().name
                if name in self._names and (info := _DESCRIPTOR.search(procfs.read(pid, f"fdinfo/{descriptor.name}"))):
                    found.add((int(info[2]), name))
                    self._is_direct |= bool(int(info[1], 8) & os.O_DIRECT)
        found.update((int(inode), os.fsdecode(name)) for inode, name in _MAPPING.findall(procfs.read(pid, "maps")))
        return frozenset(self._positions[key] for key in found & self._positions.keys())

    def _measure(self, pid: int, *, holds: bool) -> tuple[int, int, int]:
        process, stat = self._processes[pid], procfs.stat(pid)
        (files_bytes, own_bytes), read_bytes = _sizes_of(pid), _bytes_read_by(pid)
        if stat is None or not files_bytes:  # it is exiting
            return 0, 0, 0
        process.faults = stat.major_faults - process.faults_before
        process.other_files_bytes = min(process.other_files_bytes, files_bytes) if holds else files_bytes
        figures = (
            files_bytes - process.other_files_bytes,
            read_bytes - process.read_bytes,
            own_bytes - process.own_bytes,
        )
        process.read_bytes, process.own_bytes = read_bytes, own_bytes
        return figures if holds else (0, 0, 0)


def _sizes_of(pid: int) -> tuple[int, int]:
    sizes = procfs.sizes_in(procfs.read(pid, "status"))
    return sizes.get("RssFile", 0), sizes.get("RssAnon", 0)


def _bytes_read_by(pid: int) -> int:
    count = _BYTES_READ.search(procfs.read(pid, "io"))
    return int(count[1]) if count else 0
