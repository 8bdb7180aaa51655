"""A file's pages in the cache: seeing them, bringing them in, and dropping them. Each needs only read access."""

import ctypes
import mmap
import os
from functools import cache

from hostd.core.units import MIB

_PAST_ANY_FOLIO_BYTES = 1024 * MIB
_MAP_FAILED = ctypes.c_void_p(-1).value

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
_libc.mincore.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)


def is_visible(descriptor: int, size_bytes: int) -> bool:
    """The kernel calls every page of another user's file cached, even one that lies past its end."""
    return cached_bytes(descriptor, size_bytes + _PAST_ANY_FOLIO_BYTES, 1) == 0


def cached_bytes(descriptor: int, offset: int, length: int) -> int | None:
    """Count the cached pages of a range. Believe it only of a file that `is_visible`."""
    start = offset - offset % mmap.PAGESIZE
    span = offset + length - start
    address = _libc.mmap(None, span, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, start)
    if address == _MAP_FAILED:
        return None
    pages = ctypes.create_string_buffer(-(-span // mmap.PAGESIZE))
    failed = _libc.mincore(address, span, pages)
    _libc.munmap(address, span)
    return None if failed else min(length, (len(pages) - pages.raw.count(0)) * mmap.PAGESIZE)


def fetch(descriptor: int, offset: int, length: int) -> None:
    """POSIX_FADV_WILLNEED is capped at each call and cannot be waited for. This reads, with no copy into Python."""
    end = offset + length
    while offset < end and (sent := os.sendfile(_sink(), descriptor, offset, end - offset)):
        offset += sent


def drop(descriptor: int, offset: int = 0, length: int = 0) -> None:
    """Drop a range, or the whole file. The kernel keeps every page that some process has mapped."""
    os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


@cache
def _sink() -> int:
    return os.open(os.devnull, os.O_WRONLY)
