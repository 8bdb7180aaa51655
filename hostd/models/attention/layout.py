"""What a model's layers keep of a conversation, and the bytes that this comes to under a server's settings."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

# By llama.cpp's and vLLM's names. A block format also stores a scale for each block.
KV_TYPE_BITS = {
    "f32": 32,
    "f16": 16,
    "bf16": 16,
    "q8_0": 8.5,
    "q5_1": 6,
    "q5_0": 5.5,
    "q4_1": 5,
    "q4_0": 4.5,
    "iq4_nl": 4.5,
    "float16": 16,
    "bfloat16": 16,
    "fp8": 8,
    "fp8_e4m3": 8,
    "fp8_e5m2": 8,
    "fp8_inc": 8,
    "nvfp4": 4.5,
}
# What reading a description raises if a value is missing, or is not what its name says.
UNUSABLE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)

UNKNOWN_FAMILY = "it takes its attention to be of the usual kind"
_USUAL_BITS = 16
_MOST_LAYERS = 4096
_LARGEST_SIZE = 2**31


@dataclass(frozen=True)
class CacheSettings:
    """How a server keeps its cache. The defaults give the least that one conversation needs at 16 bits."""

    key_type: str = "f16"  # one that hostd does not know counts as 16 bits
    value_type: str = "f16"
    sequences: int = 1  # each has its own windows and recurrent state
    batch_tokens: int = 0  # a window also holds the batch that is being read
    keeps_all_tokens: bool = False  # even in layers that see only a window


@dataclass(frozen=True)
class Layer:
    key_elements: float = 0  # for each token; a layer that compresses several tokens into one has a fraction
    value_elements: float = 0
    window: int | None = None  # it keeps only this many of the latest tokens
    state_bytes: int = 0  # for each sequence, whatever its length: a Mamba, linear or convolution layer's

    def bytes_per_token(self, settings: CacheSettings) -> float:
        key_bits, value_bits = (
            KV_TYPE_BITS.get(each, _USUAL_BITS) for each in (settings.key_type, settings.value_type)
        )
        return (self.key_elements * key_bits + self.value_elements * value_bits) / 8

    def cache_bytes(self, context: int, settings: CacheSettings) -> int:
        if self.window and not settings.keeps_all_tokens:
            context = min(context, self.window * settings.sequences + settings.batch_tokens)
        return math.ceil(context * self.bytes_per_token(settings)) + self.state_bytes * settings.sequences


@dataclass(frozen=True)
class Attention:
    architecture: str
    layers: list[tuple[Layer, int]] | None = None  # each kind with its count; None if the description does not tell
    longest_context: int | None = None
    doubts: list[str] = field(default_factory=list)  # what hostd did not understand, and what it assumed instead
    vocabulary: int = 0

    def kv_cache_bytes(self, context: int, settings: CacheSettings | None = None) -> int | None:
        """`context` counts the tokens of all sequences together."""
        if self.layers is None:
            return None
        return sum(count * layer.cache_bytes(context, settings or CacheSettings()) for layer, count in self.layers)


def counted(layers: Iterable[Layer]) -> list[tuple[Layer, int]]:
    return [(layer, count) for layer, count in Counter(layers).items() if layer != Layer()]


def size(given: Any) -> int:
    """Check a number from a model's description. This also keeps a text or a list from being multiplied."""
    if not (isinstance(given, int | float) and 0 <= given <= _LARGEST_SIZE):
        raise ValueError(given)
    return int(given)


def layer_count(given: Any) -> int:
    if not 0 < size(given) <= _MOST_LAYERS:
        raise ValueError(given)
    return size(given)


def every(period: Any, kind: str, others: str, count: int, at: int = -1) -> list[str]:
    """Return `count` kinds of layer, with one of `kind` in each period: its last, unless `at` says otherwise."""
    return [kind if period and number % size(period) == at % period else others for number in range(count)]
