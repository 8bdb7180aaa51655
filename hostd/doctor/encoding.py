"""A real NVENC encode of a test pattern, within a lease."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from hostd.core.claims import Slot
from hostd.core.units import MIB
from hostd.doctor.children import child
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import NotTestedError
from hostd.doctor.trial_memory import room_for
from hostd.errors import HostdError
from hostd.video.programs import find_ffmpeg, marked_as_tried

ENCODE_LIMIT_S = 8.0

# About what a 1080p render first claims.
_MEMORY_BYTES = 320 * MIB
_GPU_BYTES = 800 * MIB


@contextmanager
def trial_encode(evidence: Evidence, *input_options: str) -> Iterator[subprocess.Popen[str]]:
    try:
        program = find_ffmpeg(evidence.config.ffmpeg)
    except HostdError:
        raise NotTestedError("there is no ffmpeg") from None
    source = [*input_options, "-f", "lavfi", "-i", "testsrc2=s=1920x1080"]
    command = [program, "-nostdin", "-v", "warning", *source, "-c:v", "h264_nvenc", "-preset", "p5", "-f", "null", "-"]
    with (
        room_for(evidence, _MEMORY_BYTES, _GPU_BYTES, {Slot.NVENC: 1}),
        child(command, marked_as_tried(program)) as ffmpeg,
    ):
        yield ffmpeg
