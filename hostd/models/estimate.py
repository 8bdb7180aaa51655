"""The memory that a loaded model needs: its weights, its KV cache, and its server's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hostd.core.units import GIB, MIB
from hostd.models.attention.layout import Attention, CacheSettings
from hostd.models.model import Weights

USUAL_CONTEXT = 8192
SMALL_BATCH_SEQUENCES = 16  # the usual overhead covers sampling for this many

# A fixed part, and a share of the weights for activations and staging.
_LLAMA_CPP_OVERHEAD = (96 * MIB, 0.03)
_PYTORCH_OVERHEAD = (GIB, 0.08)
_UNKNOWN_OVERHEAD = (512 * MIB, 0.2)  # this also has to cover a KV cache
_LLAMA_CPP_CUDA_BYTES = 768 * MIB  # a CUDA context, and compute buffers that a CPU would leave mostly untouched
# The MXFP4 kernels pad gpt-oss's experts: an owner's vLLM loaded 60.8 GiB of files into 66.0.
_PADDING_SHARES = {"gpt_oss": 0.086}
# For each token of the vocabulary, in each sequence. An owner's vLLM took 1.26 GiB to sample 256 sequences of Llama 3.
_SAMPLER_BYTES = 40


@dataclass(frozen=True)
class Paging:
    """The limits of a server that hands its cache out in pages, and will not start without enough of them."""

    sequences: int
    batch_tokens: int


@dataclass(frozen=True)
class Serving:
    """What a server's flags say about how it will hold a model."""

    context: int | None = None  # the tokens of all requests at once
    full_contexts: int = 0  # with no `context`, it takes the model's limit this many times
    least_context: int | None = None  # set if it shortens that to what the box has room for
    cache: CacheSettings = field(default_factory=CacheSettings)
    kv_cache_bytes: int | None = None  # given outright
    share: float | None = None  # of its pool, which it fills whatever the model needs
    paging: Paging | None = None
    narrows_weights: bool | None = None  # from 32 bits to 16. None if its flags do not tell.
    companions: tuple[str, ...] = ()  # a draft model or a projector, which it loads too
    draft_cache: CacheSettings = field(default_factory=CacheSettings)


@dataclass(frozen=True)
class Estimate:
    context: int | None
    weights_bytes: int
    kv_cache_bytes: int | None
    overhead_bytes: int
    least_bytes: int  # below the total if the cache is in doubt, or if the server would shorten its context

    @property
    def total_bytes(self) -> int:
        return self.weights_bytes + (self.kv_cache_bytes or 0) + self.overhead_bytes

    def within(self, room_bytes: int) -> int:
        """Return what to claim. A model is not refused for a part of its size that it may not need."""
        return max(self.least_bytes, min(self.total_bytes, room_bytes))


def estimate(weights: Weights, serving: Serving, companions: Sequence[Weights] = (), *, uses_gpu: bool) -> Estimate:
    attention, longest = weights.attention, weights.attention and weights.attention.longest_context
    context = serving.context or (longest or 0) * serving.full_contexts or min(USUAL_CONTEXT, longest or USUAL_CONTEXT)
    weights_bytes = sum(each.loaded_bytes(serving.narrows_weights) for each in (weights, *companions))
    fixed_bytes, share = _overhead(weights, uses_gpu)
    overhead_bytes = fixed_bytes + int(weights_bytes * share)
    if attention is None or attention.layers is None:
        return Estimate(None, weights_bytes, serving.kv_cache_bytes, overhead_bytes, weights_bytes + fixed_bytes)

    def cache_bytes(tokens: int) -> int:
        drafts = (each.attention.kv_cache_bytes(tokens, serving.draft_cache) for each in companions if each.attention)
        own_bytes = attention.kv_cache_bytes(tokens, serving.cache) or 0
        return serving.kv_cache_bytes or own_bytes + sum(filter(None, drafts))

    if serving.paging:
        overhead_bytes += (
            _SAMPLER_BYTES * attention.vocabulary * max(0, serving.paging.sequences - SMALL_BATCH_SEQUENCES)
        )
        if not serving.kv_cache_bytes:
            overhead_bytes += max(0, _paged_bytes(attention, context, serving, serving.paging) - cache_bytes(context))
    least_cache_bytes = 0 if attention.doubts else cache_bytes(min(context, serving.least_context or context))
    least_bytes = weights_bytes + overhead_bytes + least_cache_bytes
    return Estimate(context, weights_bytes, cache_bytes(context), overhead_bytes, least_bytes)


def _overhead(weights: Weights, uses_gpu: bool) -> tuple[int, float]:
    if weights.attention is None or weights.attention.layers is None:
        return _UNKNOWN_OVERHEAD
    if weights.format == "gguf":
        fixed_bytes, share = _LLAMA_CPP_OVERHEAD
        return fixed_bytes + _LLAMA_CPP_CUDA_BYTES * uses_gpu, share
    fixed_bytes, share = _PYTORCH_OVERHEAD
    return fixed_bytes, share + _PADDING_SHARES.get(weights.attention.architecture, 0)


def _paged_bytes(attention: Attention, context: int, serving: Serving, paging: Paging) -> int:
    """vLLM puts layers in groups of one size, and pads the last of each kind. A sequence takes a page of each."""
    layers, settings = attention.layers or [], replace(serving.cache, batch_tokens=paging.batch_tokens)
    counts = [count for _, count in layers] or [1]
    group = max(counts) if max(counts) < 1.5 * min(counts) else min(counts)  # whichever pads less
    one_request = sum(
        math.ceil(count / group) * group * layer.cache_bytes(context, settings) for layer, count in layers
    )
    return max(one_request, paging.sequences * group * max((layer.state_bytes for layer, _ in layers), default=0))
