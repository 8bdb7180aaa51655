"""Sparse files of the real models' sizes, on a stand-in Hugging Face."""

import json
from contextlib import ExitStack

from hostd.core.units import GIB
from tests.support.hub import serve_hub
from tests.support.models import LLAMA_GGUF, write_gguf, write_sparse

QWEN = {
    "model_type": "qwen3",
    "num_hidden_layers": 64,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "hidden_size": 5120,
    "max_position_embeddings": 40960,
    "vocab_size": 151936,
}
QWEN_GGUF = {
    "block_count": 64,
    "attention.head_count": 64,
    "attention.head_count_kv": 8,
    "attention.key_length": 128,
    "attention.value_length": 128,
    "embedding_length": 5120,
    "context_length": 40960,
}
SHARDS = 17

_until_the_page_ends = ExitStack()


def prepare(reader):
    hub = _until_the_page_ends.enter_context(serve_hub(reader.box.folder / "hub"))
    reader.box.env["HF_ENDPOINT"] = hub.url
    model = hub.folder / "Qwen/Qwen3-32B"
    for number in range(1, SHARDS + 1):
        write_sparse(model / f"model-{number:05}-of-{SHARDS:05}.safetensors", 61 * GIB // SHARDS)
    (model / "config.json").write_text(json.dumps(QWEN))
    for tag, size_gib in {"Q4_K_M": 18.4, "Q6_K": 25.0, "Q8_0": 32.4}.items():
        write_gguf(hub.folder / f"Qwen/Qwen3-32B-GGUF/Qwen3-32B-{tag}.gguf", "qwen3", QWEN_GGUF, int(size_gib * GIB))
    write_gguf(reader.home / "small.gguf", keys=LLAMA_GGUF, size_bytes=int(4.6 * GIB))
