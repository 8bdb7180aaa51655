"""Files in memory, as in /dev/shm, that a lease's processes have written.

The kernel does not say who made one. A file that a process is seen to have open for writing is taken to be its
lease's, for as long as the file and the lease last.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from hostd.core.leases import Lease, Usage
from hostd.core.units import MIB
from hostd.machine import procfs
from hostd.machine.mounts import mount_in

_WORTH_LOOKING_BYTES = 32 * MIB
_BLOCK_BYTES = 512

_Inode = tuple[int, int]


class TmpfsFiles:
    """Readings and glances share one, from their own threads, so a lease's files are replaced and never changed."""

    def __init__(self) -> None:
        self._by_lease: dict[str, dict[_Inode, str]] = {}

    def keep_only(self, lease_ids: Collection[str]) -> None:
        self._by_lease = {key: files for key, files in self._by_lease.copy().items() if key in lease_ids}

    def counted_in(self, usage: Usage, lease: Lease, pids: Collection[int], box_shared_bytes: int) -> Usage:
        """Return `usage` with the lease's files. Mapped ones are in it already, so the larger figure stands."""
        if not lease.baseline or box_shared_bytes - lease.baseline.box_shared_bytes < _WORTH_LOOKING_BYTES:
            return usage
        files = dict(self._by_lease.get(lease.id, {}))
        sizes = {inode: found.st_blocks for inode, path in files.items() if (found := _stat(path, inode))}
        for path, found in _open_for_writing(pids):
            files[found.st_dev, found.st_ino], sizes[found.st_dev, found.st_ino] = path, found.st_blocks
        self._by_lease[lease.id] = {inode: files[inode] for inode in sizes}
        return replace(usage, shared_bytes=max(usage.shared_bytes, sum(sizes.values()) * _BLOCK_BYTES))


def _stat(path: str, inode: _Inode) -> os.stat_result | None:
    with suppress(OSError):
        found = os.lstat(path)
        return found if (found.st_dev, found.st_ino) == inode else None
    return None


def _open_for_writing(pids: Collection[int]) -> Iterator[tuple[str, os.stat_result]]:
    """A file's place is checked before it is asked for its size, which could hang on a dead NAS."""
    mountinfo = procfs.read("self", "mountinfo")
    for link in (link for pid in pids for link in _descriptors(pid)):
        with suppress(OSError):
            path = os.readlink(link)  # noqa: PTH115 (most are sockets and pipes, which have no path)
            if path.startswith("/") and os.lstat(link).st_mode & stat.S_IWUSR:
                is_in_memory = path.startswith("/memfd:") or mount_in(mountinfo, path).is_in_memory
                if is_in_memory and stat.S_ISREG((found := os.stat(link)).st_mode):  # noqa: PTH116
                    yield path, found


def _descriptors(pid: int) -> list[str]:
    with suppress(OSError):  # it has gone, or is another user's
        return [each.path for each in os.scandir(f"/proc/{pid}/fd")]
    return []
