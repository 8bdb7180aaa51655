"""Checking a weights file against its own header, which costs a few pages and finds a broken download at once."""

import json
import os
import stat
import struct
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

from hostd.errors import InvalidRequestError
from hostd.models.gguf_header import read_gguf_header

Format = Literal["safetensors", "gguf", "pytorch"]

_LARGEST_SAFETENSORS_HEADER_BYTES = 100_000_000  # the format's own limit
_LFS_POINTER = b"version https://git-lfs"
_LENGTH = struct.Struct("<Q")
_FORMAT_BY_SUFFIX: dict[str, Format] = {".safetensors": "safetensors", ".sft": "safetensors", ".gguf": "gguf"}


@dataclass(frozen=True)
class Header:
    path: Path
    inode: tuple[int, int]
    size_bytes: int
    format: Format
    is_readable: bool = True
    metadata: dict[str, Any] = field(default_factory=dict)  # a GGUF's


def read_header(path: Path) -> Header:
    if path.is_symlink() and not path.exists():
        raise _damaged(path, f"is a link to {path.readlink()}, which is missing")
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        raise _damaged(path, "is empty" if stat.S_ISREG(status.st_mode) else "is not a file")
    header = Header(path, (status.st_dev, status.st_ino), status.st_size, _FORMAT_BY_SUFFIX.get(path.suffix, "pytorch"))
    try:
        with path.open("rb") as file:
            return _checked(header, file)
    except PermissionError:
        return replace(header, is_readable=False)  # a loader in a container may still be able to
    except ValueError as error:
        raise _damaged(path, str(error)) from None


def format_of(path: Path, descriptor: int) -> Format:
    """Blobs have no suffix, so go by the first bytes where they tell."""
    opening = os.pread(descriptor, _LENGTH.size + 2, 0)
    if opening.startswith(b"GGUF"):
        return "gguf"
    is_safetensors = opening[_LENGTH.size :] == b'{"'
    return _FORMAT_BY_SUFFIX.get(path.suffix, "safetensors" if is_safetensors else "pytorch")


def tensor_spans(descriptor: int, size_bytes: int) -> list[tuple[int, int]]:
    """Return where a safetensors file's tensors start and end, by name, which is the order that loaders take."""
    if size_bytes < _LENGTH.size:
        raise ValueError(f"is truncated: it has {size_bytes} bytes")
    [header_bytes] = _LENGTH.unpack(os.pread(descriptor, _LENGTH.size, 0))
    if header_bytes > min(size_bytes - _LENGTH.size, _LARGEST_SAFETENSORS_HEADER_BYTES):
        raise ValueError(f"claims a header of {header_bytes:,} bytes in a file of {size_bytes:,}")
    data_start = _LENGTH.size + header_bytes
    try:
        tensors = json.loads(os.pread(descriptor, header_bytes, _LENGTH.size))
        offsets = [tensors[name]["data_offsets"] for name in sorted(tensors.keys() - {"__metadata__"})]
        return [(data_start + int(begin), data_start + int(end)) for begin, end in offsets]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError("has a header that is not safetensors") from None


def _checked(header: Header, file: BinaryIO) -> Header:
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # or a look at each shard would fetch megabytes
    opening = os.pread(file.fileno(), len(_LFS_POINTER), 0)
    if opening == _LFS_POINTER:
        raise InvalidRequestError(f"{header.path} is a Git LFS pointer, not the weights; run 'git lfs pull' there")
    header, needed_bytes = replace(header, format=format_of(header.path, file.fileno())), 0
    if header.format == "gguf":
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_NORMAL)  # this header holds a whole vocabulary
        metadata, needed_bytes = read_gguf_header(file, header.size_bytes)
        header = replace(header, metadata=metadata)
    elif header.format == "safetensors":
        needed_bytes = max((end for _, end in tensor_spans(file.fileno(), header.size_bytes)), default=0)
    elif opening.startswith(b"PK\3\4") and not zipfile.is_zipfile(file):
        raise ValueError("is truncated: its archive has no end")
    if needed_bytes > header.size_bytes:
        raise ValueError(f"is truncated: it has {header.size_bytes:,} bytes, and its header claims {needed_bytes:,}")
    return header


def _damaged(path: Path, what: str) -> InvalidRequestError:
    return InvalidRequestError(f"{path} {what}; download it again")
