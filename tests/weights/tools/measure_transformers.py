"""Run a tiny random model of each family in Transformers, and record the bytes in the cache that it returns.

Run it from the repository's root, in an environment that has torch and transformers:

    python -m tests.weights.tools.measure_transformers [MODEL_TYPE...]

With no argument it rewrites tests/data/caches/transformers.json. Each family has its config twice there: as it was
given, with the rest left to Transformers, and as Transformers saves it. No figure comes from hostd.
"""

import json
import sys
from pathlib import Path

import torch
import transformers

OUTPUT = Path(__file__).parents[2] / "data/caches/transformers.json"
TOKENS = 1024
TINY = {
    "num_hidden_layers": 12,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 256,
    "pad_token_id": 0,
}
WINDOW = {"sliding_window": 128}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
SMALL_EXPERTS = {"num_experts_per_tok": 1, "moe_intermediate_size": 16, "shared_expert_intermediate_size": 16}
LATENT = SMALL_EXPERTS | {"num_key_value_heads": 4, "n_routed_experts": 4, "n_group": 1, "topk_group": 1}
LATENT |= {"kv_lora_rank": 32, "q_lora_rank": 32, "qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 16}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 16, "mamba_chunk_size": 32}
DELTA = {"head_dim": 32, "linear_key_head_dim": 16, "linear_value_head_dim": 16}
DELTA |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
PER_LAYER_INPUT = {"vocab_size_per_layer_input": 256, "hidden_size_per_layer_input": 8}
FAMILIES = {
    "llama": {},
    "mistral": WINDOW,
    "qwen2": WINDOW | {"use_sliding_window": True, "max_window_layers": 4},
    "qwen3": WINDOW,  # which it ignores
    "phi3": WINDOW,
    "falcon": {"num_key_value_heads": None},
    "gemma2": WINDOW,
    "gemma3_text": WINDOW,
    "gemma3n_text": WINDOW | PER_LAYER_INPUT | {"num_hidden_layers": 20, "num_kv_shared_layers": 5, "head_dim": 32},
    "gemma4_text": WINDOW | PER_LAYER_INPUT | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "gpt_oss": EXPERTS,
    "cohere2": WINDOW,
    "olmo3": WINDOW,
    "exaone4": WINDOW,
    "llama4_text": EXPERTS | {"attention_chunk_size": 128, "intermediate_size_mlp": 64},
    "mimo_v2_flash": SMALL_EXPERTS | {"n_routed_experts": 4},
    "deepseek_v3": LATENT,
    "deepseek_v32": LATENT | {"index_head_dim": 32, "index_n_heads": 2, "index_topk": 64},
    "deepseek_v4": SMALL_EXPERTS
    | {"num_key_value_heads": 1, "n_routed_experts": 4, "head_dim": 128, "q_lora_rank": 32, "o_lora_rank": 16}
    | {"o_groups": 2, "index_head_dim": 64, "index_n_heads": 2, "compress_ratios": [0, 0] + [4, 128] * 5},
    "qwen3_next": DELTA | SMALL_EXPERTS | {"num_experts": 2},
    "qwen3_5_text": DELTA | {"full_attention_interval": 3},
    "kimi_linear": LATENT
    | {"num_experts": 4, "num_experts_per_token": 1}
    | {
        "linear_attn_config": {
            "full_attn_layers": [4, 8, 12],
            "kda_layers": [1, 2, 3, 5, 6, 7, 9, 10, 11],
            "head_dim": 16,
            "num_heads": 4,
            "short_conv_kernel_size": 4,
        }
    },
    "minimax": EXPERTS,
    "jamba": {"num_experts": 2, "use_mamba_kernels": False, "num_hidden_layers": 16},
    "bamba": MAMBA | {"attn_layer_indices": [3, 9]},
    "granitemoehybrid": MAMBA | EXPERTS | {"layer_types": ["mamba", "mamba", "attention", "mamba"] * 3},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 128},
    "nemotron_h": {"hybrid_override_pattern": "M-M*M-M*M-M-", "head_dim": 32, "mamba_num_heads": 8}
    | {"mamba_head_dim": 16, "ssm_state_size": 16, "n_groups": 1, "chunk_size": 32},
    "lfm2": {"full_attn_idxs": [2, 5, 8]},
    "mamba2": {"num_heads": 8, "head_dim": 16, "state_size": 16, "n_groups": 1, "chunk_size": 32},
}


def tensors_in(thing):
    if isinstance(thing, torch.Tensor):
        yield thing
    elif isinstance(thing, dict | list | tuple):
        for each in thing.values() if isinstance(thing, dict) else thing:
            yield from tensors_in(each)
    elif hasattr(thing, "__dict__") and not isinstance(thing, type | transformers.PreTrainedConfig):
        yield from tensors_in(vars(thing))


def measure(model_type):
    given = {key: value for key, value in (TINY | FAMILIES[model_type]).items() if value is not None}
    config = transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(given)))
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    with torch.no_grad():
        output = model(input_ids=torch.randint(1, 256, (1, TOKENS)), use_cache=True)
    cache = output.get("past_key_values") or output["cache_params"]
    return {
        "tokens": TOKENS,
        "cache_bytes": sum({id(each): each.nbytes for each in tensors_in(cache)}.values()),
        "given": {"model_type": model_type} | given,
        "saved": json.loads(config.to_json_string()),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    rows = [json.dumps(measure(each)) for each in sys.argv[1:] or FAMILIES]
    print(*rows, sep="\n") if sys.argv[1:] else OUTPUT.write_text("[\n" + ",\n".join(rows) + "\n]\n")
