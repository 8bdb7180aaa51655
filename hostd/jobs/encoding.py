"""What an encode claims, on NVENC and on the CPU. Renders and streams share this."""

import asyncio
import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path, PurePath
from typing import TypeVar

from hostd.core.claims import HOST, Claim, Grant, Slot
from hostd.core.encodes import Attempt, Cause, Encode, Mode
from hostd.core.jobs import Job, Work
from hostd.core.ledger import BoxKind
from hostd.core.reasons import Reason
from hostd.core.units import MIB
from hostd.errors import InvalidRequestError
from hostd.jobs.kind import Context, JobKind, JobRequest, fingerprint_of
from hostd.jobs.probe import probe
from hostd.machine.threads import in_daemon_thread
from hostd.runner.folder import JobFolder, Launch
from hostd.video.arguments import Arguments, parse_arguments
from hostd.video.endpoints import is_live_by_name, local_path
from hostd.video.filters import filter_names
from hostd.video.translate import to_cpu, uses_nvidia, video_encoder
from hostd.video.trial import sizes_named

_FFMPEG_BYTES = 128 * MIB
_NVENC_SESSION_BYTES = 600 * MIB  # with a 1080p stream's frames, the 0.7 to 0.85 GB reported for a discrete card
# Frames in flight, per pixel. libx264's figures are measured (docs/verified.md); the others' growth is assumed alike.
_BYTES_PER_PIXEL = {"libx264": 200, "libx265": 200, "libsvtav1": 300, "copy": 0}
_THREADS_THAT_DOUBLE_IT = 18
_THREADS_PER_CPU = 1.5  # libx264's own choice
_GPU_BYTES_PER_PIXEL = 100
_DECODING_BYTES_PER_PIXEL = 100
_FURTHER_INPUT_BYTES_PER_PIXEL = 25
_LEAN_THREADS = 2
_PROBE_TIMEOUT_S = 2.0

_Request = TypeVar("_Request", bound=JobRequest)


class EncodingKind(JobKind[_Request]):
    """Its work's details are an `Encode`."""

    wrapper_module = "hostd.video.attempts"
    has_steady_duration = False  # an encode's fingerprint says nothing of its length

    def launch(self, job: Job, grant: Grant, folder: JobFolder, context: Context) -> Launch:
        return replace(super().launch(job, grant, folder, context), encode=encode_of(job.work), attempts=job.attempts)

    def refused(self, work: Work, reason: Reason) -> Attempt | None:
        if work.may_wait:
            return None
        return Attempt(self.encoder(work), work.command, cause=Cause.NOT_ADMITTED, detail=str(reason))

    def encoder(self, work: Work) -> str | None:
        return encode_of(work).encoder


def encode_of(work: Work) -> Encode:
    return Encode(**work.details)


def output_name(words: list[str]) -> str:
    url = next((file.url for file in parse_arguments(words).outputs), "")
    return url if "://" in url else PurePath(url).name


async def frame_size(arguments: Arguments, cwd: str, ffmpeg: str) -> tuple[int, int]:
    """Return the largest frame that the command names or reads first, or 1080p if nothing tells."""
    sizes = sizes_named(arguments)
    for file in arguments.inputs[:1]:
        path = Path(cwd, local_path(file))
        with suppress(InvalidRequestError, TimeoutError, OSError):
            # Only a plain file: reading from a pipe would take data away from the encode.
            if not file.url.startswith(("/dev/", "/proc/")) and await _is_file(path):
                sizes += filter(None, [(await probe(path, ffmpeg, _PROBE_TIMEOUT_S)).size])
    return max(sizes, key=lambda size: size[0] * size[1], default=(Encode.width, Encode.height))


async def _is_file(path: Path) -> bool:
    return await asyncio.wait_for(in_daemon_thread(path.is_file), _PROBE_TIMEOUT_S)


def first_choice(work: Work, context: Context) -> Work:
    wants_gpu = encode_of(work).mode != Mode.CPU and uses_nvidia(parse_arguments(work.command[1:]))
    return _on_gpu(work, context) if wants_gpu else on_cpu(work, context)


