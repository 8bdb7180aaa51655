"""NVIDIA's driver, and NVML."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hostd.core.units import format_size
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import Finding, NotTestedError

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


def driver(evidence: Evidence, sysfs: Path = Path("/sys")) -> Iterator[Finding]:
    """This reads only sysfs, which a hung driver does not hold up."""
    version = _text(sysfs / "module/nvidia/version")
    if version and evidence.gpus.gpus == ():
        remedy = "install that version's nvidia-utils package; in a container, start it with --gpus all"
        yield Finding("problem", f"version {version} is loaded, but NVML is missing or lists no GPU", remedy)
    elif version or evidence.gpus.gpus:
        yield Finding("ok", f"version {version or 'unknown'} is loaded")
    elif any(map(_is_nvidia_gpu, sysfs.glob("bus/pci/devices/*"))):
        remedy = "run 'sudo modprobe nvidia'; if that fails, install the driver for this kernel, and reboot"
        yield Finding("problem", "this box has an NVIDIA GPU, and its driver is not loaded", remedy)
    else:
        yield Finding("info", "none is loaded, and this box has no NVIDIA GPU")


def nvml(evidence: Evidence) -> Iterator[Finding]:
    if problem := evidence.gpus.problem:
        remedy = "free some memory, since NVML hangs on a box that is short of it; if 'nvidia-smi' still fails, reboot"
        if "mismatch" in problem:
            remedy = "reboot, to load the driver that was installed since the last boot"
        yield Finding("problem", f"it gives no reading ({problem}), so hostd cannot see GPU memory", remedy)
        return
    if not evidence.gpus.gpus:
        raise NotTestedError("there is no GPU to ask about")
    for gpu in evidence.gpus.gpus:
        if gpu.process_bytes is None:
            message = f"it hides each process's memory on {gpu.name}, so all of a claim there stays promised"
            yield Finding("warning", message, "run hostd on the host and not in a container, or update the driver")
        else:
            memory = "shares the host's memory" if gpu.is_unified else f"has {format_size(gpu.total_bytes)} of its own"
            yield Finding("ok", f"{gpu.name} {memory}")


def _is_nvidia_gpu(device: Path) -> bool:
    return _text(device / "vendor") == _NVIDIA and _text(device / "class").startswith(_DISPLAY_CLASS)


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""
