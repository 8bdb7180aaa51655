"""Filling the page cache with a model's files, in order, while its loader runs.

One POSIX_FADV_WILLNEED over a file brings in under 1% of it, because the kernel caps each call. Parallel `sendfile`
to /dev/null reads all of it, with no copy into Python.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hostd.core.units import MIB

_READERS = 8
_RANGE_BYTES = 16 * MIB


def read_ahead(files: Sequence[Path], has_room: Callable[[], bool]) -> list[threading.Thread]:
    """Start reading, and return the readers. They stop once `has_room` is false, and never delay the process's exit."""
    ranges, turn = _ranges(files), threading.Lock()

    def read() -> None:
        while has_room():
            with turn:
                next_range = next(ranges, None)
            if next_range is None:
                return
            _read_range(*next_range)

    readers = [threading.Thread(target=read, daemon=True) for _ in range(_READERS)]
    for reader in readers:
        reader.start()
    return readers


def _ranges(files: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    for file in files:
        with suppress(OSError):  # the loader will report it
            yield from ((file, offset) for offset in range(0, file.stat().st_size, _RANGE_BYTES))


def _read_range(file: Path, offset: int) -> None:
    end = offset + _RANGE_BYTES
    with suppress(OSError), file.open("rb") as source, Path(os.devnull).open("wb") as sink:
        while offset < end and (sent := os.sendfile(sink.fileno(), source.fileno(), offset, end - offset)):
            offset += sent
