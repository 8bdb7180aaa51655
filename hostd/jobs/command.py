"""The `command` job: any program, with a size that was given, estimated from a model, or learned."""

import asyncio
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool

from hostd._validation import ContainerName, Size, Slots, Text
from hostd.core.claims import HOST, Claim, Grant, Slot
from hostd.core.jobs import Job, Work
from hostd.core.ledger import BoxKind
from hostd.core.units import format_size
from hostd.errors import InvalidRequestError
from hostd.jobs.docker_run import parse_docker_run
from hostd.jobs.kind import AbsolutePath, Context, JobKind, JobRequest, fingerprint_of
from hostd.machine import docker
from hostd.machine.threads import in_daemon_thread
from hostd.planner.estimates import DEFAULT_CLAIM_BYTES, claim_for_weights
from hostd.runner.folder import JobFolder, Launch
from hostd.weights.files import Weights, find_weights

_MODEL_LOOKUP_TIMEOUT_S = 20.0


def _variable_name(name: str) -> str:
    if not name or "=" in name:
        raise ValueError("is not a variable's name")
    return name


class CommandRequest(JobRequest):
    command: list[Text] = Field(min_length=1)
    env: dict[Annotated[Text, AfterValidator(_variable_name)], Text] | None = None
    memory: Size | None = None
    gpu_memory: Size | None = None
    gpu: StrictBool = False
    slots: Slots = Field(default_factory=dict)
    cards: tuple[int, ...] = ()
    model: AbsolutePath | None = None
    container: ContainerName | None = None


class CommandKind(JobKind[CommandRequest]):
    request_model = CommandRequest

    def default_name(self, request: CommandRequest) -> str:
        return PurePath(request.command[0]).name

    async def prepare(self, request: CommandRequest, context: Context) -> Work:
        weights = await _look_up(Path(request.model)) if request.model else None
        if request.container:
            await docker.look_up(request.container)  # say now if it could never be counted
        slots = dict(request.slots)
        if request.gpu or request.gpu_memory:
            slots.setdefault(Slot.GPU, 1)
        asked = Claim(request.memory or 0, request.gpu_memory or 0, slots, request.cards)
        fingerprint = fingerprint_of(request.command, request.cwd, request.model)
        claim, basis = _sized(asked, request, weights, context.learned_bytes(fingerprint), context.ledger.kind)
        return Work(
            command=request.command,
            claim=claim,
            claim_basis=basis,
            cwd=request.cwd,
            environment=request.env,
            fingerprint=fingerprint,
            container_name=request.container,
            model_files=[str(file) for file in weights.files] if weights else [],
        )

    def launch(self, job: Job, grant: Grant, folder: JobFolder, context: Context) -> Launch:
        launch = replace(super().launch(job, grant, folder, context), readahead_files=job.work.model_files)
        if job.work.claim.uses_gpu and context.ledger.kind is BoxKind.UNIFIED:
            # CUDA sees only MemFree, which the page cache eats. Reading ahead must not be what fails the load.
            launch = replace(launch, readahead_keeps_free_bytes=grant.amounts[HOST])
        if docker_run := parse_docker_run(job.work.command):
            launch = replace(launch, command=docker_run.with_tracking(folder.container_id, launch.added_environment))
        return launch


def _sized(
    asked: Claim, request: CommandRequest, weights: Weights | None, learned: tuple[int, int] | None, box: BoxKind
) -> tuple[Claim, str]:
    """Fill in the sizes that were left out, and say where they came from."""
    is_on_a_card = asked.uses_gpu and box is BoxKind.DISCRETE
    estimate = _from_weights(weights, is_on_a_card) if weights else (0, 0)
    if request.memory is not None and is_on_a_card and request.gpu_memory is None:
        card_bytes = max(estimate[1], learned[1] if learned else 0)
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
    if learned and any(seen > estimated for seen, estimated in zip(learned, estimate, strict=True)):
        memory_bytes, gpu_memory_bytes = map(max, learned, estimate)
        basis = "this command's earlier peak, plus a margin"
    elif weights:
        memory_bytes, gpu_memory_bytes = estimate
        basis = f"{format_size(weights.size_bytes)} of weights, plus a margin"
    elif asked.uses_gpu or request.container or parse_docker_run(request.command):
        raise InvalidRequestError(
            "GPU or container work needs a size the first time it runs, because a wrong guess can freeze the box; "
            f"give {'--gpu-memory' if is_on_a_card else '--memory'} SIZE or --model PATH"
        )
    else:
        return replace(asked, memory_bytes=DEFAULT_CLAIM_BYTES, is_guess=True), "the default for a first run"
    return replace(asked, memory_bytes=memory_bytes, gpu_memory_bytes=gpu_memory_bytes), basis


def _from_weights(weights: Weights, is_on_a_card: bool) -> tuple[int, int]:
    needed_bytes = claim_for_weights(weights.size_bytes)
    return (DEFAULT_CLAIM_BYTES, needed_bytes) if is_on_a_card else (needed_bytes, 0)


async def _look_up(model: Path) -> Weights:
    try:
        return await asyncio.wait_for(in_daemon_thread(lambda: find_weights(model)), _MODEL_LOOKUP_TIMEOUT_S)
    except TimeoutError:
        raise InvalidRequestError(f"{model} does not answer; check the mount that it is on") from None
