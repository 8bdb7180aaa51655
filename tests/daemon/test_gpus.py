"""The real NVML binding, on a stand-in library."""

import subprocess

import pytest

from hostd import NeverFitsError, NotAdmittedError
from hostd.core.units import GIB, MIB
from tests.support.box import until
from tests.support.servers import StandInVllm

pytestmark = pytest.mark.long


def test_a_gb10_has_one_pool_and_vllm_gets_its_nvml_memory(box, nvml):
    server = StandInVllm(box, "--gpu-memory-utilization", "0.5")
    server.replay(share="0.5")
    nvml.set_processes({server.engine_pid: 11 * GIB})
    status = box.start().client.status()
    assert (status["memory"]["kind"], len(status["pools"])) == ("unified", 1)
    assert (status["devices"][0]["name"], status["devices"][0]["power_w"]) == ("NVIDIA GB10", 11.17)
    assert until(lambda: server.seen_as("ready")["used_bytes"]) == pytest.approx(11 * GIB, abs=40 * MIB)
    assert box.client.acquire("both", memory="1GiB", gpu_memory="2GiB")["memory_bytes"] == 3 * GIB
    server.stop()


def test_cuda_memory_is_credited_to_its_lease_until_nvml_hangs(box, nvml):
    box.start()
    holder = box.spawn(["cat"], stdin=subprocess.PIPE)
    box.client.acquire("cuda", memory="3GiB", pid=holder.pid)
    until(lambda: box.leases()[0]["used_bytes"] == 0)
    nvml.set_processes({holder.pid: 2 * GIB})
    until(lambda: box.memory()["promised_bytes"] == GIB)
    nvml.hang()
    until(lambda: box.memory()["promised_bytes"] == 3 * GIB)
    assert box.memory()["kind"] == "unified"
    nvml.recover()
    until(lambda: box.memory()["promised_bytes"] == GIB)


def test_a_moment_of_silence_from_nvml_hides_no_memory(box, nvml):
    holder = box.start().spawn(["cat"], stdin=subprocess.PIPE)
    box.client.acquire("cuda", memory="3GiB", pid=holder.pid)
    until(lambda: box.leases()[0]["used_bytes"] == 0)
    nvml.set_processes({holder.pid: 2 * GIB})

    def outlasts_a_silence():  # on a busy machine, the moment may grow too long
        nvml.recover()
        until(lambda: box.memory()["promised_bytes"] == GIB)
        nvml.hang()
        return all(box.memory()["promised_bytes"] == GIB for _ in range(5))

    until(outlasts_a_silence)


def test_a_discrete_card_is_a_pool_of_its_own(box, nvml):
    nvml.be_a_card(32 * GIB, used_bytes=2 * GIB)
    status = box.start().client.status()
    assert (status["memory"]["kind"], [pool["name"] for pool in status["pools"]]) == ("discrete", ["host", "gpu0"])
    until(lambda: box.client.status()["pools"][1]["grantable_bytes"] == 30 * GIB)
    ran = box.cli("run", "--gpu-memory", "28GiB", "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER")
    assert ran.stdout == "0 PCI_BUS_ID\n"
    assert "gpu0, NVIDIA GeForce RTX 5090" in box.cli("status").stdout
    with pytest.raises(NeverFitsError, match="memory on gpu0"):
        box.client.acquire("too big", memory=0, gpu_memory="33GiB")
    elsewhere = box.cli("run", "--gpu-memory", "1GiB", "--", "true", env=box.env | {"CUDA_VISIBLE_DEVICES": "3"})
    assert "no card 3" in elsewhere.stderr


def test_a_card_that_cannot_be_read_grants_nothing(box, nvml):
    nvml.be_a_card(32 * GIB)
    box.start()
    nvml.hang()
    with pytest.raises(NotAdmittedError, match="NVML is not answering"):
        box.client.acquire("blind", memory=0, gpu_memory="1GiB")
    assert box.client.status()["pools"][1]["grantable_bytes"] is None


def test_with_nvml_hung_from_the_start_the_daemon_still_serves_and_stops(box, nvml):
    nvml.hang()
    status = box.start().client.status()
    assert (status["memory"]["kind"], status["warnings"][0]["code"]) == ("unknown", "nvml")
    assert box.cli("run", "--", "true").returncode == 0
    gpu_job = box.submit(["true"], gpu=True)
    assert until(lambda: box.client.job(gpu_job)["reason"])["code"] == "reading_missing"
    box.daemon.terminate()
    assert box.daemon.wait() == 0
    box.restart()
    nvml.recover()
    assert box.client.wait(gpu_job)["outcome"] == "succeeded"
