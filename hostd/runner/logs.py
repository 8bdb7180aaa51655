"""Bounding a log that its job writes straight to.

The middle of a long log is punched out of the file. That frees the disk at once, needs no help from the writer, and
leaves every other byte at its offset, so those who follow the log are not disturbed.
"""

import ctypes
import fcntl
import os
import signal
from contextlib import suppress
from pathlib import Path

from hostd.core.units import MIB, format_size

_HEAD_BYTES = MIB
_TAIL_BYTES = MIB  # the least that `trim` leaves at the end
_KEEP_SIZE_AND_PUNCH_HOLE = 0x01 | 0x02
_BYTES_PER_BLOCK = 512
_LONGEST_CHARACTER_BYTES = 4
_UTF8_CONTINUATIONS = bytes(range(0x80, 0xC0))

_libc = ctypes.CDLL(None)


def trim(log: Path, limit_bytes: int) -> None:
    with suppress(OSError):
        excess_bytes = (log.stat().st_size - limit_bytes) // MIB * MIB
        if excess_bytes > 0:
            with log.open("r+b") as file:
                # Punching the same hole again would make an idle log write to the disk.
                if os.lseek(file.fileno(), _HEAD_BYTES, os.SEEK_DATA) < _HEAD_BYTES + excess_bytes:
                    span = map(ctypes.c_int64, (_HEAD_BYTES, excess_bytes))
                    _libc.fallocate(file.fileno(), _KEEP_SIZE_AND_PUNCH_HOLE, *span)


def has_writer(log: Path) -> bool:
    """Say whether any process has it open for writing. The kernel refuses a read lease on such a file."""
    with suppress(OSError), open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:  # noqa: PTH123
        # A writer that comes during the lease sends its holder a signal, and the usual SIGIO would end the daemon.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def disk_bytes(log: Path) -> int:
    with suppress(OSError):
        return log.stat().st_blocks * _BYTES_PER_BLOCK
    return 0


def tail_offset(log: Path, most_bytes: int) -> int:
    """Return where its last `most_bytes` begin, or just after that if it is inside a character."""
    with suppress(OSError), log.open("rb") as file:
        if start := file.seek(max(0, log.stat().st_size - most_bytes)):
            first = file.read(_LONGEST_CHARACTER_BYTES - 1)
            return start + len(first) - len(first.lstrip(_UTF8_CONTINUATIONS))
    return 0


def read_from(log: Path, offset: int, most_bytes: int) -> tuple[bytes, int]:
    """Return the next piece, or a line in place of what was punched out, and the offset after it."""
    with suppress(OSError), log.open("rb") as file:  # at its end there is no data to seek
        start = os.lseek(file.fileno(), offset, os.SEEK_DATA)
        if start > offset:
            return f"\n[hostd dropped {format_size(start - offset)} here; see limits.log]\n".encode(), start
        piece = os.pread(file.fileno(), min(most_bytes, os.lseek(file.fileno(), start, os.SEEK_HOLE) - start), start)
        return piece, start + len(piece)
    return b"", offset


def last_lines(log: Path, count: int) -> list[str]:
    with suppress(OSError), log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).decode(errors="replace").splitlines()
        return lines[1 if start else 0 :][-count:]
    return []
