"""Whether a model fits: its estimate against the ledger, and the most context that would. Pure."""

import math
from bisect import bisect_left

from hostd import replies
from hostd.core.claims import HOST, Claim, Slot
from hostd.core.ledger import BoxKind
from hostd.daemon.admission.fit import judge
from hostd.models.estimate import estimate
from hostd.models.model import Weights
from hostd.planner.forecast.estimates import DEFAULT_CLAIM_BYTES
from hostd.planner.snapshot import Snapshot

_CONTEXT_STEP = 256
_LONGEST_CONTEXT = 2**20  # for a model that names no limit of its own


def judge_model(weights: Weights, context: int | None, snapshot: Snapshot, parent_id: str | None = None) -> replies.Fit:
    """The model is taken to run on the GPU, if the box has one."""
    ledger = snapshot.ledger
    uses_gpu = ledger.kind is not BoxKind.HOST
    pools = [pool for pool in ledger.pools.values() if pool.card is not None] or [ledger.pools[HOST]]
    needs = estimate(weights, context, uses_gpu=uses_gpu)
    slots = {Slot.GPU.value: 1} if uses_gpu else {}
    is_on_a_card = ledger.kind is BoxKind.DISCRETE
    claim = Claim(DEFAULT_CLAIM_BYTES, needs.total_bytes, slots) if is_on_a_card else Claim(needs.total_bytes, 0, slots)
    headroom = ledger.headroom()
    roomiest = max(pools, key=lambda pool: (pool.total_bytes >= needs.total_bytes, headroom.get(pool.name, 0)))
    share = math.ceil(100 * needs.total_bytes / roomiest.total_bytes) / 100
    fit = judge(claim, snapshot, parent_id)
    fit["model"] = replies.ModelFit(
        path=weights.path,
        files=weights.files,
        format=weights.format,
        architecture=weights.attention.architecture if weights.attention else None,
        context=needs.context,
        weights_bytes=needs.weights_bytes,
        kv_cache_bytes=needs.kv_cache_bytes,
        overhead_bytes=needs.overhead_bytes,
        largest_context_now=_largest_context(weights, headroom.get(roomiest.name, 0), uses_gpu),
        largest_context=_largest_context(weights, max(each.total_bytes - each.floor_bytes for each in pools), uses_gpu),
        gpu_memory_utilization=None if fit["verdict"] == "never" else share,
        notes=[*weights.notes, *_doubts(weights, context)],
    )
    return fit


def _largest_context(weights: Weights, room_bytes: int, uses_gpu: bool) -> int | None:
    if weights.attention is None or weights.attention.full_bytes_per_token is None:
        return None
    longest = min(weights.attention.longest_context or _LONGEST_CONTEXT, 2**31)
    contexts = range(_CONTEXT_STEP, longest + _CONTEXT_STEP, _CONTEXT_STEP)

    def is_too_much(context: int) -> bool:
        return estimate(weights, min(context, longest), uses_gpu=uses_gpu).total_bytes > room_bytes

    return min(longest, bisect_left(contexts, True, key=is_too_much) * _CONTEXT_STEP)


def _doubts(weights: Weights, context: int | None) -> list[str]:
    attention, instead = weights.attention, "so its KV cache is unknown, and the overhead is a fifth of the weights"
    if attention is None:
        return [f"hostd does not know this model's architecture (it has no usable config.json), {instead}"]
    unknown = f"hostd does not know the architecture {attention.architecture!r}"
    if attention.full_bytes_per_token is None:
        return [f"{unknown}, {instead}"]
    doubts = [] if attention.is_known else [f"{unknown}, and takes its attention to be of the usual kind"]
    if context and attention.longest_context and context > attention.longest_context:
        doubts.append(f"the model takes at most {attention.longest_context} tokens in one request")
    return doubts
