"""The `stream` job: a live channel that is started again whenever it stops, until it is cancelled."""

import json
from dataclasses import asdict
from typing import Literal

from pydantic import Field

from hostd._validation import Text
from hostd.core.claims import Claim
from hostd.core.encodes import Attempt, Encode, Mode
from hostd.core.jobs import Work
from hostd.errors import InvalidRequestError
from hostd.jobs.encoding import EncodingKind, encode_of, first_choice, frame_size, on_cpu, output_name
from hostd.jobs.kind import Context, JobRequest
from hostd.runner.folder import ARGUMENTS_FILE
from hostd.video.arguments import parse_arguments
from hostd.video.endpoints import is_plain_path
from hostd.video.secrets import Redactor


class StreamRequest(JobRequest):
    arguments: list[Text] = Field(min_length=1)
    encoder: Mode = Mode.AUTO
    attached: Literal[False] = False


class StreamKind(EncodingKind[StreamRequest]):
    kind = "stream"
    request_model = StreamRequest
    is_endless = True

    def default_name(self, request: StreamRequest) -> str:
        return output_name(Redactor(request.arguments).public_words)

    def keepable(self, request: StreamRequest) -> None:
        """Its arguments hold its key."""

    async def prepare(self, request: StreamRequest, context: Context) -> Work:
        arguments, ffmpeg = parse_arguments(request.arguments), context.config.ffmpeg
        if arguments.makes_nothing or arguments.files[0].url.endswith("ffmpeg"):
            raise InvalidRequestError("give ffmpeg's arguments without the word ffmpeg, such as: -i SOURCE ... URL")
        if any(
            file.url in ("-", "pipe:", "pipe:0", "pipe:1") and file.value("f") != "null" for file in arguments.files
        ):
            raise InvalidRequestError("the daemon runs a stream, so it has no standard input or output; use a URL")
        if any(map(is_plain_path, arguments.outputs)):
            fix = "send it to a URL, or record with: -f segment -strftime 1 %F-%H%M%S.mkv"
            raise InvalidRequestError(f"each restart of a stream would overwrite a plain file; {fix}")
        work = Work(
            command=[ffmpeg, *Redactor(request.arguments).public_words],
            claim=Claim(is_lasting=True),
            claim_basis="",
            cwd=request.cwd,
            details=asdict(Encode(request.encoder, *await frame_size(arguments, request.cwd, ffmpeg), is_stream=True)),
            files={ARGUMENTS_FILE: json.dumps(request.arguments)},
        )
        return first_choice(work, context)

    def retry(self, work: Work, failed: Attempt, context: Context) -> Work:
        return (on_cpu if failed.blames_gpu and encode_of(work).mode == Mode.AUTO else first_choice)(work, context)


KIND = StreamKind()
