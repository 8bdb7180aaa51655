"""Jobs and leases outlive the daemon."""

import os
import socket
import subprocess

import psutil
import pytest

from hostd.core.units import MIB
from hostd.runner.folder import JobFolder, Launch
from hostd.runner.spawn import SpawnedWrapper
from tests.support.box import HOSTD, is_running, until


def counted(then):
    """A command that notes each run, and goes on until the test creates `go`."""
    return ["sh", "-c", f"echo $PPID >> runs; until [ -e go ]; do sleep 0.02; done; {then}"]


def wrapper_pid(box):
    return int(until(lambda: (box.folder / "runs").exists() and (box.folder / "runs").read_text()))


@pytest.mark.parametrize("ends_while_daemon_is_down", [True, False])
def test_a_job_survives_sigkill_of_the_daemon_and_runs_once(box, ends_while_daemon_is_down):
    box.start().submit(counted("echo done; exit 7"))
    wrapper = wrapper_pid(box)
    box.kill_daemon()
    if ends_while_daemon_is_down:
        (box.folder / "go").touch()
        until(lambda: not is_running(wrapper))
    box.restart()
    assert len(box.leases()) == (0 if ends_while_daemon_is_down else 1)
    (box.folder / "go").touch()
    job = box.client.wait("1")
    assert (job["outcome"], job["exit_code"], box.output_of("1")) == ("failed", 7, "done\n")
    assert (box.folder / "runs").read_text() == f"{wrapper}\n"


def test_a_lease_survives_and_a_waiting_hostd_run_keeps_its_place(box):
    lease = box.start(slots={"gpu": 1}).client.acquire("kept", memory="64MiB", slots={"gpu": 1})
    waiting = box.spawn([HOSTD, "run", "--gpu", "--memory", "1MiB", "--", "sh", "-c", "exit 7"], stderr=subprocess.PIPE)
    assert b"job 1 waits: needs 1 of the gpu slots" in waiting.stderr.readline()
    box.kill_daemon()
    assert box.restart().memory()["promised_bytes"] == 64 * MIB
    box.client.release(lease["id"])
    assert waiting.wait() == box.client.wait("1")["exit_code"] == 7


def test_after_a_reboot_queued_jobs_remain_and_interrupted_ones_are_lost(box):
    box.start(slots={"gpu": 1}).submit(counted("true"), gpu=True)
    box.submit(["true"], gpu=True)
    box.client.acquire("from before", memory="1MiB")
    wrapper = wrapper_pid(box)
    box.kill_daemon()
    os.kill(wrapper, 9)
    box.pretend_to_reboot()
    box.restart()
    assert box.client.wait("2")["outcome"] == "succeeded"
    assert (box.client.job("1")["outcome"], box.leases()) == ("lost", [])
    assert "restarted" in box.client.job("1")["detail"]


def test_a_wrapper_whose_daemon_dies_before_the_go_runs_nothing(tmp_path):
    folder = JobFolder(tmp_path)
    folder.write_launch(Launch(["touch", str(tmp_path / "ran")]))
    wrapper = SpawnedWrapper(folder)
    wrapper._process.stdin.close()
    wrapper._process.wait()
    assert folder.read_result(wrapper.id).exit_code is None
    assert not (tmp_path / "ran").exists()


def test_only_one_daemon_uses_a_state_folder(box):
    second = box.start().cli("serve", "--config", "config.yaml")
    assert (second.returncode, "already serving" in second.stderr) == (1, True)
    assert box.request("GET", "/healthz").status == 200


def test_systemd_hears_ready_then_the_watchdog_and_sigterm_stops_no_job(box):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(box.folder / "notify"))
        box.env |= {"NOTIFY_SOCKET": str(box.folder / "notify"), "WATCHDOG_USEC": "300000"}
        box.start()
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    job = {"kind": "command", "command": counted('test -z "$NOTIFY_SOCKET"'), "cwd": str(box.folder)}
    box.request("POST", "/v1/jobs", job)
    wrapper_pid(box)
    box.daemon.terminate()
    assert box.daemon.wait() == 0
    (box.folder / "go").touch()
    assert box.restart().client.wait("1")["outcome"] == "succeeded"


def test_a_spare_wrapper_takes_the_next_job_may_be_killed_and_ends_with_the_daemon(box):
    def spares():
        return [each.pid for each in psutil.Process(box.daemon.pid).children() if each.name() == "hostd-spare"]

    def wrapper_of_a_job():
        job_id = box.submit(["sh", "-c", "echo $PPID >&2"])
        assert box.client.wait(job_id)["outcome"] == "succeeded"
        return int(box.output_of(job_id))

    box.start()
    wrapper_of_a_job()
    assert until(spares) == [wrapper_of_a_job()]
    [killed] = until(spares)
    os.kill(killed, 9)
    until(lambda: not is_running(killed))
    assert wrapper_of_a_job() != killed
    [last] = until(spares)
    box.kill_daemon()
    until(lambda: not is_running(last))
