from hostd.core.units import GIB
from tests.support.models import LLAMA_GGUF, write_gguf


def prepare(reader):
    write_gguf(reader.home / "models/chat.gguf", keys=LLAMA_GGUF, size_bytes=40 * GIB)
    write_gguf(reader.home / "models/coder.gguf", keys=LLAMA_GGUF, size_bytes=18 * GIB)
    reader.script("train.py", "hold_gib(55); time.sleep(600)")
