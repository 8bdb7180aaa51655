"""The `command` job: any program. `command_sizes` works out what it claims."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from hostd._validation import ContainerName, Size, Slots, Text
from hostd.core.claims import Claim, Grant, Slot
from hostd.core.jobs import Job, Work
from hostd.core.ledger import BoxKind
from hostd.core.loads import Readahead
from hostd.jobs.command_sizes import Given, sized
from hostd.jobs.kind import Context, JobKind, JobRequest, fingerprint_of
from hostd.jobs.model_fields import ContextLength, ModelName, ModelPlace, PatternChoice, ReadaheadChoice, window_bytes
from hostd.jobs.scripts import identity_of, name_of
from hostd.machine.containers import engine
from hostd.machine.containers.calls import engine_call
from hostd.models.loaders import uses_direct_io
from hostd.runner.folder import JobFolder, Launch
from hostd.servers.model_sizes import ServedModel, served, serving_of

_RESUMING = "HOSTD_RESUMING"


def _with_usable_names(environment: object) -> object:
    """Checked as a whole, because an error about one key would repeat it, and NAME=secret is a likely wrong key."""
    if isinstance(environment, dict) and any(not name or "=" in str(name) for name in environment):
        raise ValueError("has a key that is not a variable's name; give each name and its value apart")
    return environment


Environment = Annotated[dict[Text, Text], BeforeValidator(_with_usable_names)]


class CommandRequest(JobRequest, ModelPlace):
    command: list[Text] = Field(min_length=1)
    env: Environment | None = None
    memory: Size | None = None
    gpu_memory: Size | None = None
    gpu: StrictBool = False
    slots: Slots = Field(default_factory=dict)
    cards: tuple[int, ...] = ()
    container: ContainerName | None = None
    model: ModelName | None = None
    context: ContextLength | None = None
    readahead: ReadaheadChoice = "auto"
    pattern: PatternChoice = "sequential"

    @model_validator(mode="after")
    def _has_a_model_to_speak_of(self) -> Self:
        if self.model is None and (self.context or self.shards or isinstance(self.readahead, int)):
            raise ValueError("readahead, shards and context are about a model; give --model too")
        return self


class CommandKind(JobKind[CommandRequest]):
    kind = "command"
    request_model = CommandRequest

    def default_name(self, request: CommandRequest) -> str:
        return name_of(request.command)

    async def prepare(self, request: CommandRequest, context: Context) -> Work:
        served_model = await _find_model(request, context)
        weights = served_model.weights if served_model else None
        if request.container:
            await engine.look_up(request.container)  # say now if it could never be counted
        slots = dict(request.slots)
        if request.gpu or request.gpu_memory:
            slots.setdefault(Slot.GPU, 1)
        asked = Claim(request.memory or 0, request.gpu_memory or 0, slots, request.cards)
        setting = (request.cwd, weights and weights.path, *filter(None, [request.shards, request.context]))
        fingerprint, identity = fingerprint_of(request.command, *setting), identity_of(request.command)
        likeness = fingerprint_of(identity, asked.uses_gpu, *setting) if identity else None
        is_direct = uses_direct_io(request.command, is_unified=context.ledger.kind is BoxKind.UNIFIED)
        given = Given(request.memory, request.gpu_memory, bool(request.container or engine_call(request.command)))
        claim, basis = sized(asked, given, served_model, fingerprint, likeness, context)
        return Work(
            command=request.command,
            claim=claim,
            claim_basis="; ".join([basis, *(weights.notes if weights else ())]),
            cwd=request.cwd,
            # A job that is resuming may submit another, which is not.
            environment=request.env and {name: value for name, value in request.env.items() if name != _RESUMING},
            fingerprint=fingerprint,
            likeness=likeness,
            container_name=request.container,
            model_files=weights.files if weights else [],
            readahead=Readahead(window_bytes(request.readahead), request.pattern, is_direct),
            can_resume=True,
        )

    def resized(self, claim: Claim, memory_bytes: int | None, gpu_memory_bytes: int | None, context: Context) -> Claim:
        if memory_bytes is not None:
            claim = replace(claim, memory_bytes=memory_bytes)
        if gpu_memory_bytes is not None:
            slots = {Slot.GPU.value: 1} if gpu_memory_bytes else {}
            claim = replace(claim, gpu_memory_bytes=gpu_memory_bytes, slots=slots | claim.slots)
        return claim

    def launch(self, job: Job, grant: Grant, folder: JobFolder, context: Context) -> Launch:
        launch = super().launch(job, grant, folder, context)
        command, resuming = launch.command, {_RESUMING: "1"} if job.interruptions else {}
        if call := engine_call(command):
            command = call.with_variables(resuming).with_tracking(
                folder.container_id, folder.mark, launch.added_environment
            )
        return replace(launch, command=command, added_environment=launch.added_environment | resuming)


KIND = CommandKind()


async def _find_model(request: CommandRequest, context: Context) -> ServedModel | None:
    if request.model is None:
        return None
    volumes = await engine.volumes(request.container) if request.container else {}
    if call := engine_call(request.command):
        volumes |= await engine.volumes(call.target, call.engine) if call.verb == "exec" else call.volumes
    query = request.query(request.model, request.cwd, request.env, volumes)
    serving = serving_of(request.command, request.env or {})
    return await served(
        await context.find_model(query),
        replace(serving, context=request.context, least_context=None) if request.context else serving,
        lambda name: context.find_model(replace(query, model=name, shards=())),
    )
