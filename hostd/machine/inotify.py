"""Hearing that files are opened and closed, by anyone. A mapped file is closed only once it is unmapped."""

import ctypes
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress

_OPENED, _CLOSED = 0x20, 0x08 | 0x10
_EVENT = struct.Struct("iIII")  # a watch on a file carries no name
_READ_BYTES = 4096 * _EVENT.size

_libc = ctypes.CDLL(None, use_errno=True)


class OpenWatch:
    def __init__(self, paths: Sequence[str]) -> None:
        self._descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), "too many inotify instances; raise fs.inotify.max_user_instances")
        watches = (_libc.inotify_add_watch(self._descriptor, os.fsencode(path), _OPENED | _CLOSED) for path in paths)
        self._index_by_watch = {watch: index for index, watch in enumerate(watches) if watch >= 0}

    def changes(self) -> Iterator[tuple[int, bool]]:
        """Yield the index of each path that was opened or closed since the last call, and whether it was opened."""
        with suppress(BlockingIOError):
            for watch, mask, _, _ in _EVENT.iter_unpack(os.read(self._descriptor, _READ_BYTES)):
                if watch in self._index_by_watch and mask & (_OPENED | _CLOSED):
                    yield self._index_by_watch[watch], bool(mask & _OPENED)

    def close(self) -> None:
        os.close(self._descriptor)
