"""One load's reads: which piece comes next, and what has arrived."""

import socket
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress

from hostd.models.reader.open_files import ModelFile


class Prefetch:
    def __init__(self, files: Sequence[ModelFile]) -> None:
        self.fetched_bytes = [0] * len(files)  # of pieces that were not known to be cached
        self.arrived_bytes = 0  # of all pieces
        self.problem: str | None = None
        self._files = files
        self._waiting: dict[int, deque[int]] = {}  # by position, the offsets that have not been asked for
        self._asked_bytes = [0] * len(files)
        self._reads: dict[Future[bool], tuple[int, int]] = {}
        self._disk_reads = self._cached_reads = 0
        self._bell, self._cord = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._ring_at: Future[bool] | None = None

    @property
    def bell(self) -> socket.socket:
        """Readable once the streams are about to run out of pieces while the window has more."""
        return self._bell

    def close(self) -> None:
        self._bell.close()
        self._cord.close()

    @property
    def is_busy(self) -> bool:
        return bool(self._reads)

    @property
    def is_complete(self) -> bool:
        return not self._reads and self._asked_bytes == [file.size_bytes for file in self._files]

    @property
    def seems_cold(self) -> bool | None:
        """Whether most reads so far had to ask a disk. Not all do in a cold load, since the loader wins some."""
        return self._disk_reads > self._cached_reads if self._disk_reads + self._cached_reads else None

    def advance(self, first: int, reach_bytes: int) -> None:
        """Ask for the pieces that end within `reach_bytes` of the start of the file at position `first`."""
        for position, file in enumerate(self._files[first:], start=first):
            if reach_bytes <= 0:
                return
            if position not in self._waiting:
                with file.link.asking():
                    self._waiting[position] = deque(file.pieces())
            waiting = self._waiting[position]
            while waiting:
                length = file.length_at(waiting[0])
                if self._asked_bytes[position] + length > reach_bytes:
                    return
                # Twice the streams keeps them busy between two calls, and leaves other loads their turn.
                if len(self._reads) >= 2 * file.link.stream_count:
                    self._ring_after(list(self._reads)[file.link.stream_count // 2])
                    return
                self._asked_bytes[position] += length
                if read := file.fetch(waiting.popleft()):
                    self._reads[read] = (position, length)
                else:
                    self.arrived_bytes += length
            reach_bytes -= file.size_bytes

    def _ring_after(self, read: Future[bool]) -> None:
        def ring(_: object) -> None:
            with suppress(OSError):  # the load is over
                self._cord.send(b"!")

        if self._ring_at is None or self._ring_at.done():
            self._ring_at = read
            read.add_done_callback(ring)

    def collect(self) -> None:
        with suppress(BlockingIOError):
            self._bell.recv(64)
        for read in [each for each in self._reads if each.done()]:
            position, length = self._reads.pop(read)
            try:
                asked_a_disk = read.result()
            except OSError as error:
                self.problem = f"cannot read {self._files[position].path}: {error.strerror}"
                continue
            self._disk_reads += asked_a_disk
            self._cached_reads += not asked_a_disk
            self.fetched_bytes[position] += length
            self.arrived_bytes += length

    def wait(self, timeout_s: float, return_when: str = FIRST_COMPLETED) -> None:
        wait(self._reads, timeout_s, return_when)

    def start_again(self, position: int) -> None:
        """After a file is dropped, in case the loader comes back to it."""
        self._waiting.pop(position, None)
        self._asked_bytes[position] = 0
