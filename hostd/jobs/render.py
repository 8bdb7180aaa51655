"""The `render` job: an ffmpeg command that uses NVENC if it can have it now, and the CPU otherwise."""

from pathlib import PurePath

from pydantic import Field

from hostd._validation import Text
from hostd.core.claims import Claim, Slot
from hostd.core.jobs import Work
from hostd.core.ledger import BoxKind
from hostd.core.units import MIB
from hostd.errors import InvalidRequestError
from hostd.jobs.kind import Context, JobKind, JobRequest
from hostd.video.arguments import parse_arguments
from hostd.video.translate import to_cpu, uses_nvidia, video_encoder

_FFMPEG_BYTES = 512 * MIB
_NVENC_SESSION_BYTES = 850 * MIB  # as reported on a discrete card; unknown on a GB10


class RenderRequest(JobRequest):
    arguments: list[Text] = Field(min_length=1)


class RenderKind(JobKind[RenderRequest]):
    request_model = RenderRequest

    def default_name(self, request: RenderRequest) -> str:
        return PurePath(request.arguments[-1]).name

    async def prepare(self, request: RenderRequest, context: Context) -> Work:
        if not request.attached:
            raise InvalidRequestError("a render runs on its caller's terminal; use 'hostd ffmpeg'")
        command = [context.config.ffmpeg, *request.arguments]
        arguments = parse_arguments(request.arguments)
        if not uses_nvidia(arguments):
            return _on_cpu(command, request.cwd)
        # With no GPU the attempt is still made: ffmpeg then says what is missing, better than a guess could.
        gpu_memory_bytes = 0 if context.ledger.kind is BoxKind.HOST else _NVENC_SESSION_BYTES
        claim = Claim(_FFMPEG_BYTES, gpu_memory_bytes, {Slot.NVENC: 1})
        encoder = video_encoder(arguments)
        return Work(command, claim, "an NVENC encode", request.cwd, encoder=encoder, may_wait=False)

    def fall_back(self, work: Work, context: Context) -> Work | None:
        if not work.claim.uses_gpu:
            return None
        program, *arguments = work.command
        return _on_cpu([program, *to_cpu(parse_arguments(arguments)).arguments.words()], work.cwd)


def _on_cpu(command: list[str], cwd: str) -> Work:
    claim = Claim(_FFMPEG_BYTES, slots={Slot.CPU_ENCODE: 1}, may_use_floor=True)
    return Work(command, claim, "a CPU encode", cwd, encoder=video_encoder(parse_arguments(command[1:])))
