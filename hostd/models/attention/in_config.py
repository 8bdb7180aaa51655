"""A model's attention, from its config.json. Sizes are those of vLLM, which keeps latent attention compressed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from hostd.models.attention import layer_types as types
from hostd.models.attention.families import text_config, with_usual_names
from hostd.models.attention.layer_types import Config
from hostd.models.attention.layout import UNKNOWN_FAMILY, UNUSABLE, Attention, Layer, counted, layer_count, size

_CONVOLUTION_BYTES, _STATE_BYTES = 2, 4  # of an element: a recurrent state is often kept in 32 bits
_COMPRESSION = {types.SPARSELY_COMPRESSED: 4, types.HEAVILY_COMPRESSED: 128}
_WINDOWED = (types.SLIDING, types.HYBRID_SLIDING, *_COMPRESSION)
_WITH_STATE = (types.RECURRENT, types.HYBRID, types.HYBRID_SLIDING)
_KNOWN_TYPES = (types.FULL, types.INDEXED, types.NO_CACHE, *_WINDOWED, *_WITH_STATE)


def attention_in_config(outer: Any) -> Attention | None:
    """Return None for what is not a language model's config, such as that of a part of a diffusers pipeline."""
    if not isinstance(outer, dict) or "_diffusers_version" in outer:
        return None
    architecture = str(outer.get("model_type", "unnamed"))
    try:
        config, is_known = text_config(outer)
        longest = _longest_context(config)
        if config.get("is_encoder") and not config.get("is_decoder"):
            return Attention(architecture, [], longest)
        # An encoder-decoder also caches what its encoder saw, and what has no vocabulary is not a language model.
        if config.get("is_encoder_decoder") or ("architectures" in outer and not (is_known or "vocab_size" in config)):
            return Attention(architecture)
        kinds = types.layer_types(config, _layer_count(config))
        doubts = [] if is_known else [UNKNOWN_FAMILY]
        doubts += [f"it counts {kind!r} layers as full attention" for kind in sorted(set(kinds) - {*_KNOWN_TYPES})]
        layers = counted(layer for number, kind in enumerate(kinds) for layer in _caches(config, number, kinds))
        return Attention(architecture, layers or None, longest, doubts, size(config.get("vocab_size") or 0))
    except UNUSABLE:
        return Attention(architecture)


def _layer_count(config: Config) -> int:
    if config["model_type"] == "longcat_flash":  # each of its layers attends twice
        return 2 * layer_count(config["num_layers"])
    if config["model_type"] == "nemotron_h":  # its later configs leave the count to the list
        return layer_count(len(config.get("layer_types") or config["block_configs"]))
    return layer_count(config["num_hidden_layers"])


