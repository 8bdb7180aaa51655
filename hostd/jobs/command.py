"""The `command` job: any program, with a size that was given, estimated from a model, or learned."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from hostd._validation import ContainerName, Size, Slots, Text
from hostd.core.claims import HOST, Claim, Grant, Slot
from hostd.core.jobs import Job, Work
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.loads import Readahead
from hostd.core.units import format_size
from hostd.errors import InvalidRequestError
from hostd.jobs.kind import Context, JobKind, JobRequest, fingerprint_of
from hostd.jobs.model_fields import ContextLength, ModelName, ModelPlace, PatternChoice, ReadaheadChoice, window_bytes
from hostd.jobs.scripts import identity_of, name_of
from hostd.machine.containers import engine
from hostd.machine.containers.calls import engine_call
from hostd.models.estimate import Estimate
from hostd.models.loaders import uses_direct_io
from hostd.planner.forecast.estimates import DEFAULT_CLAIM_BYTES
from hostd.runner.folder import JobFolder, Launch
from hostd.servers.model_sizes import ServedModel, model_pools, most_room_bytes, served, serving_of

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


@dataclass(frozen=True)
class _Needs:
    """What a command needs for its model."""

    total_bytes: int
    least_bytes: int  # whatever is measured
    basis: str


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
        model = _needs(served_model, asked.uses_gpu, context.ledger) if served_model else None
        is_direct = uses_direct_io(request.command, is_unified=context.ledger.kind is BoxKind.UNIFIED)
        is_sized = request.memory is not None and not (asked.uses_gpu and request.gpu_memory is None)
        lesson = None if is_sized else _learned(fingerprint, likeness, context)
        claim, basis = _sized(asked, request, model, lesson, context.ledger.kind)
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


class _Lesson(NamedTuple):
    """What earlier runs say that a command should claim."""

    sizes: tuple[int, int]  # memory and GPU memory
    basis: str
    is_its_own: bool = False  # so it is trusted over a model's estimate
    is_least: bool = False  # those runs did not succeed, so they may have died before they had all that they needed


def _learned(fingerprint: str, likeness: str | None, context: Context) -> _Lesson | None:
    if sizes := context.learned_bytes(fingerprint):
        return _Lesson(sizes, "this command's earlier peak, plus a margin", is_its_own=True)
    if not (likeness and (like := context.history.like_peak(likeness))):
        return None
    basis = f"the peak of a like command (job {like.job_id}), plus a margin"
    return _Lesson(context.claim_for(like.peak), basis, is_least=not like.has_succeeded)


def _sized(
    asked: Claim, request: CommandRequest, model: _Needs | None, lesson: _Lesson | None, box: BoxKind
) -> tuple[Claim, str]:
    """Fill in the sizes that were left out, and say where they came from."""
    is_on_a_card = asked.uses_gpu and box is BoxKind.DISCRETE
    estimated = _from_model(model, is_on_a_card) if model else (0, 0)
    needs_size = bool(asked.uses_gpu or request.container or engine_call(request.command))
    if lesson and not lesson.is_its_own:
        otherwise_bytes = sum(estimated) if model else DEFAULT_CLAIM_BYTES if lesson.is_least else 0
        if sum(lesson.sizes) <= otherwise_bytes or (lesson.is_least and needs_size and not model):
            lesson = None
    learned = lesson.sizes if lesson else None
    if request.memory is not None and is_on_a_card and request.gpu_memory is None:
        card_bytes = max(estimated[1], learned[1] if learned else 0)
        on_card = (
            "the card's part from its model or earlier peak" if card_bytes else "none on the card: see --gpu-memory"
        )
        return replace(asked, gpu_memory_bytes=card_bytes), f"given, with {on_card}"
    if request.memory is not None:
        return asked, "given"
    if request.gpu_memory is not None:
        # What unified memory taught includes the GPU's part already.
        memory_bytes = learned[0] if learned and box is BoxKind.DISCRETE else DEFAULT_CLAIM_BYTES
        return replace(asked, memory_bytes=memory_bytes), f"given, with {format_size(memory_bytes)} beside the GPU's"
    if lesson and any(lesson.sizes):
        # Mapped weights are in no peak, so a measurement may lower a model's estimate only as far as its weights.
        least_bytes = model.least_bytes if model else 0
        memory_bytes, gpu_memory_bytes = map(max, lesson.sizes, (0, least_bytes) if is_on_a_card else (least_bytes, 0))
        basis = lesson.basis
    elif model:
        (memory_bytes, gpu_memory_bytes), basis = estimated, model.basis
    elif needs_size:
        raise InvalidRequestError(
            "GPU or container work needs a size the first time it runs, because a wrong guess can freeze the box; "
            f"give {'--gpu-memory' if is_on_a_card else '--memory'} SIZE or --model PATH"
        )
    else:
        return replace(asked, memory_bytes=DEFAULT_CLAIM_BYTES, is_guess=True), "the default for a first run"
    return replace(asked, memory_bytes=memory_bytes, gpu_memory_bytes=gpu_memory_bytes), basis


def _needs(model: ServedModel, uses_gpu: bool, ledger: Ledger) -> _Needs:
    estimated, pools = model.estimate(uses_gpu=uses_gpu), model_pools(ledger) if uses_gpu else [ledger.pools[HOST]]
    if share := model.serving.share if uses_gpu else None:
        share_bytes = round(share * max(pool.total_bytes for pool in pools))
        return _Needs(share_bytes, share_bytes, f"the share of {share:g} that its command takes")
    return _Needs(estimated.within(most_room_bytes(ledger, pools)), estimated.weights_bytes, _basis_of(estimated))


def _from_model(model: _Needs, is_on_a_card: bool) -> tuple[int, int]:
    return (DEFAULT_CLAIM_BYTES, model.total_bytes) if is_on_a_card else (model.total_bytes, 0)


def _basis_of(model: Estimate) -> str:
    kv_cache = f", {format_size(model.kv_cache_bytes)} of KV cache for {model.context} tokens" if model.context else ""
    purpose = "that is for inference, and training needs more: give --memory"
    return f"{format_size(model.weights_bytes)} of weights{kv_cache}, plus a margin; {purpose}"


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
