"""Run a tiny random model of each family in a real llama-server, and record the cache that it says it allocated.

    .venv/bin/python -m tests.weights.tools.measure_llama_server .servers/llama/bin/llama-server

This rewrites tests/data/caches/llama-server.json. The figures come from the server's log, and never from hostd.
"""

import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import gguf
import numpy as np

from tests.support.box import free_port, until

OUTPUT = Path(__file__).parents[2] / "data/caches/llama-server.json"
WIDTH, HEADS, KV_HEADS, HEAD, FEED = 128, 4, 2, 32, 64
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
USUAL = {
    "block_count": 12,
    "context_length": 16384,
    "embedding_length": WIDTH,
    "feed_forward_length": FEED,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "attention.layer_norm_rms_epsilon": 1e-5,
}
WINDOW = {"attention.sliding_window": 512}
EXPERTS = {"expert_count": 2, "expert_used_count": 1, "expert_feed_forward_length": FEED}
MAMBA = {"ssm.conv_kernel": 4, "ssm.inner_size": 256, "ssm.state_size": 128, "ssm.time_step_rank": 8}
MAMBA2 = MAMBA | {"ssm.group_count": 1}


def norms(*names, size=WIDTH):
    return dict.fromkeys(names, (size,))


def attention(head=HEAD, kv_heads=KV_HEADS):
    keys = (WIDTH, kv_heads * head)
    return {"attn_q": (WIDTH, HEADS * head), "attn_k": keys, "attn_v": keys, "attn_output": (HEADS * head, WIDTH)}


NORM, QK_NORMS = norms("attn_norm"), norms("attn_q_norm", "attn_k_norm", size=HEAD)
POST_NORMS = norms("post_attention_norm", "post_ffw_norm")
GATED = {"ffn_gate": (WIDTH, FEED), "ffn_up": (WIDTH, FEED), "ffn_down": (FEED, WIDTH)}
DENSE = NORM | norms("ffn_norm") | GATED
MIXTURE = {"ffn_gate_inp": (WIDTH, 2)} | {f"{name}_exps": (*shape, 2) for name, shape in GATED.items()}
LLAMA = DENSE | attention()
GPT_OSS = NORM | norms("post_attention_norm") | attention() | MIXTURE | {"attn_sinks": (HEADS,)}
GPT_OSS |= {f"{name}.bias": shape[1:] for name, shape in (attention() | MIXTURE).items()}
MIXER = {"ssm_in": (WIDTH, 512), "ssm_conv1d": (4, 256), "ssm_conv1d.bias": (256,), "ssm_x": (256, 264)}
MIXER |= {"ssm_dt": (8, 256), "ssm_dt.bias": (256,), "ssm_a": (128, 256), "ssm_d": (256,), "ssm_out": (256, WIDTH)}
JAMBA = DENSE | MIXER | {"ssm_dt_norm": (8,)} | norms("ssm_b_norm", "ssm_c_norm", size=128)
MIXER2 = {"ssm_in": (WIDTH, 776), "ssm_conv1d": (4, 512), "ssm_conv1d.bias": (512,), "ssm_dt.bias": (8,)}
MIXER2 |= {"ssm_a": (1, 8), "ssm_d": (1, 8), "ssm_norm": (256, 1), "ssm_out": (256, WIDTH)}
SHORT_CONVOLUTION = {"shortconv.conv": (3, WIDTH), "shortconv.in_proj": (WIDTH, 3 * WIDTH)}
SHORT_CONVOLUTION |= {"shortconv.out_proj": (WIDTH, WIDTH)}
DELTA = {"attn_qkv": (WIDTH, 512), "attn_gate": (WIDTH, 256), "ssm_conv1d": (4, 512), "ssm_dt.bias": (4,)}
DELTA |= {"ssm_a": (4,), "ssm_beta": (WIDTH, 4), "ssm_alpha": (WIDTH, 4), "ssm_norm": (64,), "ssm_out": (256, WIDTH)}
LATENT = {"attn_q": (WIDTH, HEADS * 48), "attn_kv_a_mqa": (WIDTH, 80), "attn_kv_a_norm": (64,)}
LATENT |= {"attn_k_b": (32, 64, HEADS), "attn_v_b": (64, 32, HEADS), "attn_output": (HEADS * 32, WIDTH)}
SOME_ATTEND = [0, 0, KV_HEADS, 0] * 3


