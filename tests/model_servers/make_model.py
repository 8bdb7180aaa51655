"""Download SmolLM2-135M-Instruct, and have Ollama convert it: `python -m tests.model_servers.make_model FOLDER`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from tests.support.box import free_port, until

folder = Path(sys.argv[1]).absolute()
weights = snapshot_download(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    local_dir=folder / "smol",
    allow_patterns=[
        *("config.json", "generation_config.json", "model.safetensors"),
        *("tokenizer*.json", "special_tokens_map.json", "vocab.json", "merges.txt"),
    ],
)
(folder / "Modelfile").write_text(f"FROM {weights}\nPARAMETER num_thread 1\n")
program = folder / "ollama/bin/ollama"
environment = os.environ | {
    "HOME": str(folder),
    "OLLAMA_HOST": f"127.0.0.1:{free_port()}",
    "OLLAMA_MODELS": str(folder / "ollama-models"),
    "OLLAMA_NO_CLOUD": "1",
}


def ollama(*arguments, check=True):
    return subprocess.run([program, *arguments], env=environment, capture_output=True, text=True, check=check)


quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
with subprocess.Popen([program, "serve"], env=environment, **quiet) as server:
    try:
        until(lambda: ollama("list", check=False).returncode == 0)
        ollama("create", "smol", "-f", folder / "Modelfile")
        blob = re.search(r"^FROM (.*)", ollama("show", "smol", "--modelfile").stdout, re.MULTILINE)[1]
        shutil.copy(blob, folder / "smol.gguf")
    finally:
        server.terminate()
