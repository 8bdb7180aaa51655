"""How a model's KV cache grows with its context, from its config.json or its GGUF metadata."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ELEMENT_BYTES = 2  # servers keep the cache in 16 bits unless they are told otherwise
_MOST_LAYERS = 4096
_KNOWN_FAMILIES = (
    *("llama", "mistral", "ministral", "mixtral", "qwen", "gemma", "phi", "deepseek", "kimi", "glm", "granite"),
    *("gpt_oss", "gpt-oss", "gpt2", "gpt_neox", "gptneox", "olmo", "cohere", "command-r", "smollm", "nemotron"),
)
# One layer in this many sees the whole context. These families' GGUF files leave that to llama.cpp.
_FULL_LAYER_PERIODS = {"gemma2": 2, "gemma3": 6, "gpt-oss": 2, "cohere2": 4}
_UNUSABLE = (KeyError, TypeError, ValueError, AttributeError, ArithmeticError)


@dataclass(frozen=True)
class Attention:
    architecture: str
    is_known: bool = False
    full_bytes_per_token: int | None = None  # None if the model's description does not tell
    sliding_bytes_per_token: int = 0
    sliding_window: int = 0
    longest_context: int | None = None

    def kv_cache_bytes(self, context: int) -> int | None:
        if self.full_bytes_per_token is None:
            return None
        return self.full_bytes_per_token * context + self.sliding_bytes_per_token * min(context, self.sliding_window)


def attention_in_config(path: Path) -> Attention | None:
    try:
        outer = json.loads(path.read_bytes())
        config, architecture = outer | (outer.get("text_config") or {}), str(outer.get("model_type", "unnamed"))
    except (OSError, RecursionError, *_UNUSABLE):
        return None
    try:
        layers = _layer_count(config.get("num_hidden_layers") or config["n_layer"])
        heads = config.get("num_attention_heads") or config["n_head"]
        if config.get("kv_lora_rank"):  # latent attention keeps one compressed vector
            elements = int(config["kv_lora_rank"]) + int(config["qk_rope_head_dim"])
        else:
            head_size = config.get("head_dim") or (config.get("hidden_size") or config["n_embd"]) // heads
            elements = 2 * int(config.get("num_key_value_heads") or heads) * int(head_size)
        kinds = config.get("layer_types") or _layer_kinds(
            layers, config.get("full_attention_interval"), config.get("sliding_window_pattern")
        )
        longest = config.get("max_position_embeddings") or config.get("n_positions")
        return _summed(architecture, [elements] * layers, kinds, config.get("sliding_window"), longest)
    except _UNUSABLE:
        return Attention(architecture)


def attention_in_gguf(metadata: Mapping[str, Any]) -> Attention | None:
    if "general.architecture" not in metadata:
        return None
    architecture = str(metadata["general.architecture"])
    own = {key.removeprefix(f"{architecture}.").removeprefix("attention."): value for key, value in metadata.items()}
    try:
        layers = _layer_count(own["block_count"])
        heads, kv_heads = (
            each if isinstance(each, list) else [each] * layers
            for each in (own["head_count"], own.get("head_count_kv", own["head_count"]))
        )
        if own.get("kv_lora_rank") and own.get("key_length_mla"):
            elements = [int(own["key_length"])] * layers
        else:
            key_size = own.get("key_length") or own["embedding_length"] // max(heads)
            elements = [int(count) * int(key_size + own.get("value_length", key_size)) for count in kv_heads]
        pattern = own.get("sliding_window_pattern", _FULL_LAYER_PERIODS.get(architecture))
        kinds = _layer_kinds(layers, own.get("full_attention_interval"), pattern)
        return _summed(architecture, elements, kinds, own.get("sliding_window"), own.get("context_length"))
    except _UNUSABLE:
        return Attention(architecture)


def _layer_count(given: Any) -> int:
    if not 0 < int(given) <= _MOST_LAYERS:
        raise ValueError(given)
    return int(given)


def _layer_kinds(layers: int, linear_period: int | None, sliding_pattern: int | list[bool] | None) -> list[str]:
    if isinstance(sliding_pattern, list):
        return ["sliding" if slides else "full" for slides in sliding_pattern]
    period, other = (linear_period, "linear") if linear_period else (sliding_pattern or 1, "sliding")
    return [other if number % period else "full" for number in range(1, layers + 1)]


def _summed(architecture: str, elements: list[int], kinds: Sequence[str], window: Any, longest: Any) -> Attention:
    """Linear and state-space layers keep a small state of a fixed size, which is left to the overhead."""
    if min(elements) < 0 or not any(elements):
        raise ValueError(elements)
    sizes = {"full": 0, "sliding": 0, "linear": 0}
    for count, kind in zip(elements, kinds, strict=True):
        is_linear = kind.startswith(("linear", "mamba", "conv"))
        sizes["linear" if is_linear else "sliding" if window and kind.startswith("sliding") else "full"] += count
    return Attention(
        architecture,
        is_known=architecture.startswith(_KNOWN_FAMILIES),
        full_bytes_per_token=sizes["full"] * _ELEMENT_BYTES,
        sliding_bytes_per_token=sizes["sliding"] * _ELEMENT_BYTES,
        sliding_window=max(0, int(window or 0)),
        longest_context=max(1, int(longest)) if longest else None,
    )
