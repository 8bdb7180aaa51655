"""What a command claims: a size that was given, estimated from its model, or learned from earlier runs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from hostd.core.claims import HOST, Claim
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.units import format_size
from hostd.errors import InvalidRequestError
from hostd.jobs.kind import Context
from hostd.models.estimate import Estimate
from hostd.planner.forecast.estimates import DEFAULT_CLAIM_BYTES
from hostd.servers.model_sizes import ServedModel, model_pools, most_room_bytes


@dataclass(frozen=True)
class Given:
    """What the request itself says. A size that it leaves out is None."""

    memory_bytes: int | None
    gpu_memory_bytes: int | None
    is_in_container: bool


@dataclass(frozen=True)
class _Needs:
    """What a command needs for its model."""

    total_bytes: int
    least_bytes: int  # a lower measurement does not take its claim below this
    basis: str


class _Lesson(NamedTuple):
    """What earlier runs say that a command should claim."""

    sizes: tuple[int, int]  # memory and GPU memory
    basis: str
    is_its_own: bool = False  # so it is trusted over a model's estimate
    is_least: bool = False  # those runs did not succeed, so they may have died before they had all that they needed


def sized(
    asked: Claim, given: Given, model: ServedModel | None, fingerprint: str, likeness: str | None, context: Context
) -> tuple[Claim, str]:
    """Fill in the sizes that were left out, and say where they came from."""
    is_sized = given.memory_bytes is not None and not (asked.uses_gpu and given.gpu_memory_bytes is None)
    lesson = None if is_sized else _learned(fingerprint, likeness, context)
    needs = _needs(model, asked.uses_gpu, context.ledger) if model else None
    return _filled_in(asked, given, needs, lesson, context.ledger.kind)


def _learned(fingerprint: str, likeness: str | None, context: Context) -> _Lesson | None:
    if sizes := context.learned_bytes(fingerprint):
        return _Lesson(sizes, "this command's earlier peak, plus a margin", is_its_own=True)
    if not (likeness and (like := context.history.like_peak(likeness))):
        return None
    basis = f"the peak of a like command (job {like.job_id}), plus a margin"
    return _Lesson(context.claim_for(like.peak), basis, is_least=not like.has_succeeded)


def _filled_in(
    asked: Claim, given: Given, model: _Needs | None, lesson: _Lesson | None, box: BoxKind
) -> tuple[Claim, str]:
    is_on_a_card = asked.uses_gpu and box is BoxKind.DISCRETE
    estimated = _from_model(model, is_on_a_card) if model else (0, 0)
    needs_size = asked.uses_gpu or given.is_in_container
    if lesson and not lesson.is_its_own:
        otherwise_bytes = sum(estimated) if model else DEFAULT_CLAIM_BYTES if lesson.is_least else 0
        if sum(lesson.sizes) <= otherwise_bytes or (lesson.is_least and needs_size and not model):
            lesson = None
    learned = lesson.sizes if lesson else None
    if given.memory_bytes is not None and is_on_a_card and given.gpu_memory_bytes is None:
        card_bytes = max(estimated[1], learned[1] if learned else 0)
        on_card = (
            "the card's part from its model or earlier peak" if card_bytes else "none on the card: see --gpu-memory"
        )
        return replace(asked, gpu_memory_bytes=card_bytes), f"given, with {on_card}"
    if given.memory_bytes is not None:
        return asked, "given"
    if given.gpu_memory_bytes is not None:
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
