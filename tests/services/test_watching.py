"""A real daemon beside a stand-in vLLM that replays a real one's replies."""

import os
import subprocess
import sys

import pytest

from hostd.core.units import GIB, MIB
from tests.support.box import HOSTD, free_port, until
from tests.support.servers import StandInVllm

pytestmark = pytest.mark.long

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set this up")


def warnings(box):
    return {each["code"]: each["message"] for each in box.client.status()["warnings"]}


def test_vllm_is_found_with_no_config_and_followed_from_start_to_end(box):
    box.start()
    server = StandInVllm(box, "--gpu-memory-utilization", "0.25", hold_mib=100)
    starting, total_bytes = server.seen_as("starting"), box.memory()["total_bytes"]
    assert starting["share_bytes"] == round(total_bytes / 4)
    assert starting["promised_bytes"] + starting["used_bytes"] == pytest.approx(total_bytes * (1 / 4 + 1 / 6))

    gpu_job = box.submit(["true"], gpu=True)
    assert until(lambda: box.client.job(gpu_job)["reason"])["code"] == "service_starting"
    assert box.client.wait(box.submit(["true"]))["outcome"] == "succeeded"

    server.replay("busy", share="0.25")
    ready = server.seen_as("ready")
    assert (ready["requests_running"], ready["requests_waiting"], ready["promised_bytes"]) == (2, 1, 0)
    assert ready["kv_cache_usage"] == pytest.approx(0.011, abs=0.001)
    assert 100 * MIB < ready["used_bytes"] < 140 * MIB
    assert box.client.wait(gpu_job)["outcome"] == "succeeded"
    assert "2 running, 1 waiting" in box.cli("status").stdout

    server.replay("asleep")
    server.seen_as("asleep")
    server.stop()
    assert server.seen_as("down")["used_bytes"] is None


@pytest.mark.alone
def test_a_job_that_cannot_fit_beside_vllm_says_so_and_starts_when_it_exits(box):
    server = StandInVllm(box, "--gpu-memory-utilization", "0.07", hold_mib=1500)
    server.replay(share="0.07")
    box.start(grantable_mib=300)
    name = server.seen_as("ready")["name"]
    job = box.submit(["true"], memory="1100MiB")  # a smaller one could use the floor
    assert f"stopping {name} (" in until(lambda: box.client.job(job)["reason"])["message"]
    server.stop()
    assert box.client.wait(job)["outcome"] == "succeeded"


def test_a_start_that_outlasts_its_timeout_holds_nobody_up(box):
    box.start(start_timeout="1s")
    server = StandInVllm(box)
    assert server.seen_as("stuck")["promised_bytes"] == 0
    assert "stuck" in warnings(box)
    assert box.client.wait(box.submit(["true"], gpu=True))["outcome"] == "succeeded"


def test_a_missing_or_greedy_share_gets_a_warning_with_the_value_to_use(box):
    box.start()
    unset = StandInVllm(box)
    assert unset.seen_as("starting")["share_bytes"] is None
    assert box.memory()["grantable_bytes"] == 0
    assert "--gpu-memory-utilization 0.65" in warnings(box)["no_share"]
    unset.stop()
    StandInVllm(box, "--gpu-memory-utilization", "0.99").seen_as("starting")
    assert warnings(box).keys() == {"share_too_large"}
    assert "--gpu-memory-utilization 0.65" in warnings(box)["share_too_large"]


def test_an_orphaned_engine_is_named_with_what_it_holds(box, nvml):
    server = StandInVllm(box)
    nvml.set_processes({server.engine_pid: 9 * GIB})
    box.start()
    assert "orphaned_engine" not in warnings(box)
    server.process.kill()
    until(lambda: f"(PID {server.engine_pid}) holds 9.0 GiB" in warnings(box).get("orphaned_engine", ""))
    server.stop()


def test_a_server_started_by_hostd_run_is_not_counted_twice(box):
    box.start()
    server = StandInVllm(box, "--gpu-memory-utilization", "0.25", prefix=[HOSTD, "run", "--memory", "1GiB", "--"])
    server.seen_as("starting")
    status = box.client.status()
    assert status["memory"]["promised_bytes"] == sum(each["promised_bytes"] for each in status["services"]) > GIB
    server.stop()


def test_a_configured_service_is_whatever_listens_on_its_port(box):
    port = free_port()
    box.start(services={"chat": {"kind": "llamacpp", "url": f"http://127.0.0.1:{port}", "memory": "3GiB"}})
    assert box.client.status()["services"][0]["state"] == "down"
    (box.folder / "health").touch()
    listener = box.spawn([sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)], stderr=subprocess.DEVNULL)
    chat = until(lambda: [each for each in box.client.status()["services"] if each["pid"] and each["state"] == "ready"])
    assert (chat[0]["name"], chat[0]["pid"], chat[0]["share_bytes"]) == ("chat", listener.pid, 3 * GIB)


def test_a_configured_service_is_its_container(box, docker):
    container = docker.start(["sleep", "600"], name="llm")
    url = f"http://127.0.0.1:{free_port()}"
    box.start(services={"chat": {"kind": "vllm", "url": url, "container": "llm", "memory": "2GiB", "start_peak": "1G"}})
    [chat] = until(lambda: [each for each in box.client.status()["services"] if each["pid"] == container.process.pid])
    assert (chat["name"], chat["state"], chat["promised_bytes"] + chat["used_bytes"]) == ("chat", "starting", 3 * GIB)


@needs_root
def test_an_ordinary_user_finds_and_measures_roots_server(box, nvml):
    # The one capability lets `nobody` import hostd from a private folder. It opens nothing of another process's.
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    as_nobody += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    server = StandInVllm(box, "--gpu-memory-utilization", "0.25", hold_mib=200)
    server.replay(share="0.25")
    nvml.set_processes({server.engine_pid: 2 * GIB})
    assert subprocess.run([*as_nobody, "cat", f"/proc/{server.process.pid}/maps"], capture_output=True).returncode
    os.chown(box.folder, 65534, 65534)
    box.start(prefix=as_nobody, services={"chat": {"kind": "vllm", "url": server.url}})
    seen = server.seen_as("ready")
    assert (seen["name"], seen["pid"]) == ("chat", server.process.pid)
    assert 200 * MIB < seen["used_bytes"] - 2 * GIB < 240 * MIB
    server.stop()


@needs_root
def test_a_server_in_a_network_of_its_own_is_ready_once_it_listens(box):
    box.start()
    own_network = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    server = StandInVllm(box, "--gpu-memory-utilization", "0.25", prefix=own_network)

    def state():
        return [each["state"] for each in box.client.status()["services"] if each["pid"] == server.process.pid]

    until(lambda: state() == ["starting"])
    server.replay()
    until(lambda: state() == ["ready"])
    server.stop()


def test_a_second_server_on_the_same_port_is_not_ready_on_the_firsts_word(box):
    first = StandInVllm(box, "--gpu-memory-utilization", "0.1")
    first.replay()
    box.start()
    first.seen_as("ready")
    second = StandInVllm(box, "--gpu-memory-utilization", "0.1", port=first.port, env={"REPLAY": "never"})
    second.seen_as("starting")
    assert box.client.wait(box.submit(["true"]))["outcome"] == "succeeded"
    assert [each["state"] for each in box.client.status()["services"] if each["url"] == first.url] == [
        "ready",
        "starting",
    ]
