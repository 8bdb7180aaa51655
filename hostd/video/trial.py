"""The half-second test encode, and the frame sizes that a command names."""

import re

from hostd.video.arguments import Arguments, File, Option
from hostd.video.encoders import CPU_ENCODERS, NVENC_OPTIONS

_SIZE = re.compile(r"(?:^|\b(?:s|size|video_size)=)(\d{2,5})x(\d{2,5})\b")
_SCALE = re.compile(r"\bscale\w*=(?:w(?:idth)?=)?(-?\d{1,5}):(?:h(?:eight)?=)?(-?\d{1,5})\b")
_STREAM_INDEX = re.compile(r"^(?:[vV]:)?(\d{1,2})$")  # other numbers in a specifier are ids or metadata
_SHAPES_THE_ENCODE = {*NVENC_OPTIONS, "c", "s", "flags"}


def sizes_named(arguments: Arguments) -> list[tuple[int, int]]:
    """Return the sizes in options, scale filters and generated sources. A side left to the aspect is taken as 16:9."""
    texts = arguments.values("filter", "filter_complex", "lavfi", "s", "video_size", "resize")
    texts += [file.url for file in arguments.inputs if file.value("f") == "lavfi"]
    sides = [(int(w), int(h)) for text in texts for w, h in _SIZE.findall(text) + _SCALE.findall(text)]
    return [(w if w > 0 else h * 16 // 9, h if h > 0 else w * 9 // 16) for w, h in sides if w > 0 or h > 0]


def trial_of(arguments: Arguments, width: int, height: int) -> Arguments:
    """Return a command that opens every NVENC stream with its real settings, and touches no real input or output."""
    source = f"testsrc2=s={width + width % 2}x{height + height % 2}:d=0.5"
    quiet = (Option("-nostdin"), Option("-v", "warning"), Option("-f", "lavfi"))
    outputs = [
        _settings(file) for file in arguments.outputs if any(each.value in CPU_ENCODERS for each in file.options)
    ]
    only_cuda = [Option("-vf", "hwupload_cuda,hwdownload")]  # it encodes on the CPU, but decodes or filters on the GPU
    nowhere = (File("-", False, (*options, Option("-f", "null"))) for options in outputs or [only_cuda])
    return Arguments((File(source, True, quiet), *nowhere))


def _settings(file: File) -> list[Option]:
    kept = [
        option
        for option in file.options
        if option.name in _SHAPES_THE_ENCODE
        and option.stream[:1] not in ("a", "s")
        and option.value not in ("cuda", "copy")
    ]
    indices = [int(index) for option in kept for index in _STREAM_INDEX.findall(option.stream)]
    return [Option("-map", "0:v")] * (max(indices, default=0) + 1) + kept
