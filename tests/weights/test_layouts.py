"""Layouts that no installed library runs, and descriptions that make no sense."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostd.models.attention.in_config import attention_in_config
from hostd.models.attention.in_gguf import attention_in_gguf
from tests.support.models import LLAMA

CACHES = Path(__file__).parents[1] / "data/caches"
QWEN = LLAMA | {"model_type": "qwen3", "head_dim": 128}
LAYER = 2 * 8 * 128  # the elements that one of LLAMA's layers keeps for a token


@pytest.mark.parametrize(
    ("config", "elements"),
    [
        ({"model_type": "llava", "text_config": {"model_type": "llama"}}, 32 * 2 * 4096),
        ({"model_type": "internvl_chat", "llm_config": QWEN}, 32 * LAYER),
        ({"model_type": "qwen3_omni_moe", "thinker_config": {"text_config": QWEN}}, 32 * LAYER),
        ({"model_type": "gemma3", "text_config": {"num_hidden_layers": 12}}, 2 * 2 * 4 * 256),
        ({"model_type": "kimi_k25", "text_config": {"model_type": "kimi_k2"}}, 61 * 576),
        ({"model_type": "gpt2", "n_layer": 6, "n_embd": 768, "n_head": 12}, 6 * 2 * 768),
        ({"model_type": "chatglm", "num_layers": 40, "kv_channels": 128, "multi_query_group_num": 2}, 40 * 512),
        (
            {"model_type": "dbrx", "n_layers": 40, "n_heads": 48, "d_model": 6144, "attn_config": {"kv_n_heads": 8}},
            40 * LAYER,
        ),
        (LLAMA | {"model_type": "mistral", "sliding_window": None}, 32 * LAYER),
        (LLAMA | {"model_type": "minimax_m1", "attn_type_list": ([0] * 7 + [1]) * 4}, 4 * LAYER),
        (LLAMA | {"model_type": "exaone4", "sliding_window_pattern": "LLLG"}, 8 * LAYER),
        (LLAMA | {"model_type": "hunyuan_v1_moe", "use_cla": True, "cla_share_factor": 2}, 16 * LAYER),
        ({"model_type": "xlm-roberta"}, 0),
    ],
)
def test_what_one_more_token_costs_once_every_window_is_full(config, elements):
    attention = attention_in_config(config)
    assert attention.kv_cache_bytes(10_001) - attention.kv_cache_bytes(10_000) == 2 * elements
    assert not attention.doubts


def test_a_type_of_layer_that_is_new_counts_in_full_and_is_named():
    attention = attention_in_config(LLAMA | {"layer_types": ["full_attention", "folded_attention"] * 16})
    assert attention.kv_cache_bytes(1) == 2 * 32 * LAYER
    assert "'folded_attention'" in attention.doubts[0]


@pytest.mark.parametrize(
    "own", [{"model_type": "t5", "is_encoder_decoder": True}, {"model_type": "vit", "architectures": ["ViTModel"]}]
)
def test_what_only_looks_like_a_decoder_is_given_no_cache_size(own):
    assert attention_in_config(LLAMA | own).kv_cache_bytes(1) is None


def test_a_list_that_ollama_left_out_is_a_doubt():
    keys = {"block_count": 2, "attention.head_count": 4, "attention.head_count_kv": None, "embedding_length": 64}
    attention = attention_in_gguf({"general.architecture": "gemma4"} | {f"gemma4.{k}": v for k, v in keys.items()})
    assert "head_count_kv" in attention.doubts[0]


def test_yarn_stretches_the_longest_context():
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
    assert (
        attention_in_config(QWEN | {"max_position_embeddings": 40960, "rope_scaling": yarn}).longest_context == 131072
    )


ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("M*Lx0", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a0", max_size=2), inner, max_size=2),
    max_leaves=4,
)


def assert_is_sane(attention):
    assert attention is None or 0 <= (attention.kv_cache_bytes(8192) or 0) < 2**160


def test_no_value_in_a_config_raises():
    configs = [run["given"] for run in json.loads((CACHES / "transformers.json").read_text())]

    @given(st.sampled_from(configs), st.sampled_from(sorted({key for each in configs for key in each})), ODD)
    def check(config, key, value):
        assert_is_sane(attention_in_config(config | {key: value}))

    check()


def test_no_value_in_a_gguf_raises():
    runs = json.loads((CACHES / "llama-server.json").read_text())

    @given(st.sampled_from(runs), st.sampled_from(sorted({key for run in runs for key in run["keys"]})), ODD)
    def check(run, key, value):
        keys = {f"{run['architecture']}.{name}": each for name, each in (run["keys"] | {key: value}).items()}
        assert_is_sane(attention_in_gguf({"general.architecture": run["architecture"]} | keys))

    check()
