"""The `image` job: one ComfyUI prompt. ComfyUI does the work, so it is ComfyUI's growth that counts as the job's."""

import asyncio
import os
import sys
import uuid
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, Literal

from pydantic import Field

from hostd._validation import Name, Size, Text
from hostd.core.claims import HOST, Claim, Grant, Slot
from hostd.core.jobs import Ending, Job, Outcome, Peak, ServiceUse, Work
from hostd.core.ledger import BoxKind
from hostd.core.units import format_size
from hostd.errors import InvalidRequestError
from hostd.jobs.kind import Context, JobKind, JobRequest, fingerprint_of
from hostd.machine.threads import in_daemon_thread
from hostd.planner.forecast.estimates import DEFAULT_CLAIM_BYTES, claim_for_weights
from hostd.runner.folder import JobFolder, Launch, as_json
from hostd.servers.comfyui import workflow as workflows
from hostd.servers.comfyui.adapter import prompt_slot
from hostd.servers.comfyui.estimate import estimate_bytes
from hostd.servers.comfyui.model_files import Installation, find_installation
from hostd.servers.comfyui.order import ORDER_FILE, Order, read_report

_RETRY_GROWTH = 1.5
_FILE_TIMEOUT_S = 20.0
_USABLE_FRACTION = 0.9  # of a pool; a claim for more might wait for good


class ImageRequest(JobRequest):
    workflow: dict[str, Any] | Text  # or the path of its file
    set: dict[str, Any] = Field(default_factory=dict)
    output: Text = "."
    service: Name | None = None
    memory: Size | None = None
    attached: Literal[False] = False
    relayed: dict[str, Any] | None = None  # the rest of a request that came by ComfyUI's gateway


class ImageKind(JobKind[ImageRequest]):
    kind = "image"
    request_model = ImageRequest
    awaits_inputs = True

    def default_name(self, request: ImageRequest) -> str:
        names = (
            [request.workflow]
            if isinstance(request.workflow, str)
            else workflows.model_names(workflows.checked(request.workflow))
        )
        return next((PurePath(name).stem for name in names), "image")

    def keepable(self, request: ImageRequest) -> dict[str, Any] | None:
        return None if request.relayed else super().keepable(request)  # ComfyUI's page sends API keys along

    async def prepare(self, request: ImageRequest, context: Context) -> Work:
        workflow = workflows.with_changes(await _workflow_in(request), request.set)
        names = workflows.model_names(workflow)
        comfyui = await find_installation(request.service, names, context)
        needed = workflows.model_names(workflow, nested=False)  # a custom node may do without a LoRA of its stack
        if (missing := needed.keys() - comfyui.model_bytes.keys()) and not (request.memory or request.relayed):
            fix = "check the name, or give --memory if a custom node finds it elsewhere"
            raise InvalidRequestError(f"{comfyui.name} lists no model named {min(missing)!r}; {fix}")
        own_id = str(uuid.uuid4())
        body = (request.relayed or {"prompt_id": own_id, "client_id": own_id}) | {"prompt": workflow}
        output_folder = None if request.relayed else _folder(request)
        fingerprint = fingerprint_of(comfyui.name, workflows.shape(workflow))
        likeness = fingerprint_of(comfyui.name, sorted(names))
        learned = context.learned_bytes(fingerprint) or context.likely_bytes(likeness, workflows.pixels(workflow))
        claim, basis = _sized(request.memory, learned, workflow, comfyui, context)
        return Work(
            command=[],
            claim=claim,
            claim_basis=basis,
            cwd=request.cwd,
            fingerprint=fingerprint,
            model_files=comfyui.readable_files,
            service=ServiceUse(comfyui.name, comfyui.model_bytes),
            details={"prompt_id": str(body.get("prompt_id")), "is_last_try": False},
            files={ORDER_FILE: as_json(Order(comfyui.url, body, output_folder, comfyui.api_key))},
            likeness=likeness,
            bulk=workflows.pixels(workflow),
            effort=workflows.steps(workflow) * workflows.pixels(workflow) or None,
        )

    def resized(self, claim: Claim, memory_bytes: int | None, gpu_memory_bytes: int | None, context: Context) -> Claim:
        if memory_bytes is None or gpu_memory_bytes is not None:
            raise InvalidRequestError("an image job has one size, which is on the card if there is one; give memory")
        if context.ledger.kind is BoxKind.DISCRETE:
            return replace(claim, gpu_memory_bytes=memory_bytes)
        return replace(claim, memory_bytes=memory_bytes)

    def launch(self, job: Job, grant: Grant, folder: JobFolder, context: Context) -> Launch:
        command = [sys.executable, "-P", "-m", "hostd.servers.comfyui", str(folder.path)]
        return replace(super().launch(job, grant, folder, context), command=command, cwd="/")

    def conclude(self, job: Job, ending: Ending, folder: JobFolder, context: Context) -> Ending | Work:
        report, details = read_report(folder.path), job.work.details
        if report is None or job.is_cancelling:
            return ending
        if report.ran_out_of_memory and not details["is_last_try"]:
            basis = "half as much again, after ComfyUI ran out of memory"
            return replace(
                job.work, claim=_larger(job, context), claim_basis=basis, details=details | {"is_last_try": True}
            )
        outcome = Outcome.CANCELLED if report.was_interrupted else ending.outcome
        return Ending(outcome, ending.exit_code, report.error, report.outputs)


