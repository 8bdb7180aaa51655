"""The `render` job: one video, from ffmpeg's arguments or a spec. NVENC if it can be had now, and else the CPU."""

from dataclasses import asdict, replace
from pathlib import Path, PurePath
from typing import Any, Self

from pydantic import Field, StrictBool, model_validator

from hostd._validation import Text
from hostd.core.claims import DEFAULT_PRIORITY, Claim, Grant, Rank
from hostd.core.encodes import Attempt, Encode, Mode
from hostd.core.jobs import Ending, Job, Outcome, Peak, Work
from hostd.jobs.encoding import EncodingKind, encode_of, first_choice, frame_size, on_cpu, output_name
from hostd.jobs.kind import Context, JobRequest, tidy_name
from hostd.jobs.spec_files import examine
from hostd.runner.folder import JobFolder, Launch, Result
from hostd.video.arguments import parse_arguments
from hostd.video.secrets import Redactor
from hostd.video.spec.captions import CAPTIONS_FILE, captions_text
from hostd.video.spec.graph import arguments_for
from hostd.video.spec.model import Spec
from hostd.video.spec.timeline import lay_out


class RenderRequest(JobRequest):
    arguments: list[Text] | None = Field(None, min_length=1)
    spec: Spec | None = None
    encoder: Mode = Mode.AUTO
    overwrite: StrictBool = False

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.arguments is None) == (self.spec is None):
            raise ValueError("give either spec or arguments")
        if self.arguments and not self.attached:
            raise ValueError("arguments are for 'hostd ffmpeg'; give a spec, or submit 'hostd ffmpeg' as a command")
        return self


class RenderKind(EncodingKind[RenderRequest]):
    kind = "render"
    request_model = RenderRequest
    awaits_inputs = True

    def default_name(self, request: RenderRequest) -> str:
        words = Redactor(request.arguments or []).public_words
        return PurePath(request.spec.output).name if request.spec else output_name(words)

    def keepable(self, request: RenderRequest) -> dict[str, Any] | None:
        return super().keepable(request) if request.spec else None  # arguments belong to the caller's own process

    async def prepare(self, request: RenderRequest, context: Context) -> Work:
        ffmpeg, files, warnings = context.config.ffmpeg, {}, []
        if request.spec:
            spec = request.spec.relative_to(Path(request.cwd))
            timeline = lay_out(spec, await examine(spec, ffmpeg, may_overwrite=request.overwrite))
            words, warnings = arguments_for(spec, timeline), timeline.warnings
            files = {CAPTIONS_FILE: text} if (text := captions_text(spec, timeline)) else {}
            encode = Encode(request.encoder, *spec.size, duration_s=timeline.duration_s)
        else:
            words = Redactor(request.arguments or []).public_words  # the caller keeps the real ones
            encode = Encode(request.encoder, *await frame_size(parse_arguments(words), request.cwd, ffmpeg))
        effort = encode.width * encode.height * encode.duration_s if encode.duration_s else None
        work = Work([ffmpeg, *words], Claim(), "", request.cwd, details=asdict(encode), files=files, effort=effort)
        return first_choice(replace(work, warnings=warnings), context)

    def launch(self, job: Job, grant: Grant, folder: JobFolder, context: Context) -> Launch:
        launch = super().launch(job, grant, folder, context)
        is_spec = encode_of(job.work).duration_s
        return replace(launch, cwd=str(folder.path)) if is_spec else launch  # its captions are there

    def conclude(self, job: Job, ending: Ending, folder: JobFolder, context: Context) -> Ending:
        has_made_a_spec = ending.outcome is Outcome.SUCCEEDED and encode_of(job.work).duration_s
        return replace(ending, outputs=job.work.command[-1:]) if has_made_a_spec else ending

    def retry(self, work: Work, failed: Attempt, context: Context) -> Work | None:
        return on_cpu(work, context) if encode_of(work).mode == Mode.AUTO else None


KIND = RenderKind()


def spooled_job(launch: Launch, result: Result, now: float) -> Job:
    """Return the job that an encode would have been, had a daemon been running."""
    started_at = next((each.started_at for each in result.attempts if each.started_at), now)
    basis, details = "it ran while the daemon was down", asdict(launch.encode or Encode())
    return Job(
        id="",
        kind=KIND.kind,
        name=tidy_name(output_name(launch.command[1:])) or KIND.kind,
        rank=Rank(DEFAULT_PRIORITY, started_at),
        work=Work(launch.command, Claim(), basis, launch.cwd or "/", details=details),
        is_attached=True,
        started_at=started_at,
        peak=Peak(result.largest_rss_bytes),
        attempts=result.attempts,
    )
