from hostd.core.units import GIB
from tests.support.models import LLAMA_GGUF, write_gguf


def prepare(reader):
    write_gguf(reader.home / "models/coder.gguf", keys=LLAMA_GGUF, size_bytes=42 * GIB)
    reader.box.env["VLLM_MODEL"] = "Qwen/Qwen3-32B"
