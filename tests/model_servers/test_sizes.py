"""What `hostd fit` gives, pasted into real servers."""

import asyncio
import json
import subprocess

import aiohttp
import pytest
import yaml

from hostd.core.units import MIB
from hostd.servers.ollama.loads import OllamaLoads
from hostd.servers.server import Server
from tests.model_servers.conftest import SERVERS
from tests.support.box import until
from tests.weights.tools.measure_llama_server import FAMILIES, USUAL, write_model


def test_a_pasted_entry_starts_llama_server_at_about_its_estimate(box):
    box.env["PATH"] += f":{SERVERS / 'llama/bin'}"
    box.start()
    question = ("fit", SERVERS / "smol.gguf", "--context", "16k", "--parallel", 2, "--kv-type", "q8_0")
    shown, fit = box.cli(*question).stdout, json.loads(box.cli(*question, "--json").stdout)
    box.kill_daemon()

    box.start(**yaml.safe_load(shown[shown.index("services:") :]))
    box.cli("service", "start", "smol").check_returncode()

    service = box.service_in("smol", "ready")
    mapped_bytes = fit["model"]["weights_bytes"]  # which the kernel does not count as in use
    assert service["used_bytes"] == pytest.approx(fit["memory_bytes"] - mapped_bytes, abs=128 * MIB)


def test_ollama_tells_the_layers_of_gemma_4_apart(box, ollama):
    own_keys, tensors_of = FAMILIES["gemma4"]
    write_model(box.folder / "tiny.gguf", "gemma4", USUAL | own_keys, tensors_of)
    (box.folder / "Modelfile").write_text("FROM ./tiny.gguf\n")
    env = box.env | ollama["env"] | {"OLLAMA_MODELS": str(box.folder / "store")}
    box.spawn(ollama["command"], env=env, stderr=subprocess.DEVNULL)
    create = [ollama["command"][0], "create", "tiny"]
    until(lambda: subprocess.run(create, cwd=box.folder, env=env, capture_output=True).returncode == 0)

    async def attention():
        async with aiohttp.ClientSession() as session:
            return (await OllamaLoads(lambda: Server(session, ollama["url"]))._shown({"name": "tiny"}))[0]

    seen = asyncio.run(attention())
    assert (seen.kv_cache_bytes(8192), seen.doubts) == (2 * 256 * 8192 + 10 * 256 * 512, [])
