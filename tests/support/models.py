"""Real model files of any size, loaders for them, and a view of their cached pages."""

import json
import os
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from hostd.core.units import MIB
from tests.support.box import python, until

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "hidden_size": 4096,
    "max_position_embeddings": 131072,
}

LLAMA_GGUF = {
    "block_count": 32,
    "attention.head_count": 32,
    "attention.head_count_kv": 8,
    "embedding_length": 4096,
    "context_length": 131072,
}

# The one capability lets `nobody` import hostd from a private folder. It shows nothing of what is cached.
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
AS_NOBODY += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]

_TENSOR_BYTES = 4 * MIB


def write_shard(path, size_bytes=1024):
    tensor = os.urandom(min(size_bytes, _TENSOR_BYTES))
    entries = {
        f"{path.name}.{number:05}": {"dtype": "U8", "shape": [len(tensor)], "data_offsets": [at, at + len(tensor)]}
        for number, at in enumerate(range(0, size_bytes, len(tensor)))
    }
    header = json.dumps(entries).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.writelines(tensor for _ in entries)
    return path


def write_sparse(path, size_bytes, dtype="BF16"):
    """Write weights of any size that take no room: one tensor of a safetensors file, or the start of a pickle."""
    header = json.dumps({"w": {"dtype": dtype, "shape": [], "data_offsets": [0, size_bytes]}}).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(header)) + header if path.suffix == ".safetensors" else b"\x80")
    os.truncate(path, 8 + len(header) + size_bytes)
    return path


def write_language_model(folder, config, size_bytes, dtype="BF16"):
    write_sparse(folder / "model.safetensors", size_bytes, dtype)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_gguf(path, architecture="llama", keys=None, size_bytes=None):
    """Write a small GGUF file with its makers' library. A larger size takes no room."""
    import gguf
    import numpy as np

    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (keys or {}).items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(f"{architecture}.{key}", value)
    writer.add_token_list(["a", "b"])
    writer.add_tensor("weight", np.ones((16, 32), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    if size_bytes:
        os.truncate(path, size_bytes)
    return path


def write_model(folder, shards, shard_mib=0):
    """Return the shards of a new safetensors model, none of them cached."""
    names = [f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    files = [write_shard(folder / name, shard_mib * MIB or 1024) for name in names]
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {name: name for name in names}}))
    return chill(files)


def move_to_hub_cache(folder, cache, name):
    """Lay a model out as Hugging Face does, with links to blobs, and return its snapshot."""
    repository = cache / f"models--{name.replace('/', '--')}"
    snapshot = repository / "snapshots" / ("c0ffee" * 6 + "c0ff")
    for part in (snapshot, repository / "blobs", repository / "refs"):
        part.mkdir(parents=True)
    (repository / "refs/main").write_text(snapshot.name)
    for file in sorted(folder.iterdir()):
        blob = file.rename(repository / "blobs" / os.urandom(32).hex())
        (snapshot / file.name).symlink_to(f"../../blobs/{blob.name}")
    return snapshot


def chill(files):
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return files


def cached_mib(files):
    listing = subprocess.check_output(["fincore", "--bytes", "--noheadings", "--output", "RES", *files])
    return [round(int(size) / MIB) for size in listing.split()]


def safetensors_loader(files):
    """It loads as vLLM does, and prints the seconds from its own start."""
    code = """
import sys, time
started = time.perf_counter()
from safetensors import safe_open
for name in sys.argv[1:]:
    with safe_open(name, "numpy") as shard:
        for key in shard.keys():
            shard.get_tensor(key)
print(time.perf_counter() - started)
"""
    return [*python(code), *map(str, files)]


class Nas:
    def __init__(self, path, process, stats):
        self.path, self.process, self._stats = path, process, stats

    @property
    def sent_bytes(self):
        return int(self._stats.read_text())

    def files(self, originals):
        return [self.path / each.name for each in originals]


@contextmanager
def slow_mount(source, *options):
    """Mount `source` behind an emulated NAS link."""
    point, stats = source.with_name(f"{source.name}-nas"), source.with_name(f"{source.name}-sent")
    point.mkdir()
    script = Path(__file__).with_name("slow_mount.py")
    with subprocess.Popen([sys.executable, script, source, point, "--stats", stats, *options]) as process:
        try:
            until(lambda: point.is_mount() or process.poll() is not None)
            assert process.poll() is None, "the mount failed; it needs fuse3 and /dev/fuse"
            yield Nas(point, process, stats)
        finally:
            process.kill()
            subprocess.run(["fusermount3", "-uz", point], check=False)
