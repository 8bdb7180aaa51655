"""Why an attempt made no video, from what ffmpeg printed. Exit codes differ between versions and say little."""

import re
from collections.abc import Sequence

from hostd.core.encodes import Attempt, Cause

# The first that matches anywhere wins, because vague lines such as "No capable devices found" trail many causes.
_SIGNS = {
    Cause.NO_DRIVER: r"Cannot load (lib(cuda|nvidia|nvcuvid)|cu|Nv)|Could not dynamically load CUDA",
    Cause.OLD_DRIVER: r"Driver does not support the required nvenc API|minimum required Nvidia driver",
    Cause.SESSION_LIMIT: r"OpenEncodeSessionEx failed: incompatible client key",
    Cause.OUT_OF_MEMORY: r"CUDA_ERROR_OUT_OF_MEMORY|out of memory \(10\)",
    Cause.NOT_BUILT_IN: r"(Unknown (en|de)coder|No such filter:) '\w*(nvenc|cuvid|cuda|npp)"
    r"|Error parsing filterchain '[^,;]*_(cuda|npp)",
    Cause.UNSUPPORTED: r"required NVENC features|nvenc @.*(not supported|exceeds? \d)|Frame Dimension less than",
    Cause.NO_DEVICE: r"cuInit\(0\) failed|No CUDA capable devices|GPUs are available|(no encode|unsupported) device",
    Cause.FAILED_MID_ENCODE: r"EncodePicture failed|Failed (un)?locking|Failed unmapping input|an input resource"
    r"|input HW frame|registered CUDA frames|failed to reconfigure nvenc",
    Cause.FAILED_TO_OPEN: r"No capable devices found|nvenc (max version|instance)|preset configuration|CUDA_ERROR_"
    r"|(OpenEncodeSessionEx|InitializeEncoder|SetIOCudaStreams|Create\w+Buffer|GetSequenceParams) failed"
    r"|Device creation failed|No device available for decoder|(nvenc|cuvid) @.*(Unable|Undefined|Error|Invalid)",
}
_CONTEXT = re.compile(r"^(\[[^\]]* @ 0x[0-9a-f]+\] )+")
# Statistics and farewells, which follow the line that says what went wrong.
_UNTELLING = re.compile(
    r"^\s|^(frame|size)=|^video:|Conversion failed|Qavg|\[info\]|^encoded \d|Nothing was written"
    r"|^\[libx264 .*(%|kb/s|Avg QP)"
    r"|Terminating thread|Task finished|Error closing file|Error writing trailer"
)
_LONGEST_DETAIL = 300


def classify(stderr: str) -> tuple[Cause, str]:
    """Return the cause, and the line that shows it."""
    lines = [line for line in stderr.splitlines() if line.strip()]
    found = ((cause, line) for cause, sign in _SIGNS.items() for line in lines if re.search(sign, line))
    telling = [line for line in lines if not _UNTELLING.search(line)]
    cause, line = next(found, (Cause.OTHER, telling[-1] if telling else "ffmpeg printed no error"))
    return cause, _CONTEXT.sub("", line).strip()[:_LONGEST_DETAIL]


def explain(attempt: Attempt) -> str:
    encoder = attempt.encoder if "nvenc" in (attempt.encoder or "") else "the GPU"
    if attempt.cause == Cause.NOT_ADMITTED:
        return f"{encoder} was not admitted: {attempt.detail}"
    if attempt.cause == Cause.OTHER:
        return f"{'the test encode' if attempt.is_test else 'ffmpeg'} failed: {attempt.detail}"
    failed = "failed its test" if attempt.is_test else "failed"
    return f"{encoder} {failed} ({(attempt.cause or '').replace('_', ' ')}): {attempt.detail}"


def summarise(attempts: Sequence[Attempt]) -> str | None:
    """Explain the latest attempt that went wrong: why the job failed or was cut short, or else why it fell back."""
    if attempts and attempts[-1].detail and not attempts[-1].cause:
        return attempts[-1].detail
    return next((explain(attempt) for attempt in reversed(attempts) if attempt.cause), None)