def _on_gpu(work: Work, context: Context) -> Work:
    arguments = parse_arguments(work.command[1:])
    encode = replace(encode_of(work), is_on_gpu=True, encoder=video_encoder(arguments), threads=None)
    pixels = encode.width * encode.height
    memory_bytes = _before_encoding_bytes(encode, arguments) + pixels * _DECODING_BYTES_PER_PIXEL
    # With no GPU the attempt is still made: ffmpeg then says what is missing, better than a guess could.
    has_gpu = context.ledger.kind is not BoxKind.HOST
    gpu_memory_bytes = _NVENC_SESSION_BYTES + pixels * _GPU_BYTES_PER_PIXEL * len(arguments.outputs) if has_gpu else 0
    claim = Claim(memory_bytes, gpu_memory_bytes, {Slot.NVENC: 1}, is_lasting=work.claim.is_lasting)
    work = replace(work, claim=claim, details=asdict(encode), may_wait=encode.mode == Mode.NVENC)
    return _learned(work, arguments, context)


def on_cpu(work: Work, context: Context) -> Work:
    roomy = _on_cpu(work, context, threads=None)
    is_tight = roomy.claim.memory_bytes > (context.ledger.grantable_bytes(HOST) or 0)
    return _on_cpu(work, context, _LEAN_THREADS) if is_tight else roomy


def _on_cpu(work: Work, context: Context, threads: int | None) -> Work:
    arguments = to_cpu(parse_arguments(work.command[1:])).arguments
    encode = replace(encode_of(work), is_on_gpu=False, encoder=video_encoder(arguments), threads=threads)
    pixels = 0 if arguments.has("vn") else encode.width * encode.height * len(arguments.outputs)
    growth = 1 + (threads or (os.cpu_count() or 1) * _THREADS_PER_CPU) / _THREADS_THAT_DOUBLE_IT
    frames_bytes = int(pixels * growth * _BYTES_PER_PIXEL.get(encode.encoder or "", _BYTES_PER_PIXEL["libx264"]))
    slots = {Slot.CPU_ENCODE.value: 1} if frames_bytes and _can_queue(work, arguments) else {}
    claim = Claim(
        _before_encoding_bytes(encode, arguments) + frames_bytes,
        slots=slots,
        may_use_floor=True,
        is_lasting=work.claim.is_lasting,
    )
    return _learned(replace(work, claim=claim, details=asdict(encode), may_wait=True), arguments, context)


def _can_queue(work: Work, arguments: Arguments) -> bool:
    """Slots are for batch work. Live or piped work may run for days, or be fed by the encode that holds the slot."""
    is_one_frame = all("1" in (file.value("frames"), file.value("vframes")) for file in arguments.outputs)
    return not (work.claim.is_lasting or is_one_frame or any(map(is_live_by_name, arguments.files)))


def _before_encoding_bytes(encode: Encode, arguments: Arguments) -> int:
    """ffmpeg opens all its inputs at once, and keeps a few frames of each."""
    return _FFMPEG_BYTES + encode.width * encode.height * _FURTHER_INPUT_BYTES_PER_PIXEL * len(arguments.inputs[1:])


def _learned(work: Work, arguments: Arguments, context: Context) -> Work:
    """Prefer the peak of encodes like this one, whatever their files, to the estimate."""
    encode = encode_of(work)
    graphs = [option.value or "" for option in arguments.options if option.name.startswith("filter")]
    presets = [file.value("preset") for file in arguments.outputs]
    shape = (len(arguments.inputs), presets, [filter_names(graph) for graph in graphs])
    fingerprint = fingerprint_of(encode.encoder, encode.is_on_gpu, encode.width, encode.height, encode.threads, shape)
    likeness = fingerprint_of(encode.encoder, encode.is_on_gpu, encode.threads, shape)
    pixels = encode.width * encode.height
    basis = f"an estimate for {encode.width}x{encode.height}"
    work = replace(work, fingerprint=fingerprint, likeness=likeness, bulk=pixels, claim_basis=basis)
    if (learned := context.learned_bytes(fingerprint) or context.likely_bytes(likeness, pixels)) is None:
        return work
    claim = replace(work.claim, memory_bytes=learned[0], gpu_memory_bytes=learned[1])
    return replace(work, claim=claim, claim_basis="the earlier peak of encodes like it, plus a margin")
