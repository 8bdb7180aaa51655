import json

import pytest

from hostd.core.units import GIB, KIB, MIB
from hostd.daemon.admission.model_fit import judge_model
from hostd.models.attention.in_config import attention_in_config
from hostd.models.loaders import context_in, uses_direct_io
from hostd.models.model import ModelQuery, Weights, find_weights
from hostd.planner.snapshot import Snapshot
from hostd.servers.protocol import Wish
from tests.support.models import LLAMA, write_gguf, write_model
from tests.support.world import World

_MLA = {"model_type": "deepseek_v3", "num_hidden_layers": 61, "kv_lora_rank": 512, "qk_rope_head_dim": 64}


@pytest.mark.parametrize(
    ("config", "kv_cache_bytes"),
    [
        (LLAMA, GIB),
        ({"model_type": "qwen3_vl", "text_config": LLAMA | {"head_dim": 64}}, GIB // 2),
        (LLAMA | {"num_key_value_heads": None}, 4 * GIB),
        (LLAMA | _MLA, 61 * 576 * 2 * 8192),
        (LLAMA | {"layer_types": ["full_attention", "mlp", "moe", "mlp"] * 8}, GIB // 4),
        (LLAMA | {"layer_types": ["sliding_attention", "full_attention"] * 16, "sliding_window": 128}, 520 * MIB),
        ({"model_type": "rwkv", "num_hidden_layers": 24}, None),
        (LLAMA | {"num_hidden_layers": 10**12}, None),
        (LLAMA | {"hidden_size": "large"}, None),
    ],
)
def test_the_kv_cache_for_8192_tokens(config, kv_cache_bytes):
    assert attention_in_config(config).kv_cache_bytes(8192) == kv_cache_bytes


@pytest.mark.parametrize(
    ("architecture", "keys", "kv_cache_bytes"),
    [
        ("llama", {}, 12 * 2 * KIB * 8192),
        ("granitehybrid", {"attention.head_count_kv": [4, 0, 0] * 4}, 4 * 2 * KIB * 8192),
        ("gemma3", {"attention.sliding_window": 1024}, 2 * KIB * (2 * 8192 + 10 * 1024)),
    ],
)
def test_a_ggufs_kv_cache_comes_from_its_metadata(tmp_path, architecture, keys, kv_cache_bytes):
    usual = {"block_count": 12, "embedding_length": 2048, "attention.head_count": 16, "attention.head_count_kv": 4}
    weights = find_weights(ModelQuery(str(write_gguf(tmp_path / "m.gguf", architecture, usual | keys))))
    assert weights.attention.kv_cache_bytes(8192) == kv_cache_bytes


def test_the_largest_context_is_the_one_that_just_fits():
    weights, world = (
        Weights("m", ["m"], 15 * GIB, "safetensors", attention_in_config(LLAMA), []),
        World(total_gib=40, floor=10),
    )
    world.ask("train", 10)

    def fit(context):
        return judge_model(weights, Wish(context), Snapshot(world.ledger, []))

    now, alone = fit(None)["model"]["largest_context_now"], fit(None)["model"]["largest_context"]
    verdicts = [fit(context)["verdict"] for context in (now, now + 256, alone, alone + 256)]
    assert verdicts == ["now", "later", "later", "never"]
    assert fit(alone)["after"] == ["train"]
    assert [fit(context)["model"]["gpu_memory_utilization"] for context in (now, alone + 256)] == [0.5, None]


def test_on_discrete_cards_a_model_is_held_against_one_card():
    weights = Weights("m", ["m"], 15 * GIB, "safetensors", attention_in_config(LLAMA), [])
    fit = judge_model(weights, Wish(8192), Snapshot(World(cards=(12, 24)).ledger, []))
    assert (fit["verdict"], fit["memory_bytes"], fit["model"]["gpu_memory_utilization"]) == ("now", GIB, 0.76)
    assert judge_model(weights, Wish(8192), Snapshot(World(cards=(12, 12)).ledger, []))["verdict"] == "never"


@pytest.mark.parametrize("config", [None, {"model_type": "novel"}, LLAMA | {"model_type": "novel"}])
def test_it_says_when_it_does_not_know_an_architecture(config):
    weights = Weights("m", ["m"], GIB, "safetensors", config and attention_in_config(config), [])
    assert "does not know" in judge_model(weights, Wish(), Snapshot(World().ledger, []))["model"]["notes"][0]


@pytest.mark.parametrize(
    ("command", "context", "is_direct"),
    [
        ("vllm serve m --max-model-len=32K --load-format fastsafetensors", 32768, True),
        ("/opt/llama-server -m m -c 4096 --load-mode mmap", 4096, False),
        ("llama-server -c 0 --load-mode=dio", None, True),
        ("sh -c 4096", None, False),
        ("ollama run m", None, True),
    ],
)
def test_a_loaders_command_line_tells_its_context_and_its_way_of_reading(command, context, is_direct):
    assert (context_in(command.split()), uses_direct_io(command.split(), is_unified=True)) == (context, is_direct)


def test_a_job_claims_the_estimate_and_then_what_was_measured(box):
    write_model(box.folder / "m", 2, 4)
    (box.folder / "m/config.json").write_text(json.dumps(LLAMA))
    shown = box.start().cli("fit", "m", "--context", 1024).stdout
    assert "m fits now" in shown
    assert "KV cache 128 MiB for 1024 tokens" in shown
    fit = box.client.fit(box.folder / "m", context=1024)
    for _ in range(2):
        box.client.wait(box.cli("submit", "--model", "m", "--context", 1024, "--", "true").stdout.strip())
    second, first = box.jobs()
    assert first["memory_bytes"] == fit["memory_bytes"] > GIB
    assert 8 * MIB < second["memory_bytes"] < 128 * MIB

    token = box.cli("token").stdout.strip()
    bodies = [{"memory": "1M"}, {"memory": "999T"}, {"model": str(box.folder / "m")}]
    replies = [box.request("POST", "/v1/fit", body, over_tcp=True, token=token) for body in bodies]
    assert [reply.body.get("verdict", reply.status) for reply in replies] == ["now", "never", 403]
    assert "auto, off or a size" in box.cli("submit", "--model", "m", "--readahead", "64", "--", "true").stderr
    assert "give --model too" in box.cli("submit", "--readahead", "64M", "--", "true").stderr
