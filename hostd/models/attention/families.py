"""A config.json as Transformers would see it: its language model's part, under the usual names, with its defaults."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

# Older families, and some that bring their own code, have other names for the same things.
_OTHER_NAMES = {
    "num_hidden_layers": ("n_layer", "n_layers", "decoder_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "decoder_attention_heads", "num_heads", "attention_heads"),
    "num_key_value_heads": (
        "n_head_kv",
        "num_kv_heads",
        "n_kv_heads",
        "kv_n_heads",
        "multi_query_group_num",
        "num_attention_groups",
    ),
    "hidden_size": ("n_embd", "n_embed", "d_model", "dim"),
    "head_dim": ("attention_head_dim", "kv_channels", "hidden_size_per_head"),
    "max_position_embeddings": ("n_positions", "max_seq_len", "seq_length", "max_target_positions"),
    "sliding_window": ("sliding_window_size", "attention_window_size", "attention_chunk_size"),
    "sliding_window_pattern": ("_sliding_window_pattern", "global_attn_every_n_layers", "global_every_n_layers"),
    "full_attention_interval": ("layer_group_size",),
    "layer_types": ("layers_block_type", "hybrid_override_pattern"),
    "mamba_d_state": ("ssm_state_size", "state_size"),
    "mamba_d_conv": ("conv_kernel",),
    "mamba_expand": ("expand",),
    "mamba_n_groups": ("n_groups", "mamba_ngroups"),
    "index_head_dim": ("indexer_head_dim",),
}
_USUAL_NAME = {other: usual for usual, others in _OTHER_NAMES.items() for other in others}
_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config")
_DEEPEST_PART = 3
# These are not in Transformers, and cache as the family that is named here does.
_RELATIVES = {
    **dict.fromkeys(("kimi_k2", "deepseek_vl_v2"), "deepseek_v3"),
    **dict.fromkeys(("nemotron-nas", "deci", "qwen", "internlm", "internlm2", "minicpm", "baichuan"), "llama"),
    **dict.fromkeys(("deepseek", "bailing_moe", "chatglm", "orion", "xverse", "phi3_v", "phi4mm"), "llama"),
    **dict.fromkeys(("minimax_text_01", "minimax_m1"), "minimax"),
    "nemotron_h_puzzle": "nemotron_h",
    "mimo_v2": "mimo_v2_flash",
}


def text_config(config: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """Return it, and whether hostd knows its family. Its `model_type` is then the language model's."""
    part, model_type = config, config.get("model_type")
    for _ in range(_DEEPEST_PART):
        if inner := next((part[name] for name in _TEXT_PARTS if part.get(name)), None):
            part, model_type = inner, inner.get("model_type") or model_type
    table = _table()
    family = table["text_families"].get(model_type) or _RELATIVES.get(str(model_type)) or model_type
    defaults = table["defaults"].get(family)
    given = with_usual_names(part.get("attn_config") or {}) | with_usual_names(part)
    return (defaults or {}) | given | {"model_type": family}, defaults is not None


def with_usual_names(config: Mapping[str, Any]) -> dict[str, Any]:
    renamed = dict(config)
    for other, usual in _USUAL_NAME.items():
        if config.get(other) and not renamed.get(usual):
            renamed[usual] = config[other]
    return renamed


@cache
def _table() -> Any:
    """`tests/weights/tools/transformers_defaults.py` writes it."""
    return json.loads(Path(__file__).with_name("families.json").read_bytes())
