"""The mount that a path is on. This reads only /proc and /sys, so a dead NAS cannot hold it up."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hostd.machine import procfs

Medium = Literal["memory", "network", "spinning", "solid"]

_IN_MEMORY = ("tmpfs", "ramfs")
_REMOTE = ("nfs", "cifs", "smb", "fuse", "ceph", "lustre", "9p", "virtiofs", "glusterfs", "beegfs")
_TELLING_OPTIONS = ("rsize=", "vers=", "proto=", "nconnect=", "cache=", "max_read=")
_ESCAPE = re.compile(r"\\([0-7]{3})")


@dataclass(frozen=True)
class Mount:
    point: str
    filesystem: str
    source: str
    options: tuple[str, ...]  # those that bear on the speed of reading

    @property
    def identity(self) -> str:
        """Changes when something else is mounted here, or the same thing in another way."""
        return " ".join((self.filesystem, self.source, *self.options))

    @property
    def is_in_memory(self) -> bool:
        return self.filesystem in _IN_MEMORY

    @property
    def medium(self) -> Medium:
        if self.is_in_memory:
            return "memory"
        if self.filesystem.startswith(_REMOTE) and not self.source.startswith("/dev/"):
            return "network"
        return "spinning" if _spins(self.source) else "solid"


def mount_of(real_path: str) -> Mount:
    return mount_in(procfs.read("self", "mountinfo"), real_path)


def mount_in(mountinfo: bytes, real_path: str) -> Mount:
    found = Mount("", "unknown", "unknown", ())
    for line in os.fsdecode(mountinfo).splitlines():
        own, _, shared = line.partition(" - ")
        point = _ESCAPE.sub(lambda code: chr(int(code[1], 8)), own.split(" ")[4])
        if f"{real_path}/".startswith(f"{point.rstrip('/')}/") and len(point) >= len(found.point):  # the last is on top
            filesystem, source, options = shared.split(" ")[:3]
            telling = tuple(each for each in options.split(",") if each.startswith(_TELLING_OPTIONS))
            found = Mount(point, filesystem, source, telling)
    return found


def _spins(source: str) -> bool:
    """Virtual disks say that they do, whatever is behind them."""
    name = Path(source).resolve().name if source.startswith("/dev/") else "vd"
    for queue in ("queue", "../queue"):  # a disk's own, or that of a partition's disk
        with suppress(OSError):
            rotational = Path("/sys/class/block", name, queue, "rotational").read_text()
            return rotational.strip() == "1" and not name.startswith(("vd", "xvd"))
    return False
