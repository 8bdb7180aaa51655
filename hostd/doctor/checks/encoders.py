"""NVENC, by a real encode, and the CPU encoders that stand in for it."""

from collections.abc import Iterator

from hostd.core.encodes import Cause
from hostd.doctor.children import ChildError, finish, run
from hostd.doctor.encoding import ENCODE_LIMIT_S, trial_encode
from hostd.doctor.evidence import PATIENCE_S, Evidence
from hostd.doctor.finding import Finding
from hostd.errors import HostdError
from hostd.video.encoders import CPU_ENCODERS
from hostd.video.failures import classify
from hostd.video.programs import find_ffmpeg, marked_as_tried

_ANOTHER_FFMPEG = "install your distribution's ffmpeg, or set 'ffmpeg' in the config to a build that has it"
_REMEDIES = {
    Cause.NOT_BUILT_IN: _ANOTHER_FFMPEG,
    Cause.NO_DRIVER: "install the driver's libnvidia-encode package; in a container, add 'video' to its capabilities",
    Cause.OLD_DRIVER: "update the driver, or use an older ffmpeg",
    Cause.SESSION_LIMIT: "end another program's NVENC session, or lower slots.nvenc",
    Cause.OUT_OF_MEMORY: "lower a server's share, or list your models in storage.model_folders so that hostd can "
    "evict their cache; CUDA sees only free memory",
    Cause.NO_DEVICE: "check CUDA_VISIBLE_DEVICES, that you may open /dev/nvidia*, and that this GPU has NVENC",
}


def nvenc(evidence: Evidence) -> Iterator[Finding]:
    try:
        with trial_encode(evidence, "-t", "0.5") as ffmpeg:
            finish(ffmpeg, ENCODE_LIMIT_S)
    except TimeoutError:
        yield Finding("problem", f"a test encode hung for {ENCODE_LIMIT_S:g} s", "see 'sudo dmesg', and reboot")
    except ChildError as error:
        cause, line = classify(str(error))
        if evidence.gpus.gpus == ():
            yield Finding("info", f"with no GPU a test encode fails, so encodes use the CPU: {line}")
        else:
            remedy = _REMEDIES.get(cause, "try again when the GPU is idle; if it still fails, see 'sudo dmesg'")
            yield Finding("warning", f"a test encode failed, so encodes would fall back to the CPU: {line}", remedy)
    else:
        yield Finding("ok", "h264_nvenc made half a second of 1080p")


def cpu_encoders(evidence: Evidence) -> Iterator[Finding]:
    try:
        program = find_ffmpeg(evidence.config.ffmpeg)
        listed = run([program, "-hide_banner", "-encoders"], PATIENCE_S, marked_as_tried(program)).split()
    except (HostdError, ChildError) as error:
        remedy = "install ffmpeg, or set 'ffmpeg' in the config to its path"
        yield Finding("problem", "ffmpeg does not run, so no video can be made", remedy, quote=str(error))
        return
    fallbacks = {encoder.name: name for name, encoder in CPU_ENCODERS.items() if name.endswith("_nvenc")}
    missing = [name for name in fallbacks if name not in listed]
    for name in missing:
        message = f"{program} lacks {name}, so {fallbacks[name]} has no fallback"
        yield Finding("problem" if name == "libx264" else "warning", message, _ANOTHER_FFMPEG)
    if not missing:
        yield Finding("ok", f"{program} has {', '.join(fallbacks)}")
