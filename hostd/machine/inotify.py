"""Hearing that files are opened and closed, by anyone. A mapped file is closed only once it is unmapped."""

import ctypes
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_OPENED, _CLOSED = 0x20, 0x08 | 0x10
_EVENT = struct.Struct("iIII")
_READ_BYTES = 2**18

_libc = ctypes.CDLL(None, use_errno=True)


class OpenWatch:
    def __init__(self, real_paths: Sequence[str]) -> None:
        self.descriptor: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), "too many inotify instances; raise fs.inotify.max_user_instances")
        self._index_by_watch = {self._watch(path): index for index, path in enumerate(real_paths)}
        # The kernel merges equal events that come in a row, as two opens would. The folder's own come between them.
        for folder in {Path(path).parent for path in real_paths}:
            self._watch(folder)

    def changes(self) -> Iterator[tuple[int, bool]]:
        """Yield the index of each path that was opened or closed since the last call, and whether it was opened."""
        with suppress(BlockingIOError):
            events, at = os.read(self.descriptor, _READ_BYTES), 0
            while at < len(events):
                watch, mask, _, name_bytes = _EVENT.unpack_from(events, at)
                at += _EVENT.size + name_bytes
                if watch in self._index_by_watch and mask & (_OPENED | _CLOSED):
                    yield self._index_by_watch[watch], bool(mask & _OPENED)

    def close(self) -> None:
        os.close(self.descriptor)

    def _watch(self, path: str | Path) -> int:
        return int(_libc.inotify_add_watch(self.descriptor, os.fsencode(path), _OPENED | _CLOSED))
