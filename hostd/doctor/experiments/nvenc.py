"""What one NVENC session takes."""

import time
from collections.abc import Iterator
from contextlib import suppress

from hostd.core.units import format_size
from hostd.doctor.children import ChildError, finish
from hostd.doctor.encoding import ENCODE_LIMIT_S, trial_encode
from hostd.doctor.evidence import PATIENCE_S, Evidence, nvml_probe
from hostd.doctor.experiments.readings import Memory, nvml_bytes, require_gpu, rss_bytes
from hostd.doctor.finding import Finding, NotTestedError
from hostd.video.failures import classify

_POLL_S = 0.1


def nvenc_session(evidence: Evidence) -> Iterator[Finding]:
    require_gpu(evidence)
    try:
        peaks = _peaks(evidence)
    except ChildError as error:
        raise NotTestedError(f"the encode failed: {classify(str(error))[1]}") from None
    in_nvml, in_rss, of_host = map(format_size, peaks.values())
    message = f"a 1080p encode took {in_nvml} in NVML and {in_rss} of RSS, and the host lost {of_host}"
    yield Finding("info", message, figures=peaks)


def _peaks(evidence: Evidence) -> dict[str, int | None]:
    samples: list[tuple[int | None, int, int]] = []
    with nvml_probe() as nvml:
        nvml.read(PATIENCE_S)  # so that its helper's memory is not taken for ffmpeg's
        before, deadline = Memory.read(), time.monotonic() + ENCODE_LIMIT_S
        with trial_encode(evidence, "-re", "-t", "2") as ffmpeg:  # at real speed, so that there is time to look
            while ffmpeg.returncode is None:
                if time.monotonic() > deadline:
                    raise TimeoutError
                in_nvml = nvml_bytes(ffmpeg.pid, nvml.read())
                samples.append((in_nvml, rss_bytes(ffmpeg.pid), max(0, Memory.read().taken_since(before))))
                with suppress(TimeoutError):
                    finish(ffmpeg, _POLL_S)
    peaks = (max((each for each in series if each is not None), default=None) for series in zip(*samples, strict=True))
    return dict(zip(("nvml_bytes", "rss_bytes", "host_taken_bytes"), peaks, strict=True))