KIND = ImageKind()


def _folder(request: ImageRequest) -> str:
    return str(Path(request.cwd, os.path.expanduser(request.output)))  # noqa: PTH111 (Path's raises on ~typo)


async def _workflow_in(request: ImageRequest) -> workflows.Workflow:
    if not isinstance(request.workflow, str):
        return workflows.checked(request.workflow)
    path = Path(request.cwd, request.workflow)
    try:
        return await asyncio.wait_for(in_daemon_thread(lambda: workflows.read_workflow(path)), _FILE_TIMEOUT_S)
    except TimeoutError:
        raise InvalidRequestError(f"{path} does not answer; check the mount that it is on") from None


def _sized(
    given_bytes: int | None,
    learned: tuple[int, int] | None,
    workflow: workflows.Workflow,
    comfyui: Installation,
    context: Context,
) -> tuple[Claim, str]:
    claim = Claim(slots={Slot.GPU: 1, prompt_slot(comfyui.name): 1}, cards=comfyui.cards)
    weights_bytes = sum(comfyui.model_bytes.values())
    if given_bytes is None and learned and sum(learned) >= weights_bytes:  # or those runs came from ComfyUI's cache
        basis = "the earlier peak of this workflow, plus a margin"
        return replace(claim, memory_bytes=learned[0], gpu_memory_bytes=learned[1]), basis
    basis = f"{format_size(weights_bytes)} of models, and room for the images" if given_bytes is None else "given"
    wanted_bytes = estimate_bytes(workflow, weights_bytes, is_unified=context.ledger.kind is BoxKind.UNIFIED)
    if context.ledger.kind is BoxKind.DISCRETE:  # what a card cannot hold, ComfyUI keeps in host memory
        card_bytes = given_bytes or min(wanted_bytes, int(context.largest_card_bytes * _USABLE_FRACTION))
        beside_bytes = DEFAULT_CLAIM_BYTES + max(0, weights_bytes - card_bytes)
        return replace(claim, memory_bytes=beside_bytes, gpu_memory_bytes=card_bytes), basis
    # Only weights that cannot fit rule a job out. The rest is a guess, and ComfyUI works in tiles when it is short.
    host = context.ledger.pools[HOST]
    most_bytes = max(claim_for_weights(weights_bytes), int((host.total_bytes - host.floor_bytes) * _USABLE_FRACTION))
    return replace(claim, memory_bytes=min(wanted_bytes, most_bytes) if given_bytes is None else given_bytes), basis


def _larger(job: Job, context: Context) -> Claim:
    claim, peak, host = job.work.claim, job.peak or Peak(), context.ledger.pools[HOST]

    def grown(claimed_bytes: int, peak_bytes: int, pool_bytes: int) -> int:
        wanted_bytes = max(claimed_bytes, peak_bytes) * _RETRY_GROWTH
        return max(claimed_bytes, int(min(wanted_bytes, pool_bytes * _USABLE_FRACTION)))

    if claim.gpu_memory_bytes:
        card_bytes = grown(claim.gpu_memory_bytes, peak.gpu_memory_bytes, context.largest_card_bytes)
        return replace(claim, gpu_memory_bytes=card_bytes)
    pool_bytes = host.total_bytes - host.floor_bytes
    return replace(claim, memory_bytes=grown(claim.memory_bytes, peak.memory_bytes, pool_bytes))
