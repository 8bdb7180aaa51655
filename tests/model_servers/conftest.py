import os
from pathlib import Path

import pytest

from tests.support.box import free_port

SERVERS = Path(__file__).parents[2] / ".servers"


@pytest.fixture
def ollama(box):
    address = f"127.0.0.1:{free_port()}"
    env = {"OLLAMA_HOST": address, "OLLAMA_MODELS": str(SERVERS / "ollama-models"), "OLLAMA_NO_CLOUD": "1"}
    return {
        "kind": "ollama",
        "url": f"http://{address}",
        "command": [str(SERVERS / "ollama/bin/ollama"), "serve"],
        "env": env | {"HOME": str(box.folder), "OLLAMA_CONTEXT_LENGTH": "8192", "OLLAMA_NUM_PARALLEL": "6"},
    }


def _llama_server(*options):
    port = free_port()
    command = [str(SERVERS / "llama/bin/llama-server"), "--port", str(port), "--offline", "-t", "1"]
    command += ["-c", "49152", "-np", "6"]  # a large KV cache, so that a loan stands out from the machine's own drift
    return {"kind": "llamacpp", "url": f"http://127.0.0.1:{port}", "command": [*command, *options]}


@pytest.fixture
def llama():
    return _llama_server("-m", str(SERVERS / "smol.gguf"), "--alias", "smol")


@pytest.fixture
def dozing_llama():
    return _llama_server("-m", str(SERVERS / "smol.gguf"), "--alias", "smol", "--sleep-idle-seconds", "2")


@pytest.fixture
def llama_router(box):
    (box.folder / "models").mkdir()
    (box.folder / "models/smol.gguf").symlink_to(SERVERS / "smol.gguf")
    return _llama_server("--models-dir", str(box.folder / "models")) | {"memory": "64MiB"}


def _given_url(variable):
    return os.environ.get(variable) or pytest.skip(f"set {variable} to the URL of a server of your own")


@pytest.fixture
def vllm_url():
    return _given_url("HOSTD_TEST_VLLM")


@pytest.fixture
def comfyui_url():
    return _given_url("HOSTD_TEST_COMFYUI")
