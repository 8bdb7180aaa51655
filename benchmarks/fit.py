"""What `hostd fit` says, against a real llama-server and against damaged files; and an eviction before GPU work."""

import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path

from hostd.cli.tune_probes import gives_a_token
from hostd.core.units import GIB, MIB
from hostd.machine import procfs
from hostd.machine.meminfo import read_meminfo
from tests.support.box import free_port, settle_memory, until
from tests.support.models import cached_mib, write_model
from tests.support.nvml import FakeNvml, build_library

SERVERS = Path(__file__).parent.parent / ".servers"
CONTEXTS = (2048, 8192, 32768)


def peak_bytes_of_llama_server(box, context):
    port = free_port()
    url, slots = f"http://127.0.0.1:{port}", max(1, context // 8192)  # a slot takes no more than the model's limit
    options = ["-m", SERVERS / "smol.gguf", "-c", context, "--parallel", slots, "--port", port]
    server = box.spawn([SERVERS / "llama/bin/llama-server", *map(str, options)], stderr=subprocess.DEVNULL)
    until(lambda: gives_a_token(url, ""))
    prompt = json.dumps({"prompt": "Once upon a time " * 250, "n_predict": 16}).encode()
    urllib.request.urlopen(f"{url}/completion", prompt).close()
    peak_bytes = procfs.sizes_in(procfs.read(server.pid, "status"))["VmHWM"]
    server.kill()
    return peak_bytes


def estimate(box):
    """The estimate's worst error, as a share of the server's peak RSS. It needs what scripts/test-large installs."""
    box.start()
    pairs = {
        context: (
            box.client.fit(SERVERS / "smol.gguf", context=context)["memory_bytes"],
            peak_bytes_of_llama_server(box, context),
        )
        for context in CONTEXTS
    }
    account = [f"{context} tokens: {said // MIB} MiB against {seen // MIB}" for context, (said, seen) in pairs.items()]
    return max(abs(said / seen - 1) for said, seen in pairs.values()), 0.2, "; ".join(account)


def damage(box):
    """The slowest refusal of a damaged model, in seconds."""
    damages = {
        "truncated": lambda file: os.truncate(file, MIB),
        "missing": Path.unlink,
        "LFS pointer": lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"),
        "dangling link": lambda file: (file.unlink(), file.symlink_to("gone")),
        "absurd header": lambda file: file.write_bytes(b"\xff" * MIB),
    }
    box.start()
    times_s = {}
    for name, harm in damages.items():
        harm(shard := write_model(box.folder / name, 4, 16)[2])
        started = time.perf_counter()
        refused = box.cli("fit", name)
        times_s[name] = time.perf_counter() - started
        assert refused.returncode == 1
        assert str(shard) in refused.stderr
    return max(times_s.values()), 1, ", ".join(f"{name} {each:.2f} s" for name, each in times_s.items())


def eviction(box):
    """On a stand-in GB10, a GPU job's claim as a share of the MemFree that it finds. The claim is never allocated."""
    box.env |= FakeNvml(build_library(box.folder), box.folder / "nvml").env
    files = write_model(box.folder / "m", 8, 512)
    box.start(memory={"floor": "0B"}).cli("load", "m").check_returncode()
    settle_memory()
    cached_before_mib = sum(cached_mib(files))
    before_bytes = read_meminfo().free_bytes
    claim_bytes = before_bytes + 2 * GIB
    job_id = box.submit(["cat", "/proc/meminfo"], gpu=True, memory=claim_bytes)
    found_bytes, job = procfs.sizes_in(box.output_of(job_id).encode())["MemFree"], box.client.job(job_id)
    account = (
        f"MemFree was 2048 MiB short, and rose by {(found_bytes - before_bytes) // MIB}; the record says "
        f"{job['evicted_bytes'] // MIB} MiB and the model lost {cached_before_mib - sum(cached_mib(files))}; "
        f"the job waited {job['started_at'] - job['queued_at']:.2f} s"
    )
    return claim_bytes / found_bytes, 1, account
