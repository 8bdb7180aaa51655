"""Standing between ffmpeg and this process's own streams, to see what passes and, for input, to play it again."""

import os
import select
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hostd.core.units import KIB, MIB

_CHUNK_BYTES = 256 * KIB
_REPLAY_BYTES = 256 * MIB  # NVENC opens with the first frame; this covers the probing and the 4K frames before that


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:  # the caller may have made its end non-blocking
            select.select([], [descriptor], [])


def has_lost_reader(descriptor: int) -> bool:
    """Say whether the other end of a pipe or socket has been closed."""
    events = select.poll()
    events.register(descriptor, 0)
    return any(event & (select.POLLERR | select.POLLHUP) for _, event in events.poll(0))


@contextmanager
def tapped(receive: Callable[[bytes], None]) -> Iterator[int]:
    """Yield a descriptor for a child to write to. By the end of the block, `receive` has had all of it."""
    reader, writer = os.pipe()

    def copy() -> None:
        # If our own reader has gone, closing the pipe tells ffmpeg so, just as it would have found out itself.
        with open(reader, "rb", buffering=0) as source, suppress(OSError):  # noqa: PTH123
            while chunk := source.read(_CHUNK_BYTES):
                receive(chunk)

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    try:
        yield writer
    finally:
        os.close(writer)
        copier.join()


class ReplayableInput:
    """Standard input, kept so that a second attempt can read it from the start."""

    def __init__(self) -> None:
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
        self._kept = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lasts as long as the process)
        self.is_whole = True

    @contextmanager
    def from_the_start(self, *, keeps: bool) -> Iterator[int | None]:
        """Yield the descriptor for an attempt to read."""
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
            yield None
            return
        reader, writer = os.pipe()
        feeder = threading.Thread(target=self._feed, args=(writer, keeps), daemon=True)
        feeder.start()
        try:
            yield reader
        finally:
            os.close(reader)
            feeder.join()

    def _feed(self, writer: int, keeps: bool) -> None:
        events = select.poll()
        events.register(0, select.POLLIN)
        events.register(writer, 0)  # reports only that the attempt is over
        with open(writer, "wb"), suppress(OSError):
            self._kept.seek(0)
            while chunk := self._kept.read(_CHUNK_BYTES):
                write_all(writer, chunk)
            while writer not in dict(events.poll()) and (chunk := os.read(0, _CHUNK_BYTES)):
                self.is_whole = keeps and self.is_whole and self._keep(chunk)
                write_all(writer, chunk)

    def _keep(self, chunk: bytes) -> bool:
        with suppress(OSError):
            return self._kept.tell() < _REPLAY_BYTES and self._kept.write(chunk) == len(chunk)
        return False
