"""The black box's file: two slots, written in turn, so that a torn write spoils only the newer recording.

A slot is a zlib stream, whose checksum shows a tear. Slots are overwritten in place. That needs no new block and no
rename, which would wait for the file system's journal, behind all else that a struggling box has to write.
"""

import json
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from hostd import replies
from hostd.core.units import KIB
from hostd.runner.folder import as_json, from_json, write_whole

_SLOT_BYTES = 32 * KIB


@dataclass(frozen=True)
class Holding:
    kind: str
    name: str
    job_id: str | None
    used_bytes: int

    @property
    def key(self) -> tuple[str, str, str | None]:
        return self.kind, self.name, self.job_id

    def view(self) -> replies.Holder:
        return cast(replies.Holder, dict(vars(self)))


@dataclass(frozen=True)
class Frame:
    at: float
    uptime_s: float  # which no setting of the clock moves
    available_bytes: int
    free_bytes: int
    is_tight: bool
    holders: list[Holding]  # the largest first


@dataclass(frozen=True)
class Recording:
    number: int
    boot_id: str
    total_bytes: int
    frames: list[Frame]  # the oldest first
    is_closed: bool = False  # the daemon stopped in good order


@dataclass(frozen=True)
class Tape:
    path: Path

    def read(self) -> Recording | None:
        """Return the latest recording that is whole."""
        found = []
        for slot in range(2):
            with suppress(OSError, ValueError, zlib.error), self.path.open("rb") as file:
                text = zlib.decompress(os.pread(file.fileno(), _SLOT_BYTES, slot * _SLOT_BYTES))
                found.append(from_json(Recording, json.loads(text)))
        return max(found, key=lambda each: each.number, default=None)

    def write(self, recording: Recording) -> None:
        """Return once it is on disk."""
        while len(packed := _pack(recording)) > _SLOT_BYTES:
            recording = replace(recording, frames=recording.frames[1:])
        if not self.path.exists():
            write_whole(self.path, "\0" * 2 * _SLOT_BYTES, survives_power_cut=True)
        descriptor = os.open(self.path, os.O_WRONLY | os.O_DSYNC)
        try:
            os.pwrite(descriptor, packed, recording.number % 2 * _SLOT_BYTES)
        finally:
            os.close(descriptor)


def _pack(recording: Recording) -> bytes:
    """A frame mostly repeats the one before it, so a small window will do, and takes far less memory."""
    packer = zlib.compressobj(wbits=12, memLevel=4)
    return packer.compress(as_json(recording).encode()) + packer.flush()
