"""What kind of thing each input and output is, which decides whether a failed attempt can be made again."""

import re
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from hostd.video.arguments import Arguments, File

_PROTOCOL = re.compile(r"([a-z][a-z0-9+]*):")
_NETWORK_PROTOCOL = re.compile(r"rtmp\w*|rtsps?|rtp|srtp|srt|rist|udp\w*|tcp|tls|sctp|unix|zmq|icecast|https?|s?ftp")
_DESCRIPTOR_PATH = re.compile(r"/dev/std(in|out|err)|/(dev|proc/self)/fd/\d+")
_STANDARD = ("-", "pipe:", "fd:", "pipe:0", "pipe:1", "/dev/stdin", "/dev/stdout", "/dev/fd/0", "/dev/fd/1")
_DEVICE_FORMATS = ("v4l2", "video4linux2", "x11grab", "kmsgrab", "fbdev", "alsa", "pulse", "jack", "decklink", "sdl")
_PIECEWISE_FORMATS = ("hls", "dash", "hds", "segment", "ssegment", "stream_segment", "smoothstreaming", "tee", "fifo")
_PLAYLIST_SUFFIXES = (".m3u8", ".mpd")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".exr", ".dpx", ".ppm", ".pgm", ".tga")


class Endpoint(Enum):
    FILE = auto()
    PIECES = auto()  # a playlist, segments or a pattern, which clients read as they grow
    STANDARD_STREAM = auto()
    PIPE = auto()  # any other pipe; what has passed through it is gone
    LIVE = auto()  # a socket or a device
    NOTHING = auto()  # generated, or thrown away


def local_path(file: File) -> Path:
    return Path(file.url.removeprefix("file:"))


def endpoint_of(file: File) -> Endpoint:
    return _by_name(file) or _on_disk(local_path(file))


def is_live_by_name(file: File) -> bool:
    return _by_name(file) in (Endpoint.STANDARD_STREAM, Endpoint.PIPE, Endpoint.LIVE)


def is_plain_path(file: File) -> bool:
    return _by_name(file) is None


def _by_name(file: File) -> Endpoint | None:
    """Tell what can be told without touching the disk."""
    protocol = match[1] if (match := _PROTOCOL.match(file.url)) else "file"
    if file.value("f") in ("lavfi", "null") or file.url == "/dev/null":
        return Endpoint.NOTHING
    if file.url in _STANDARD:
        return Endpoint.STANDARD_STREAM
    if protocol in ("pipe", "fd") or _DESCRIPTOR_PATH.fullmatch(file.url):
        return Endpoint.PIPE
    if file.value("f") in _DEVICE_FORMATS or (file.value("f") == "tee" and "://" in file.url):
        return Endpoint.LIVE
    if _NETWORK_PROTOCOL.fullmatch(protocol):
        return Endpoint.PIECES if file.is_input and protocol.startswith("http") else Endpoint.LIVE
    return Endpoint.PIECES if protocol != "file" or _is_piecewise(file) else None


def endpoints(files: Iterable[File]) -> set[Endpoint]:
    return set(map(endpoint_of, files))


def is_replayable(arguments: Arguments) -> bool:
    """Whether a failed attempt would go unnoticed by whoever is at the other ends."""
    return endpoints(arguments.files) <= {Endpoint.FILE, Endpoint.PIECES, Endpoint.NOTHING}


def literal_name_options(image: Path) -> dict[str, str]:
    """Return the input options that stop `100%.png` from being read as a numbered series."""
    is_ambiguous = "%" in str(image) and image.suffix.lower() in _IMAGE_SUFFIXES
    return {"f": "image2", "pattern_type": "none"} if is_ambiguous else {}


def _is_piecewise(file: File) -> bool:
    suffix, muxer = local_path(file).suffix.lower(), file.value("f")
    if muxer in _PIECEWISE_FORMATS or suffix in _PLAYLIST_SUFFIXES or file.value("update") == "1":
        return True
    return "%" in file.url and (muxer == "image2" or suffix in _IMAGE_SUFFIXES)


def _on_disk(path: Path) -> Endpoint:
    with suppress(OSError):
        if path.is_fifo() or path.is_socket():
            return Endpoint.PIPE
        if path.is_char_device() or path.is_block_device():
            return Endpoint.LIVE
    return Endpoint.FILE