def gemma4_layer(number):
    head, kv_heads = (64, 1) if number % 6 == 5 else (HEAD, KV_HEADS)
    own = attention(head, kv_heads) | norms("attn_q_norm", "attn_k_norm", size=head)
    return DENSE | POST_NORMS | own


def qwen35_layer(number):
    full = attention() | QK_NORMS | {"attn_q": (WIDTH, 2 * HEADS * HEAD)}
    return NORM | norms("post_attention_norm") | GATED | (full if number % 4 == 3 else DELTA)


def nemotron_layer(number):
    return NORM | [MIXER2, {"ffn_up": (WIDTH, FEED), "ffn_down": (FEED, WIDTH)}, attention(), MIXER2][number % 4]


# Each family's keys, and its layers' tensors.
FAMILIES = {
    "llama": ({}, lambda _: LLAMA),
    "qwen3": ({}, lambda _: LLAMA | QK_NORMS),
    "gemma2": (WINDOW, lambda _: LLAMA | POST_NORMS),
    "gemma3": (WINDOW, lambda _: LLAMA | POST_NORMS | QK_NORMS),
    "gemma4": (
        WINDOW
        | {f"attention.{part}_length{end}": n for part in ("key", "value") for end, n in (("", 64), ("_swa", HEAD))}
        | {"attention.sliding_window_pattern": ([True] * 5 + [False]) * 3, "embedding_length_per_layer_input": 0}
        | {"block_count": 18, "attention.head_count_kv": ([KV_HEADS] * 5 + [1]) * 3, "attention.shared_kv_layers": 6}
        | {"rope.dimension_count": 64, "rope.dimension_count_swa": HEAD},
        gemma4_layer,
    ),
    "gpt-oss": (EXPERTS | {"attention.sliding_window": 128}, lambda _: GPT_OSS),
    "cohere2": (
        WINDOW | {"logit_scale": 1.0, "attention.layer_norm_epsilon": 1e-5},
        lambda _: NORM | GATED | attention(),
    ),
    "olmo2": (
        WINDOW,
        lambda _: GATED | POST_NORMS | attention() | {"attn_q_norm": (WIDTH,), "attn_k_norm": (KV_HEADS * HEAD,)},
    ),
    "llama4": (
        EXPERTS | {"interleave_moe_layer_step": 1},
        lambda _: norms("attn_norm", "ffn_norm") | attention() | MIXTURE | {f"{k}_shexp": v for k, v in GATED.items()},
    ),
    "deci": (
        {"attention.head_count_kv": [2, 0, 1] * 4, "attention.head_count": [HEADS, 0, HEADS] * 4},
        lambda n: norms("ffn_norm") | GATED if n % 3 == 1 else DENSE | attention(kv_heads=2 - n % 3 // 2),
    ),
    "deepseek2": (
        EXPERTS
        | {"leading_dense_block_count": 27, "block_count": 27, "expert_shared_count": 1, "rope.dimension_count": 16}
        | {"attention.kv_lora_rank": 64, "attention.key_length": 80, "attention.value_length": 64}
        | {"attention.key_length_mla": 48, "attention.value_length_mla": 32, "attention.head_count_kv": 1},
        lambda _: DENSE | LATENT,
    ),
    "mamba": (MAMBA | {"attention.head_count": 0, "attention.head_count_kv": 0}, lambda _: NORM | MIXER),
    "jamba": (MAMBA | {"attention.head_count_kv": SOME_ATTEND}, lambda n: LLAMA if SOME_ATTEND[n] else JAMBA),
    "granitehybrid": (
        MAMBA2 | {"attention.head_count_kv": SOME_ATTEND},
        lambda n: LLAMA if SOME_ATTEND[n] else DENSE | MIXER2,
    ),
    "nemotron_h": (
        MAMBA2 | {"attention.head_count_kv": SOME_ATTEND, "feed_forward_length": [0, FEED, 0, 0] * 3},
        nemotron_layer,
    ),
    "lfm2": (
        {"attention.head_count_kv": SOME_ATTEND, "shortconv.l_cache": 3},
        lambda n: LLAMA | QK_NORMS if SOME_ATTEND[n] else DENSE | SHORT_CONVOLUTION,
    ),
    "qwen35": (
        {"ssm.conv_kernel": 4, "ssm.inner_size": 256, "ssm.state_size": 64, "ssm.time_step_rank": 4}
        | {"ssm.group_count": 2, "rope.dimension_sections": [6, 5, 5, 0]},
        qwen35_layer,
    ),
}
OTHER_FLAGS = {
    "llama": ["-c 0", "", "-c 8192 -fa on -ctk q8_0 -ctv q4_0", "-c 8192 --cache-type-k f32", "-c 8192 -np 4"],
    "gemma3": ["-c 8192 -np 1", "-c 16384 -np 8", "-c 8192 -np 2 -kvu", "-c 8192 --swa-full", "-c 8192 -ub 2048"],
    "granitehybrid": ["-c 8192 --parallel 16"],
}


def write_model(path, architecture, keys, tensors_of):
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    for key, value in keys.items():
        add = {list: writer.add_array, float: writer.add_float32, int: writer.add_uint32}[type(value)]
        add(f"{architecture}.{key}", value)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_types([2, 3, 3, *[6] * 256])
    tensors = {
        "token_embd": (WIDTH, len(TOKENS)),
        "token_embd_norm" if architecture == "lfm2" else "output_norm": (WIDTH,),
    }
    tensors |= {"output": tensors["token_embd"]} if architecture in ("gpt-oss", "olmo2") else {}
    tensors |= {"rope_freqs": (32,)} if architecture == "gemma4" else {}
    tensors |= {f"blk.{n}.{name}": shape for n in range(keys["block_count"]) for name, shape in tensors_of(n).items()}
    for name, shape in tensors.items():
        suffix = "" if name.endswith((".bias", "ssm_a", "ssm_d")) else ".weight"
        writer.add_tensor(name + suffix, random.normal(0, 0.02, shape[::-1]).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def allocated_bytes(program, model, flags):
    port, log = free_port(), model.with_suffix(".log")
    command = [program, "-m", model, "--port", str(port), "--threads", "1", "--verbose", *flags.split()]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            until(lambda: server.poll() is not None or b"server is listening" in log.read_bytes())
            assert server.poll() is None, log.read_text(errors="replace")[-1500:]
            request = json.dumps({"prompt": "Once upon a time", "n_predict": 1, "grammar": 'root ::= "a"'}).encode()
            urllib.request.urlopen(f"http://127.0.0.1:{port}/completion", request).close()
        finally:
            server.kill()
    last_load = log.read_text(errors="replace").rpartition("constructing llama_context")[2]  # --fit tries one first
    return round(sum(map(float, re.findall(r"(?:KV|RS) buffer size = +([\d.]+) MiB", last_load))) * 2**20)


def main(program):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for architecture, (own_keys, tensors_of) in FAMILIES.items():
            model, keys = Path(folder, f"{architecture}.gguf"), USUAL | own_keys
            write_model(model, architecture, keys, tensors_of)
            usual_flags = "-c 16384 -np 1" if architecture == "llama4" else "-c 8192"
            for flags in [usual_flags, *OTHER_FLAGS.get(architecture, ())]:
                cache_bytes = allocated_bytes(program, model, flags)
                rows.append({"architecture": architecture, "flags": flags, "cache_bytes": cache_bytes, "keys": keys})
                print(architecture, flags, cache_bytes, flush=True)
    OUTPUT.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


if __name__ == "__main__":
    main(sys.argv[1])
