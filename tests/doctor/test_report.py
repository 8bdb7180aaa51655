"""`hostd doctor --report`. CUDA, NVML and NVENC are stand-ins; the memory and the page cache are real."""

import getpass
import json
import re
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from hostd.core.units import GIB, MIB
from hostd.doctor.checkup import run_experiments
from hostd.doctor.experiments import cuda_process
from hostd.doctor.experiments.cuda import Use, judge_allocation
from hostd.doctor.experiments.page_cache import judge_cuda_free, judge_eviction
from hostd.doctor.experiments.readings import Memory
from hostd.doctor.finding import NotTestedError
from hostd.doctor.report import cleaned
from tests.support.box import free_port

pytestmark = pytest.mark.long

_BOX = Memory(free_bytes=10 * GIB, available_bytes=50 * GIB, per_cpu_bytes=0)


def test_a_gb10_that_is_as_reported_and_a_file_with_no_secret(box, doctor, gb10):
    box.env |= {"HF_TOKEN": "hf_SECRET_of_env", "USER": "ada", "MODELS": "/mnt/SECRET-place"}
    (box.folder / "key").write_text("SECRET-api-key")
    chat = {
        "kind": "vllm",
        "url": f"http://ada:SECRET-password@127.0.0.1:{free_port()}",
        "api_key_file": str(box.folder / "key"),
        "command": ["false", "--api-key", "SECRET-flag"],
        "env": {"KEY": "SECRET-of-service"},
    }
    live = {"kind": "stream", "arguments": ["-i", "a.mp4", "-f", "flv", "rtmp://127.0.0.1/live/SECRET-stream-key"]}
    folders = ["/home/ada/none", "/mnt/SECRET-place/llm", f"/srv/{getpass.getuser()}/{socket.gethostname()}"]
    box.start(services={"chat": chat}, presets={"live": live}, storage={"model_folders": folders})
    box.client.wait(box.submit(["true", "SECRET-argument"], name="SECRET-name"))
    gb10.will("open Cannot reach rtmp://127.0.0.1/SECRET-key with hf_SECRET_of_env", "ok")

    found = doctor("--report", "--config", "config.yaml")
    assert "ok: NVML gives unified memory no total of its own" in found.told("nvml_memory")
    in_nvml, in_rss, _, returned = found.of("cuda_memory")
    assert (in_nvml["verdict"], in_nvml["figures"]["nvml_added_bytes"]) == ("ok", 512 * MIB)
    assert in_rss["verdict"] == "ok"
    assert returned["figures"]["returned_after_s"] > 0
    assert found.of("nvenc_session")[0]["figures"]["rss_bytes"] > 20 * MIB
    if "does not stay in the page cache" not in found.told("page_cache"):
        assert "ok: CUDA's free memory is MemFree" in found.told("page_cache")
    assert box.leases() == []

    text = (box.folder / found.report).read_text()
    assert "hf_SECRET_of_env" in found.told("nvenc")  # so the cleaning has had something to do
    assert "SECRET" not in text
    assert (box.state / "token").read_text().strip() not in text
    assert not re.search(rf"\b(ada|{getpass.getuser()}|{socket.gethostname()})\b", text)
    assert "/home/$USER/none cannot be read" in text
    assert [each["figures"] for each in json.loads(text)["experiments"]][1] == in_nvml["figures"]


def test_a_gb10_that_is_otherwise_and_a_config_error_that_quotes_a_secret(box, doctor, gb10):
    box.env["FAKE_CUDA"] = "contrary"
    (box.folder / "c.yaml").write_text("listen: SECRET\n")
    found = doctor("--report", "--config", "c.yaml")
    assert "warning: hostd assumes that NVML shows each process's CUDA memory, but" in found.told("cuda_memory")
    assert "warning: hostd assumes that CUDA memory is outside RSS, but" in found.told("cuda_memory")
    assert "ok: CUDA's free memory" not in found.told("page_cache")
    assert "SECRET" in found.of("config")[0]["quote"]
    assert "SECRET" not in (box.folder / found.report).read_text()


def test_with_no_daemon_and_no_room_nothing_is_allocated(box, doctor, gb10):
    (box.folder / "c.yaml").write_text("memory: {floor: 1TiB}\n")
    found = doctor("--report", "--config", "c.yaml")
    for name in ("nvenc", "cuda_memory", "page_cache", "nvenc_session"):
        assert re.match("info: not tested: .*(0 MiB is grantable|is starting)", found.told(name))
    assert "memory.floor is more than this box has" in found.told("status")
    assert not (box.folder / "nvml/processes").exists()


@pytest.mark.parametrize(
    ("mode", "error", "message"),
    [("full", NotTestedError, "cuDevicePrimaryCtxRetain gave CUDA_ERROR_OUT_OF_MEMORY"), ("hung", TimeoutError, None)],
)
def test_cuda_that_fails_or_hangs_leaves_no_process(monkeypatch, cuda_library, mode, error, message):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_library))
    monkeypatch.setenv("FAKE_CUDA", mode)
    if mode == "hung":
        monkeypatch.setattr(cuda_process, "_ANSWER_S", 0.5)
    children = Path("/proc/thread-self/children")
    before = set(children.read_text().split())
    with pytest.raises(error, match=message), cuda_process.cuda_process():
        pass
    assert set(children.read_text().split()) <= before


def test_no_experiment_starts_after_the_deadline(evidence):
    assert {each.message for _, each in run_experiments(evidence, deadline=0)} == {"not tested: time ran out"}


@pytest.mark.parametrize(
    ("taken_mib", "per_cpu_mib", "is_unified", "verdict"),
    [(500, 0, True, "ok"), (100, -400, True, "ok"), (30, 0, True, "warning"), (30, 0, False, "info")],
)
def test_cuda_memory_should_come_out_of_the_hosts(taken_mib, per_cpu_mib, is_unified, verdict):
    after = replace(_BOX, available_bytes=_BOX.available_bytes - taken_mib * MIB, per_cpu_bytes=per_cpu_mib * MIB)
    assert list(judge_allocation(Use(0, 0, _BOX), Use(0, 0, after), is_unified))[-1].verdict == verdict


@pytest.mark.parametrize(
    ("risen_mib", "per_cpu_mib", "verdict"), [(990, 0, "ok"), (400, 600, "ok"), (90, 0, "warning")]
)
def test_eviction_should_free_memory(risen_mib, per_cpu_mib, verdict):
    evicted = replace(_BOX, free_bytes=_BOX.free_bytes + risen_mib * MIB, per_cpu_bytes=per_cpu_mib * MIB)
    assert judge_eviction(_BOX, evicted).verdict == verdict


@pytest.mark.parametrize(("cuda_gib", "verdict"), [(10.1, "ok"), (50, "warning"), (0, "warning")])
def test_cudas_free_memory_should_be_mem_free(cuda_gib, verdict):
    assert judge_cuda_free(_BOX, int(cuda_gib * GIB), 0).verdict == verdict


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/al/all, al_2", "/home/$USER/all, $USER_2"),
        ("key=a+b(c)d!x, /home/al/state/f", "key=$KEYx, $STATE/f"),
        ("see rtmp://tv/live/key", "see rtmp://***"),  # though it starts with a variable's value
        ("at HTTP://u:p@h/?k=1 or srt://h:9?passphrase=x", "at HTTP://*** or srt://***"),
    ],
)
def test_cleaning(text, expected):
    private = {"al": "$USER", "a+b(c)d!": "$KEY", "/home/al/state": "$STATE", "rtmp://tv": "$TV", "": "$EMPTY"}
    assert cleaned(text, private) == expected
