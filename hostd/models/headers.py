"""Checking a weights file against its own header, which costs a few pages and finds a broken download at once."""

import json
import os
import stat
import struct
import zipfile
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

from hostd.errors import InvalidRequestError
from hostd.models.files import WEIGHTS_SUFFIXES
from hostd.models.gguf_header import read_gguf_header

Format = Literal["safetensors", "gguf", "pytorch"]

_LARGEST_SAFETENSORS_HEADER_BYTES = 100_000_000  # the format's own limit
_LFS_POINTER = b"version https://git-lfs"
_OPENING_BYTES = 256
_LENGTH = struct.Struct("<Q")
_FORMAT_BY_SUFFIX: dict[str, Format] = {".safetensors": "safetensors", ".sft": "safetensors", ".gguf": "gguf"}


@dataclass(frozen=True)
class Header:
    path: Path
    identity: Hashable  # the same for two names of one file
    size_bytes: int
    format: Format
    is_readable: bool = True
    metadata: dict[str, Any] = field(default_factory=dict)  # a GGUF's
    float32_bytes: int = 0  # of a safetensors file


def read_header(path: Path) -> Header:
    if path.is_symlink() and not path.exists():
        raise _damaged(path, f"is a link to {path.readlink()}, which is missing")
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        raise _damaged(path, "is empty" if stat.S_ISREG(status.st_mode) else "is not a file")
    header = Header(path, (status.st_dev, status.st_ino), status.st_size, format_by_name(path))
    try:
        with path.open("rb") as file:
            return _checked(header, file)
    except PermissionError:
        return replace(header, is_readable=False)  # a loader in a container may still be able to
    except ValueError as error:
        raise _damaged(path, str(error)) from None


def format_by_name(path: Path) -> Format:
    return _FORMAT_BY_SUFFIX.get(path.suffix, "pytorch")


def format_of(path: Path, descriptor: int) -> Format:
    """Blobs have no suffix, so go by the first bytes where they tell."""
    opening = os.pread(descriptor, _LENGTH.size + 2, 0)
    if opening.startswith(b"GGUF"):
        return "gguf"
    is_safetensors = opening[_LENGTH.size :] == b'{"'
    return _FORMAT_BY_SUFFIX.get(path.suffix, "safetensors" if is_safetensors else "pytorch")


def tensor_spans(descriptor: int, size_bytes: int) -> list[tuple[int, int]]:
    """Return where a safetensors file's tensors start and end, by name, which is the order that loaders take."""
    tensors = _tensors(lambda length, offset: os.pread(descriptor, length, offset), size_bytes)
    return [(start, end) for start, end, _ in tensors]


def parsed(header: Header, file: BinaryIO) -> Header:
    """Return it with what the file's own header says. The file is read in order from its start. Raises ValueError."""
    if header.format == "gguf":
        metadata, needed_bytes = read_gguf_header(file, header.size_bytes)
        header = replace(header, metadata=metadata)
    else:
        tensors = _tensors(lambda length, _: file.read(length), header.size_bytes)
        needed_bytes = max((end for _, end, _ in tensors), default=0)
        float32_bytes = sum(max(0, end - start) for start, end, dtype in tensors if dtype == "F32")
        header = replace(header, float32_bytes=min(float32_bytes, header.size_bytes))
    if needed_bytes > header.size_bytes:
        raise ValueError(f"is truncated: it has {header.size_bytes:,} bytes, and its header claims {needed_bytes:,}")
    return header


def _tensors(read: Callable[[int, int], bytes], size_bytes: int) -> list[tuple[int, int, object]]:
    """Return the start, end and type of each tensor in a safetensors file. `read` takes a length and an offset."""
    if len(opening := read(_LENGTH.size, 0)) < _LENGTH.size:
        raise ValueError(f"is truncated: it has {size_bytes} bytes")
    [header_bytes] = _LENGTH.unpack(opening)
    if header_bytes > min(size_bytes - _LENGTH.size, _LARGEST_SAFETENSORS_HEADER_BYTES):
        raise ValueError(f"claims a header of {header_bytes:,} bytes in a file of {size_bytes:,}")
    data_start, text = _LENGTH.size + header_bytes, read(header_bytes, _LENGTH.size)
    try:
        by_name = json.loads(text)
        tensors = [by_name[name] for name in sorted(by_name.keys() - {"__metadata__"})]
        spans = [(*each["data_offsets"], each.get("dtype")) for each in tensors]
        return [(data_start + int(begin), data_start + int(end), dtype) for begin, end, dtype in spans]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError("has a header that is not safetensors") from None


def _checked(header: Header, file: BinaryIO) -> Header:
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # or a look at each shard would fetch megabytes
    opening = os.pread(file.fileno(), _OPENING_BYTES, 0)
    if opening.startswith(_LFS_POINTER):
        raise InvalidRequestError(f"{header.path} is a Git LFS pointer, not the weights; run 'git lfs pull' there")
    header = replace(header, format=format_of(header.path, file.fileno()))
    if header.format == "gguf":
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_NORMAL)  # this header holds a whole vocabulary
    if header.format != "pytorch":
        return parsed(header, file)
    if opening.startswith(b"PK\3\4") and not zipfile.is_zipfile(file):
        raise ValueError("is truncated: its archive has no end")
    if header.path.suffix not in WEIGHTS_SUFFIXES and _is_text(opening):
        raise InvalidRequestError(f"{header.path} holds text, not weights; give a weights file or the model's folder")
    return header


def _is_text(opening: bytes) -> bool:
    text = opening.decode(errors="replace")[:-1]  # its last character may have been cut in two
    return "\N{REPLACEMENT CHARACTER}" not in text and "".join(text.split()).isprintable()


def _damaged(path: Path, what: str) -> InvalidRequestError:
    return InvalidRequestError(f"{path} {what}; download it again")
