"""What a killed wrapper had started is ended and named, and nothing else is touched."""

import os
import signal
from dataclasses import replace

import pytest

from hostd.core.claims import Claim, Rank
from hostd.core.jobs import Job, State, Work
from hostd.core.leases import ProcessId
from hostd.daemon.jobs.endings import ending_of
from hostd.machine import pidfd, procfs
from hostd.runner.folder import JobFolder, Launch
from hostd.runner.spawn import SpawnedWrapper
from tests.support.box import HOSTD, until

HIDE = """
(env -i setsid sh -c 'echo $$ >> pids; exec sleep 600' > /dev/null 2>&1 &)
sh -c 'bash -c "ulimit -Sx unlimited; echo \\$\\$ >> pids; exec sleep 600" & echo $$ >> pids; wait' &
exec sleep 600
"""


@pytest.fixture
def hidden():
    """Waits for the processes of `HIDE`: a daemon with no environment, a plain child, and one that has shed its tag."""
    seen = []

    def wait_in(folder):
        pids = folder / "pids"
        until(lambda: pids.exists() and len(pids.read_text().split()) == 3)
        seen.extend(found := [procfs.identify(int(pid)) for pid in pids.read_text().split()])
        pids.unlink()
        return found

    yield wait_in
    for process in seen:
        pidfd.send(process, signal.SIGKILL)


def kill(wrapper):
    pidfd.send(wrapper, signal.SIGKILL)
    until(lambda: not procfs.is_alive(wrapper))


@pytest.mark.long
def test_each_killed_wrappers_processes_are_killed_and_named_even_if_the_daemon_was_down(box, hidden):
    box.start().submit(["sh", "-c", HIDE])
    submitted = hidden(box.folder)
    run = box.spawn([HOSTD, "run", "--memory", "32MiB", "--", "sh", "-c", HIDE])
    attached = hidden(box.folder)
    [wrapper_pid] = [lease["pid"] for lease in box.leases() if lease["job_id"] == "1"]

    def check(job_id, processes):
        job = box.client.wait(job_id)
        assert (job["outcome"], "hostd killed what it left running" in job["detail"]) == ("lost", True)
        assert all(f"(PID {each.pid})" in job["detail"] for each in processes)
        until(lambda: not any(map(procfs.is_alive, processes)))

    run.kill()
    check("2", attached)
    box.kill_daemon()
    kill(procfs.identify(wrapper_pid))
    assert all(map(procfs.is_alive, submitted))
    box.restart()
    check("1", submitted)


@pytest.fixture
def job(tmp_path):
    folder = JobFolder(tmp_path)
    folder.write_launch(Launch(["sh", "-c", HIDE], str(tmp_path)))
    (wrapper := SpawnedWrapper(folder)).go()
    yield Job("1", "command", "x", Rank(5, 0), Work(["x"], Claim(), "", "/"), wrapper=wrapper.id, state=State.RUNNING)
    kill(wrapper.id)
    wrapper.reap()


def test_only_that_very_wrappers_processes_are_killed_and_before_a_stream_starts_anew(job, hidden, tmp_path):
    processes, wrapper = hidden(tmp_path), job.wrapper
    kill(wrapper)
    for namesake in (replace(wrapper, boot_id="earlier"), ProcessId(wrapper.boot_id, wrapper.pid, 1)):
        assert "PID" not in ending_of(replace(job, wrapper=namesake), None, None).detail
    assert all(map(procfs.is_alive, processes))
    stream = replace(job, work=replace(job.work, claim=Claim(is_lasting=True)))
    assert ending_of(stream, None, None) is None
    until(lambda: not any(map(procfs.is_alive, processes)))


def test_what_may_not_be_killed_is_named_as_running_on(job, hidden, tmp_path, monkeypatch):
    def refuse(process, signal_number):
        raise PermissionError(os.strerror(1))

    processes = hidden(tmp_path)
    kill(job.wrapper)
    with monkeypatch.context() as patch:
        patch.setattr(pidfd, "send", refuse)
        spared = ending_of(job, None, None).detail.partition("hostd cannot kill these, which run on with no lease")[2]
    assert all(f"(PID {each.pid})" in spared for each in processes)
