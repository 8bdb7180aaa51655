"""Open model files, each shared by all the loads that read it."""

import os
import resource
import stat
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from hostd.core.units import MIB
from hostd.models import page_cache
from hostd.models.headers import Format, format_of, tensor_spans
from hostd.models.reader.links import Link, Links

PIECE_BYTES = 8 * MIB  # what one stream reads in a turn
_STEP_BYTES = MIB  # on a slow link, how often it minds the cap and whether anyone still wants the piece


class User(Protocol):
    @property
    def is_prefetching(self) -> bool: ...

    def wants(self, file: "ModelFile") -> bool: ...


class ModelFile:
    def __init__(self, path: str, descriptor: int, link: Link) -> None:
        status = os.fstat(descriptor)
        self.path = path
        self.descriptor = descriptor
        self.link = link
        self.inode = status.st_ino
        self.size_bytes = status.st_size
        self.users: tuple[User, ...] = ()
        self._offsets = range(0, self.size_bytes, PIECE_BYTES)
        self._uncached = set(self._offsets)  # as far as is known
        self._reads: dict[int, Future[bool]] = {}
        self._lock = threading.Lock()
        if not link.is_slow:
            page_cache.ask_for_larger_reads(descriptor)

    def format(self) -> Format:
        return format_of(Path(self.path), self.descriptor)

    def length_at(self, offset: int) -> int:
        return min(PIECE_BYTES, self.size_bytes - offset)

    def survey(self) -> float | None:
        """Look at one page of each piece, and return the share of the file that is not cached."""
        if page_cache.cached_bytes(self.descriptor, 0, 1) is None:
            return None
        self._uncached = {
            offset
            for offset in self._offsets
            if not page_cache.cached_bytes(self.descriptor, offset + self.length_at(offset) * 3 // 4, 1)
        }
        return sum(map(self.length_at, tuple(self._uncached))) / max(1, self.size_bytes)

    def pieces(self) -> list[int]:
        """Return each piece's offset, in the order that a loader first touches them."""
        spans = []
        with suppress(ValueError):
            spans = tensor_spans(self.descriptor, self.size_bytes) if self.format() == "safetensors" else []
        in_tensors = (
            offset for start, end in spans for offset in self._offsets[start // PIECE_BYTES : -(-end // PIECE_BYTES)]
        )
        return list(dict.fromkeys([*self._offsets[:1], *in_tensors, *self._offsets]))

    def fetch(self, offset: int) -> Future[bool] | None:
        """Start reading a piece, or join the read of it. The result says whether a disk had to be asked."""
        with self._lock:
            if offset not in self._uncached:
                return None
            if offset not in self._reads or self._reads[offset].done():
                self._reads[offset] = self.link.streams.submit(self._read, offset)
            return self._reads[offset]

    def drop(self) -> None:
        page_cache.drop(self.descriptor)
        self._uncached = set(self._offsets)

    def close(self) -> None:
        for read in list(self._reads.values()):
            read.exception()
        with suppress(OSError):  # the mount has gone
            os.close(self.descriptor)

    def _read(self, offset: int) -> bool:
        length, blocks_before = self.length_at(offset), _blocks_read()
        is_cached = page_cache.cached_bytes(self.descriptor, offset, length) == length
        longest_step_bytes = _STEP_BYTES if self.link.is_slow else length
        for step in range(offset, offset + length, longest_step_bytes):
            if not any(user.is_prefetching for user in self.users):
                return False
            step_bytes = min(longest_step_bytes, offset + length - step)
            self.link.pace(step_bytes)  # even if the loader got there first: its reads took the same link
            if not is_cached:
                with self.link.asking():
                    page_cache.fetch(self.descriptor, step, step_bytes)
        self._uncached.discard(offset)
        return _blocks_read() > blocks_before


class OpenFiles:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._files: dict[tuple[int, int], ModelFile] = {}
        self._lock = threading.Lock()  # never held across a call into storage

    def take(self, path: str, user: User) -> ModelFile:
        real_path = os.path.realpath(path)
        status = Path(real_path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not a file")
        key = (status.st_dev, status.st_ino)
        with self._lock:
            if file := self._files.get(key):
                file.users += (user,)
                return file
        opened = ModelFile(real_path, os.open(real_path, os.O_RDONLY), self._links.to(real_path))
        with self._lock:
            file = self._files.setdefault(key, opened)
            file.users += (user,)
        if file is not opened:
            opened.close()
        return file

    def give_back(self, file: ModelFile, user: User) -> None:
        with self._lock:
            file.users = tuple(each for each in file.users if each is not user)
            unused = [
                self._files.pop(key) for key, each in list(self._files.items()) if each is file and not file.users
            ]
        for each in unused:
            each.close()

    def paths(self) -> set[str]:
        with self._lock:
            return {file.path for file in self._files.values()}


def _blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
