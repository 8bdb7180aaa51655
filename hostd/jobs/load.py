"""The `load` job: reading a model into the page cache, so that its next load is warm."""

from pathlib import PurePath
from typing import Literal

from hostd.core.claims import Claim
from hostd.core.jobs import Work
from hostd.core.loads import Readahead
from hostd.jobs.kind import Context, JobKind, JobRequest, fingerprint_of
from hostd.jobs.model_fields import ModelName, ModelPlace, ReadaheadChoice, window_bytes


class LoadRequest(JobRequest, ModelPlace):
    model: ModelName
    readahead: ReadaheadChoice = "auto"
    attached: Literal[False] = False


class LoadKind(JobKind[LoadRequest]):
    kind = "load"
    request_model = LoadRequest
    wrapper_module = "hostd.runner.standby"
    awaits_inputs = True

    def default_name(self, request: LoadRequest) -> str:
        return PurePath(request.model).name

    async def prepare(self, request: LoadRequest, context: Context) -> Work:
        weights = await context.find_model(request.query(request.model, request.cwd))
        return Work(
            command=["hostd", "load", request.model],
            claim=Claim(weights.size_bytes),  # with less room, its last pages would push out its first
            claim_basis="room to cache its weights",
            cwd=request.cwd,
            fingerprint=fingerprint_of("load", weights.files),
            effort=weights.size_bytes,
            model_files=weights.files,
            readahead=Readahead(window_bytes(request.readahead), only_warms=True),
        )


KIND = LoadKind()
