"""A file's pages in the cache: seeing them, bringing them in, and dropping them. Each needs only read access."""

import ctypes
import mmap
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CACHESTAT = 451  # on every architecture, from Linux 6.5
_MOST_KERNEL_READAHEAD_KIB = 1024

_syscall = ctypes.CDLL(None).syscall


def cached_bytes(descriptor: int, offset: int, length: int) -> int | None:
    """Count the cached pages of a range. Return None if the kernel will not say, as of another user's file.

    mincore would call all of such a file cached, and its mmap can wait on a dead NFS server with the whole process.
    """
    span, counts = (ctypes.c_uint64 * 2)(offset, length), (ctypes.c_uint64 * 5)()
    failed = _syscall(ctypes.c_long(_CACHESTAT), ctypes.c_long(descriptor), span, counts, ctypes.c_long(0))
    return None if failed else min(length, int(counts[0]) * mmap.PAGESIZE)


def fetch(descriptor: int, offset: int, length: int) -> None:
    """POSIX_FADV_WILLNEED is capped at each call and cannot be waited for. This reads, with no copy into Python."""
    end = offset + length
    while offset < end and (sent := os.sendfile(_sink(), descriptor, offset, end - offset)):
        offset += sent


def ask_for_larger_reads(descriptor: int) -> None:
    """Double the kernel's readahead for this descriptor, so that the same bytes take fewer requests to a local disk.

    The kernel also reads that much further past the end of a fetch, so a disk whose readahead is large keeps it.
    """
    device = os.fstat(descriptor).st_dev
    block = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}")
    with suppress(OSError, ValueError):
        disk = block / ".." if (block / "partition").exists() else block
        if int((disk / "queue/read_ahead_kb").read_text()) <= _MOST_KERNEL_READAHEAD_KIB:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_SEQUENTIAL)


def drop(descriptor: int, offset: int = 0, length: int = 0) -> None:
    """Drop a range, or the whole file. The kernel keeps every page that some process has mapped."""
    os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


@cache
def _sink() -> int:
    return os.open(os.devnull, os.O_WRONLY)
