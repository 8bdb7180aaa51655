"""Whether a model fits: its estimate against the ledger, the most context that would, and how to serve it. Pure."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

from hostd import replies
from hostd.core.claims import Claim, Slot
from hostd.core.ledger import BoxKind, Pool
from hostd.core.units import GIB, format_size
from hostd.daemon.admission.fit import judge
from hostd.errors import InvalidRequestError
from hostd.models.estimate import Estimate, Serving, estimate
from hostd.models.model import Weights
from hostd.models.quantisations import Quantisation
from hostd.planner.forecast.estimates import DEFAULT_CLAIM_BYTES
from hostd.planner.snapshot import Snapshot
from hostd.servers.adapters import adapters
from hostd.servers.model_sizes import model_pools
from hostd.servers.protocol import Adapter, Wish
from hostd.servers.recipes import launch_of

_CONTEXT_STEP = 256
_LONGEST_CONTEXT = 2**20  # for a model that names no limit of its own


def judge_model(
    weights: Weights, wish: Wish, snapshot: Snapshot, parent_id: str | None = None, stores: dict[str, str] | None = None
) -> replies.Fit:
    """The model is taken to run on the GPU, if the box has one. `stores` say where a server would find it by name."""
    question = _Question(weights, wish, snapshot, parent_id)
    needs, fit, pool = question.needs, question.judged(), question.pool
    can_fit = fit["verdict"] in ("now", "later")
    share = min(1, math.ceil(100 * needs.total_bytes / pool.total_bytes) / 100) if can_fit else None
    fit["model"] = replies.ModelFit(
        path=weights.path,
        files=weights.files,
        format=weights.format,
        architecture=weights.attention.architecture if weights.attention else None,
        context=needs.context,
        weights_bytes=needs.weights_bytes,
        kv_cache_bytes=needs.kv_cache_bytes,
        overhead_bytes=needs.overhead_bytes,
        largest_context_now=question.largest_context(snapshot.ledger.headroom().get(pool.name, 0)),
        largest_context=question.largest_context_alone(),
        gpu_memory_utilization=share,
        notes=[*weights.notes, *_notes(weights, wish, needs)],
        is_downloaded=weights.is_downloaded,
        quantisations=[_compared(each, question) for each in weights.quantisations if len(weights.quantisations) > 1],
        launch=question.launch(share, stores or {}) if share else None,
    )
    return fit


@dataclass(frozen=True)
class _Question:
    weights: Weights
    wish: Wish
    snapshot: Snapshot
    parent_id: str | None

    @cached_property
    def settled_wish(self) -> Wish:
        context = estimate(self.weights, Serving(self.wish.context), uses_gpu=False).context
        return replace(self.wish, context=context or self.wish.context)

    @cached_property
    def adapter(self) -> Adapter | None:
        """The usual server for such a model."""
        adapter = next((each for each in adapters().values() if each.recipe(self.weights, self.settled_wish, 1)), None)
        if adapter and self.wish.kv_type and self.wish.kv_type not in adapter.kv_types:
            fix = f"give one of {', '.join(adapter.kv_types)}"
            raise InvalidRequestError(
                f"{adapter.kind} serves this model, and has no KV type {self.wish.kv_type!r}; {fix}"
            )
        return adapter

    @cached_property
    def serving(self) -> Serving:
        """Read back from the command that the answer will give, so that the two cannot disagree."""
        recipe = self.adapter and self.adapter.recipe(self.weights, self.settled_wish, 1)
        serving = self.adapter.serving_in(recipe.command, recipe.env) if self.adapter and recipe else Serving()
        cache = replace(serving.cache, sequences=self.wish.parallel or serving.cache.sequences)
        return replace(serving, context=self.settled_wish.context, cache=cache)

    @cached_property
    def needs(self) -> Estimate:
        return self._needs_for(self.serving.context)

    @property
    def pool(self) -> Pool:
        headroom, total_bytes = self.snapshot.ledger.headroom(), self.needs.total_bytes
        pools = model_pools(self.snapshot.ledger)
        return max(pools, key=lambda pool: (pool.total_bytes >= total_bytes, headroom.get(pool.name, 0)))

    def judged(self) -> replies.Fit:
        fit = self._judge(self.needs.total_bytes)
        if fit["verdict"] == "never" and self._judge(self.needs.least_bytes)["verdict"] != "never":
            most, least = map(format_size, (self.needs.total_bytes, self.needs.least_bytes))
            message = f"may fit: it needs at least {least}, and hostd's guess of {most} is more than this box can grant"
            return fit | {"verdict": "unknown", "message": message, "reason": None}
        return fit

    def launch(self, share: float, stores: dict[str, str]) -> replies.ModelLaunch | None:
        if not (self.adapter and (recipe := self.adapter.recipe(self.weights, self.settled_wish, share))):
            return None
        size_bytes = round(share * self.pool.total_bytes) if self.adapter.share_option else self.needs.total_bytes
        return launch_of(recipe, self.adapter, self.weights, size_bytes, stores)

    def largest_context(self, room_bytes: int) -> int | None:
        attention = self.weights.attention
        if attention is None or attention.layers is None:
            return None
        longest = attention.longest_context or _LONGEST_CONTEXT
        contexts = range(_CONTEXT_STEP, longest + _CONTEXT_STEP, _CONTEXT_STEP)

        def is_too_much(context: int) -> bool:
            return self._needs_for(min(context, longest)).total_bytes > room_bytes

        return min(longest, bisect_left(contexts, True, key=is_too_much) * _CONTEXT_STEP)

    def largest_context_alone(self) -> int | None:
        return self.largest_context(
            max(each.total_bytes - each.floor_bytes for each in model_pools(self.snapshot.ledger))
        )

    @property
    def _uses_gpu(self) -> bool:
        return self.snapshot.ledger.kind is not BoxKind.HOST

    def _needs_for(self, context: int | None) -> Estimate:
        return estimate(self.weights, replace(self.serving, context=context), uses_gpu=self._uses_gpu)

    def _judge(self, size_bytes: int) -> replies.Fit:
        slots = {Slot.GPU.value: 1} if self._uses_gpu else {}
        is_on_a_card = self.snapshot.ledger.kind is BoxKind.DISCRETE
        claim = Claim(DEFAULT_CLAIM_BYTES, size_bytes, slots) if is_on_a_card else Claim(size_bytes, 0, slots)
        return judge(claim, self.snapshot, self.parent_id)


def _compared(quantisation: Quantisation, question: _Question) -> replies.QuantisationFit:
    other = replace(question, weights=replace(question.weights, size_bytes=quantisation.size_bytes))
    return replies.QuantisationFit(
        tag=quantisation.tag,
        weights_bytes=quantisation.size_bytes,
        total_bytes=other.needs.total_bytes,
        verdict=other.judged()["verdict"],
        largest_context=other.largest_context_alone(),
    )


def _notes(weights: Weights, wish: Wish, needs: Estimate) -> list[str]:
    notes, attention = _doubts(weights), weights.attention
    if wish.context and attention and attention.longest_context and wish.context > attention.longest_context:
        notes.append(f"the model takes at most {attention.longest_context} tokens in one request")
    if weights.size_bytes - needs.weights_bytes > min(GIB, weights.size_bytes / 10):
        notes.append(f"its files hold {format_size(weights.size_bytes)} in 32 bits, and this counts them loaded in 16")
    if weights.has_own_code:
        notes.append("it comes with code of its own; if the server asks for --trust-remote-code, read that code first")
    return notes


def _doubts(weights: Weights) -> list[str]:
    attention, instead = weights.attention, "so its KV cache is unknown, and the overhead is a fifth of the weights"
    if attention is None:
        return [f"hostd does not know this model's architecture (it has no usable config.json), {instead}"]
    if attention.layers is None:
        return [f"hostd does not know the architecture {attention.architecture!r}, {instead}"]
    return [f"hostd does not know the layout of {attention.architecture!r}: {doubt}" for doubt in attention.doubts]