def _longest_context(config: Config) -> int | None:
    """Owners stretch a model with YaRN by editing its config, and often leave the old limit in it."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    is_stretched = rope.get("rope_type", rope.get("type")) == "yarn"
    stretched = (
        size(rope.get("original_max_position_embeddings") or 0) * (rope.get("factor") or 1) if is_stretched else 0
    )
    return max(size(config.get("max_position_embeddings") or 0), size(stretched)) or None


def _caches(model: Config, number: int, kinds: list[str]) -> Iterator[Layer]:
    kind = kinds[number]
    config = {**model, **_overrides(model, number, kind)}
    if kind in _WITH_STATE:
        yield Layer(state_bytes=_state_bytes(config))
    if kind in (types.RECURRENT, types.NO_CACHE):
        return
    indexers = config.get("indexer_types")
    has_indexer = kind == types.INDEXED and (not indexers or indexers[number] == "full")
    index_elements = size(config.get("index_head_dim") or 0)
    if has_indexer:
        yield Layer(index_elements)
    if _borrows_its_cache(config, number, len(kinds)):
        return
    window = size(config.get("sliding_window") or 0) if kind in _WINDOWED or config.get("window_length") else 0
    keys_and_values = _keys_and_values(config)
    yield replace(keys_and_values, window=window or None)
    if ratio := _COMPRESSION.get(kind):
        entry = _head_size(config) + index_elements * (kind == types.SPARSELY_COMPRESSED)  # a key, and its own value
        yield Layer(entry / ratio, state_bytes=2 * ratio * entry * _CONVOLUTION_BYTES)  # with the tokens that wait


def _overrides(config: Config, number: int, kind: str) -> Mapping[str, Any]:
    """Return the settings in which one layer differs from the model."""
    if by_number := config.get("per_layer_config"):
        return with_usual_names(next((own for key, own in by_number.items() if int(key) == number), {}))
    if attention := config.get("block_configs") and config["block_configs"][number].get("attention"):
        group, window = attention.get("n_heads_in_group"), attention.get("window_length")
        own: dict[str, Any] = (
            {"num_key_value_heads": size(config["num_attention_heads"]) // size(group)} if group else {}
        )
        return own | ({"window_length": window, "sliding_window": window} if window else {})
    if kind in _WINDOWED:
        own = {key.removeprefix("swa_"): value for key, value in config.items() if key.startswith("swa_") and value}
        is_doubled = config["model_type"] == "mimo_v2_flash"  # in code, where its config does not say
        return ({"num_key_value_heads": 2 * size(config["num_key_value_heads"])} if is_doubled else {}) | own
    has_own_heads = config.get("attention_k_eq_v") is not False
    own = {
        "head_dim": config.get("global_head_dim"),
        "num_key_value_heads": has_own_heads and config.get("num_global_key_value_heads"),
    }
    return {key: value for key, value in own.items() if value}


def _borrows_its_cache(config: Config, number: int, count: int) -> bool:
    if sources := config.get("kv_source_layers"):
        return len(sources) == count and sources[number] != number
    if config.get("use_cla"):
        return bool(number % size(config["cla_share_factor"]))
    return number >= count - size(config.get("num_kv_shared_layers") or 0)


def _keys_and_values(config: Config) -> Layer:
    if config.get("kv_lora_rank"):  # latent attention keeps one compressed vector
        return Layer(size(config["kv_lora_rank"]) + size(config.get("qk_rope_head_dim") or 0))
    is_multi_query = config.get("multi_query") and not config.get("new_decoder_architecture")
    heads = 1 if is_multi_query else size(config.get("num_key_value_heads") or config["num_attention_heads"])
    return Layer(heads * _head_size(config), heads * size(config.get("v_head_dim") or _head_size(config)))


def _head_size(config: Config) -> int:
    return size(config.get("head_dim") or size(config["hidden_size"]) // size(config["num_attention_heads"]))


def _state_bytes(config: Config) -> int:
    convolution_elements, state_elements = _state_elements(config)
    return convolution_elements * _CONVOLUTION_BYTES + state_elements * _STATE_BYTES


def _state_elements(config: Config) -> tuple[int, int]:
    """Return those of a layer's short convolution, and those of its recurrent state."""

    def number(*keys: str) -> int:
        return size(next((config[key] for key in keys if config.get(key)), 0))

    hidden, kernel = number("hidden_size"), number("linear_conv_kernel_dim", "mamba_d_conv", "conv_kernel_size")
    if value_heads := number("linear_num_value_heads"):  # gated DeltaNet
        key_size, values = number("linear_key_head_dim"), value_heads * number("linear_value_head_dim")
        return kernel * (2 * number("linear_num_key_heads") * key_size + values), key_size * values
    if delta := config.get("linear_attn_config") or number("linear_num_heads"):  # Kimi's delta attention
        own = delta if isinstance(delta, dict) else {"num_heads": delta, "head_dim": number("linear_head_dim")}
        width = size(own["num_heads"]) * size(own["head_dim"])
        return 3 * kernel * width, width * size(own["head_dim"])
    if state := number("mamba_d_state"):
        by_heads = number("mamba_num_heads") * number("mamba_head_dim")
        inner = number("mamba_d_ssm") or by_heads or number("mamba_expand") * hidden
        return kernel * (inner + 2 * number("mamba_n_groups") * state), inner * state
    if width := number("conv_L_cache", "conv1d_width", "conv_kernel_size"):
        return width * hidden * (number("number_of_conv_states") or 1), 0
    return 0, size(config["num_attention_heads"]) * _head_size(config) ** 2  # plain linear attention
