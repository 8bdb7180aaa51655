"""Looking at a loader from outside: which of the model's files it holds, and how much it has taken in.

A loader that maps its files shows its progress only in RssFile, and one that reads them only in its count of bytes
read. Of another user's process, as in Docker, that count and the open files are hidden, and inotify stands in.
"""

import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hostd.machine import procfs
from hostd.machine.inotify import OpenWatch
from hostd.models.reader.open_files import ModelFile

_RESCAN_S = 0.5
_CLOCK_TICK_S = 0.02
_MAPPING = re.compile(rb"^\S+ \S+ \S+ \S+ (\d+) +/(?:.*/)?(.+)$", re.MULTILINE)
_DESCRIPTOR = re.compile(rb"flags:\s+(\d+).*\nino:\s+(\d+)", re.DOTALL)
_BYTES_READ = re.compile(rb"rchar: (\d+)")


@dataclass(frozen=True)
class Sight:
    held: frozenset[int] = frozenset()  # the files that it has open or mapped, by position
    opened: frozenset[int] = frozenset()  # since the last look, by anyone and however briefly
    mapped_bytes: int = 0  # resident now, in the files that it holds
    read_bytes: int = 0  # since the last look
    grown_bytes: int = 0  # its own memory, since the last look
    is_hidden: bool = False
    is_direct: bool = False


class _Counts(NamedTuple):
    files_bytes: int = 0
    read_bytes: int = 0
    own_bytes: int = 0


@dataclass
class _Process:
    faults_before: int = 0
    faults: int = 0
    held: frozenset[int] | None = frozenset()  # None if that is hidden
    was_loading: bool = False  # at the last look
    counted: _Counts = field(default_factory=_Counts)  # what is not the model's, or has been reported already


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

    @property
    def bell(self) -> int:
        """A descriptor that is readable once one of the files has been opened or closed."""
        return self._watch.descriptor

    @property
    def major_faults(self) -> int:
        return self._past_faults + sum(each.faults for each in self._processes.values())

    def close(self) -> None:
        self._watch.close()

    def look(self, roots: Collection[int]) -> Sight:
        """`roots` are the tops of the loader's process trees."""
        # Counts are read before the files for a process that holds none, and after them for one that does.
        # Then no open or close in between can put bytes down to the wrong file.
        earlier = {pid: _without_model(_counts_of(pid), process) for pid, process in self._processes.items()}
        changes = list(self._watch.changes())
        for position, is_opened in changes:
            self._open_counts[position] = max(0, self._open_counts[position] + (1 if is_opened else -1))
        if not any(each.held for each in self._processes.values()) or changes:
            self._find_processes(roots)
        if changes or time.monotonic() - self._scanned_at > _RESCAN_S:
            self._find_files()
        by_anyone = frozenset(position for position, count in enumerate(self._open_counts) if count)
        is_hidden = not roots or any(each.held is None for each in self._processes.values())
        held, progress = set(by_anyone if is_hidden else ()), _Counts()
        for pid, process in self._processes.items():
            if stat := procfs.stat(pid):
                process.faults = stat.major_faults - process.faults_before
            process.was_loading = bool(process.held or (process.held is None and by_anyone))
            if process.was_loading:
                held.update(process.held or ())
                # Workers that load side by side read the same bytes, so the furthest stands for all.
                progress = _Counts(*map(max, progress, _progress_of(pid, process)))
            else:
                process.counted = earlier.get(pid, process.counted)
        opened = frozenset(position for position, is_opened in changes if is_opened)
        return Sight(frozenset(held), opened, *progress, is_hidden, self._is_direct)

    def _find_processes(self, roots: Collection[int]) -> None:
        pids = {pid for root in roots for pid in procfs.tree(root)}
        for pid in self._processes.keys() - pids:
            self._past_faults += self._processes.pop(pid).faults
        for pid in pids - self._processes.keys():
            self._processes[pid] = self._first_sight(pid)
            self._scanned_at = 0

    def _find_files(self) -> None:
        for pid, process in self._processes.items():
            try:
                process.held = self._held_by(pid)
            except OSError:
                process.held = None if procfs.identify(pid) else frozenset()
        self._scanned_at = time.monotonic()

    def _first_sight(self, pid: int) -> _Process:
        """What a server did before this load is not part of it."""
        stat = procfs.stat(pid)
        if stat is None or procfs.age_s(stat.id) < time.monotonic() - self._started_at + _CLOCK_TICK_S:
            return _Process()
        return _Process(stat.major_faults, counted=_counts_of(pid)._replace(files_bytes=0))

    def _held_by(self, pid: int) -> frozenset[int]:
        """Descriptors come first, since a file is mapped before its descriptor is closed."""
        found: set[tuple[int, str]] = set()
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # it has been closed
                name = descriptor.readlink().name
                if name in self._names and (info := _DESCRIPTOR.search(procfs.read(pid, f"fdinfo/{descriptor.name}"))):
                    found.add((int(info[2]), name))
                    self._is_direct |= bool(int(info[1], 8) & os.O_DIRECT)
        found.update((int(inode), os.fsdecode(name)) for inode, name in _MAPPING.findall(procfs.read(pid, "maps")))
        return frozenset(self._positions[key] for key in found & self._positions.keys())


def _without_model(counts: _Counts, process: _Process) -> _Counts:
    """A file that it held at the last look may still be resident, even if it proves to be closed a moment later."""
    least_bytes = min(counts.files_bytes, process.counted.files_bytes)
    return counts._replace(files_bytes=least_bytes) if process.was_loading else counts


def _progress_of(pid: int, process: _Process) -> _Counts:
    """RssFile is a level, which falls again when a file is unmapped. The other two are counted from look to look."""
    now, counted = _counts_of(pid), process.counted
    if not now.files_bytes:  # it is exiting
        return _Counts()
    process.counted = now._replace(files_bytes=min(now.files_bytes, counted.files_bytes))
    return _Counts(*(max(0, figure - before) for figure, before in zip(now, counted, strict=True)))


def _counts_of(pid: int) -> _Counts:
    sizes, read = procfs.sizes_in(procfs.read(pid, "status")), _BYTES_READ.search(procfs.read(pid, "io"))
    return _Counts(sizes.get("RssFile", 0), int(read[1]) if read else 0, sizes.get("RssAnon", 0))
