"""The type of each layer in a config.json. Families have found a dozen ways to write that down."""

from collections.abc import Callable, Mapping
from itertools import cycle, islice
from typing import Any

from hostd.models.attention.layout import every, size

FULL, SLIDING, INDEXED = "full_attention", "sliding_attention", "indexed_attention"
RECURRENT, NO_CACHE = "linear_attention", "mlp"
HYBRID, HYBRID_SLIDING = "hybrid", "hybrid_sliding"  # attention beside a recurrent state
SPARSELY_COMPRESSED, HEAVILY_COMPRESSED = "compressed_sparse_attention", "heavily_compressed_attention"

_SYNONYMS = {
    **dict.fromkeys(("attention", "global", "*", "G"), FULL),
    **dict.fromkeys(("chunked_attention", "L"), SLIDING),
    **dict.fromkeys(("deepseek_sparse_attention", "qwen_sparse_attention", "minimax_m3_sparse"), INDEXED),
    **dict.fromkeys(("mamba", "conv", "recurrent", "M"), RECURRENT),
    **dict.fromkeys(("moe", "E", "-"), NO_CACHE),
}
_BY_COMPRESSION = {0: SLIDING, 4: SPARSELY_COMPRESSED, 128: HEAVILY_COMPRESSED}

Config = Mapping[str, Any]


def layer_types(config: Config, count: int) -> list[str]:
    """A type that hostd does not know keeps the config's own name."""
    given = next((read(config[key], config, count) for key, read in _READERS.items() if config.get(key)), None)
    types = [_SYNONYMS.get(each, each) for each in (given or _by_default(config, count))[:count]]
    if len(types) < count:
        raise ValueError(types)
    if INDEXED in config.get("layer_cycle", ()):  # checkpoints of such a family often say only "full"
        return [INDEXED if each == FULL else each for each in types]
    return types


def _by_default(config: Config, count: int) -> list[str]:
    if config.get("use_sliding_window") is False:
        return [FULL] * count
    if config.get("use_sliding_window") and "max_window_layers" in config:
        return _listed(range(size(config["max_window_layers"])), FULL, SLIDING, count)
    return _repeated(config.get("layer_cycle") or [FULL], count)


def _repeated(types: Any, count: int) -> list[str]:
    return list(islice(cycle(types), count))


def _listed(numbers: Any, kind: str, others: str, count: int, first: int = 0) -> list[str]:
    return [kind if number in numbers else others for number in range(first, count + first)]


def _by_window_pattern(pattern: Any, config: Config, count: int) -> list[str]:
    return _repeated(pattern, count) if isinstance(pattern, str) else every(pattern, FULL, SLIDING, count)


def _by_block(block: Config) -> str:
    """NVIDIA's architecture search drops the attention of some layers, or puts a matrix in its place."""
    if "block_type" in block:
        return str(block["block_type"])
    return NO_CACHE if block["attention"].get("no_op") or block["attention"].get("replace_with_linear") else FULL


# The first of these keys that a config has decides.
_READERS: dict[str, Callable[[Any, Config, int], list[str]]] = {
    "compress_ratios": lambda ratios, *_: [_BY_COMPRESSION.get(each, f"compressed {each} to 1") for each in ratios],
    "layer_types": lambda types, *_: list(types),
    "block_configs": lambda blocks, *_: list(map(_by_block, blocks)),
    "block_types": lambda types, _, count: [
        SLIDING if each == "attention" else each for each in _repeated(types, count)
    ],
    "attn_type_list": lambda flags, *_: [FULL if each else RECURRENT for each in flags],
    "hybrid_layer_pattern": lambda flags, *_: [SLIDING if each else FULL for each in flags],
    "attn_layer_indices": lambda numbers, _, count: _listed(numbers, FULL, RECURRENT, count),
    "full_attn_idxs": lambda numbers, _, count: _listed(numbers, FULL, RECURRENT, count),
    "local_layer_ids": lambda numbers, _, count: _listed(numbers, HYBRID_SLIDING, HYBRID, count),
    "cross_attention_layers": lambda numbers, _, count: _listed(numbers, NO_CACHE, FULL, count),
    "linear_attn_config": lambda own, _, count: _listed(own["full_attn_layers"], FULL, RECURRENT, count, first=1),
    "attn_layer_period": lambda period, config, count: every(
        period, FULL, RECURRENT, count, size(config["attn_layer_offset"])
    ),
    "full_attention_interval": lambda period, _, count: every(period, FULL, RECURRENT, count),
    "sliding_window_pattern": _by_window_pattern,
}
