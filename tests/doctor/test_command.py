"""`hostd doctor`, run as an owner runs it."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.box import is_running, until
from tests.support.servers import StandInVllm

pytestmark = pytest.mark.long

# It gives no answer until the server is killed, as on a NAS that has gone away.
_DEAD_MOUNT = """
import sys, time, mfusepy
class Dead(mfusepy.Operations):
    use_ns = True
    def getattr(self, path, fh=None):
        return {"st_mode": 0o40755, "st_nlink": 2}
    def statfs(self, path):
        time.sleep(600)
mfusepy.FUSE(Dead(), sys.argv[1], foreground=True, ro=True)
"""


def test_with_no_daemon_it_still_gives_the_advice_of_status(box, doctor, gb10):
    greedy = StandInVllm(box, "--gpu-memory-utilization", "0.99")
    greedy.replay(share="0.99")
    orphan = box.spawn(["VLLM::EngineCore"], executable="cat", stdin=subprocess.PIPE)
    found = doctor()
    greedy.stop()

    assert found.exit_code == 0  # warnings alone
    assert "warning: no daemon answers" in found.told("daemon")
    assert "less than the floor" in found.told("vllm_share")
    assert "--gpu-memory-utilization 0.65 or less" in found.told("vllm_share")
    assert f"sudo kill {orphan.pid}" in found.told("orphans")
    assert "ok: NVIDIA GB10 shares the host's memory" in found.told("nvml")
    assert "libx264, libx265, libsvtav1" in found.told("cpu_encoders")
    assert not box.state.exists()


def test_nvenc_is_tried_under_a_lease_and_not_without_one(box, doctor, gb10):
    box.start()
    gb10.will("ok", "open OpenEncodeSessionEx failed: out of memory (10)")
    assert "ok: h264_nvenc" in doctor().told("nvenc")
    failed = doctor().told("nvenc")
    assert "out of memory (10)" in failed
    assert "lower a server's share" in failed
    assert box.leases() == []

    box.client.acquire("all", memory="1MiB", slots={"nvenc": 3})
    found = doctor()
    assert "info: not tested: hostd did not admit the test" in found.told("nvenc")
    assert sum("h264_nvenc" in call["words"] for call in gb10.calls) == 2
    assert found.told("daemon").startswith("ok")


def test_a_bad_config_and_a_missing_ffmpeg_are_problems(box, doctor):
    (box.folder / "c.yaml").write_text("memory:\n  flor: 8G\n")
    box.env["PATH"] = str(box.folder / "bin")
    ran = box.cli("doctor", "--config", "c.yaml")
    assert ran.returncode == 1
    assert "c.yaml:2: memory.flor: unknown key; did you mean 'floor'?" in ran.stdout
    assert "fix: install ffmpeg" in ran.stdout


def test_it_outlasts_a_hung_nvml_a_stopped_daemon_and_a_dead_mount(box, doctor, gb10, nvml):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("FUSE is not available")
    nas, empty = box.folder / "nas", box.folder / "empty"
    nas.mkdir()
    empty.mkdir()
    box.start()
    server = box.spawn([sys.executable, "-c", _DEAD_MOUNT, nas])
    try:
        until(nas.is_mount)
        (box.folder / "c.yaml").write_text(f"storage: {{model_folders: [{nas}, {empty}, {empty}/gone, {box.folder}]}}")
        nvml.hang()
        box.daemon.send_signal(signal.SIGSTOP)
        found = doctor("--config", "c.yaml", "--report")
    finally:
        box.daemon.send_signal(signal.SIGCONT)
        server.kill()
        until(lambda: not is_running(server.pid))
        subprocess.run(["fusermount3", "-uz", nas], check=False)

    assert found.exit_code == 1
    assert "problem: it gives no reading" in found.told("nvml")
    assert "does not answer" in found.told("daemon")
    assert f"problem: {nas} does not answer" in found.told("model_mounts")
    assert f"warning: {empty} is empty" in found.told("model_mounts")
    assert f"problem: {empty}/gone cannot be read: No such file" in found.told("model_mounts")
    assert f"{box.folder} answers" in found.told("model_mounts") or "tmpfs" in found.told("model_mounts")
    for name in ("nvenc", "cuda_memory", "page_cache", "nvenc_session"):
        assert found.told(name).startswith("info: not tested")
