"""The memory that a loaded model needs: its weights, its KV cache, and its server's own."""

from dataclasses import dataclass

from hostd.core.units import GIB, MIB
from hostd.models.model import Weights

USUAL_CONTEXT = 8192

# A fixed part, and a share of the weights for activations and staging.
_LLAMA_CPP_OVERHEAD = (96 * MIB, 0.03)
_PYTORCH_OVERHEAD = (GIB, 0.08)
_UNKNOWN_OVERHEAD = (512 * MIB, 0.2)  # this also has to cover a KV cache
_LLAMA_CPP_CUDA_BYTES = 768 * MIB  # a CUDA context, and compute buffers that a CPU would leave mostly untouched


@dataclass(frozen=True)
class Estimate:
    context: int | None
    weights_bytes: int
    kv_cache_bytes: int | None
    overhead_bytes: int

    @property
    def total_bytes(self) -> int:
        return self.weights_bytes + (self.kv_cache_bytes or 0) + self.overhead_bytes


def estimate(weights: Weights, context: int | None, *, uses_gpu: bool) -> Estimate:
    """`context` counts the tokens of all requests at once."""
    attention = weights.attention
    context = context or min(USUAL_CONTEXT, (attention and attention.longest_context) or USUAL_CONTEXT)
    kv_cache_bytes = attention.kv_cache_bytes(context) if attention else None
    if kv_cache_bytes is None:
        (fixed_bytes, share), context = _UNKNOWN_OVERHEAD, None
    elif weights.format == "gguf":
        fixed_bytes, share = _LLAMA_CPP_OVERHEAD
        fixed_bytes += _LLAMA_CPP_CUDA_BYTES if uses_gpu else 0
    else:
        fixed_bytes, share = _PYTORCH_OVERHEAD
    return Estimate(context, weights.size_bytes, kv_cache_bytes, fixed_bytes + int(weights.size_bytes * share))
