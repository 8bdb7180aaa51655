"""What jobs and services leave in the state folder: logs within their limits, and no secrets."""

import sqlite3
from contextlib import closing, suppress

import pytest

from hostd._paths import StateDir
from hostd.config.limits import LimitsConfig
from hostd.core.claims import Claim, Rank
from hostd.core.jobs import Ending, Job, Outcome, Work
from hostd.core.units import MIB
from hostd.daemon.jobs.log_limits import LogLimits
from hostd.runner.logs import disk_bytes
from hostd.store.database import Store
from tests.support.box import until

FLOOD_BYTES = 10_000_000


def files_with(secret, folder):
    found = []
    for file in folder.rglob("*"):
        with suppress(OSError):  # a folder, the socket, or a file that has just gone
            found += [file.name] if secret.encode() in file.read_bytes() else []
    return found


def write_log(folder, size_bytes):
    folder.mkdir(parents=True)
    (folder / "log").write_bytes(b"x" * size_bytes)
    return folder / "log"


def until_trimmed(log, size_bytes):
    until(lambda: log.stat().st_size >= size_bytes and disk_bytes(log) < 3.1 * MIB)


@pytest.mark.long
def test_a_background_childs_log_and_a_services_are_trimmed_across_a_restart(box):
    floods = f"for cue in a b; do until [ -e $cue ]; do sleep 0.02; done; yes | head -c {FLOOD_BYTES}; done"
    service = {"command": ["sh", "-c", floods + "; sleep 600", "{{port}}"], "memory": "16MiB", "cwd": str(box.folder)}
    box.start(limits={"log": "2MiB"}, services={"chatty": service})
    box.client.wait(box.submit(["sh", "-c", f"timeout 90 sh -c '{floods}' &"]))
    box.client.control("chatty", "start")
    logs = box.state / "jobs/1/log", box.state / "services/chatty/log"
    until(logs[1].exists)
    box.client.wait(box.submit(["sh", "-c", f"yes | head -c {FLOOD_BYTES}"]))
    until_trimmed(box.state / "jobs/2/log", FLOOD_BYTES)  # so the first job's end has been dealt with
    (box.folder / "a").touch()
    for log in logs:
        until_trimmed(log, FLOOD_BYTES)
    box.kill_daemon()
    box.restart()
    (box.folder / "b").touch()
    for log in logs:
        until_trimmed(log, 2 * FLOOD_BYTES)


def test_logs_in_use_count_first_toward_all_logs_and_are_never_removed(tmp_path):
    state = StateDir(tmp_path)
    limits = LogLimits(LimitsConfig(all_logs="4.5MiB"), state)
    service_log = write_log(state.service("chat"), MIB)
    job_logs = [write_log(state.job(job_id), MIB) for job_id in "12345"]
    with job_logs[0].open("ab"):
        limits.sweep(unfinished_ids={"2"})
        assert [log.exists() for log in (service_log, *job_logs)] == [True, True, True, False, False, True]
        assert (limits.open_job_ids(), limits.is_sweep_due) == ({"1"}, False)
    limits.trim([])
    assert (limits.open_job_ids(), limits.is_sweep_due) == (set(), True)
    limits.sweep(unfinished_ids={"2"})
    assert not limits.is_sweep_due


@pytest.mark.long
def test_a_burst_of_logs_is_cut_to_all_logs_and_an_ended_jobs_environment_is_in_no_file(box):
    box.start(limits={"all_logs": "2.5MiB"}, slots={"gpu": 1}).client.pause()
    command = ["head", "-c", str(MIB), "/dev/urandom"]
    jobs = [box.submit(command, gpu=True, env=box.env | {"KEY": "hunter2" * repeats}) for repeats in (1, 1, 1, 2000)]
    assert files_with("hunter2", box.state)
    box.client.cancel(jobs[0])
    box.client.resume()
    assert [box.outcome_of(job) for job in jobs] == ["cancelled", "succeeded", "succeeded", "succeeded"]
    until(lambda: not files_with("hunter2", box.state))
    until(lambda: sorted(log.parent.name for log in box.state.glob("jobs/*/log")) == ["3", "4"])


def test_erasing_waits_for_a_reader_and_the_disk_and_is_made_up_for_after_a_crash(tmp_path):
    def add(store):
        work = Work(["x"], Claim(), "", "/", {"KEY": "hunter2"})
        return store.add_job(lambda job_id: Job(job_id, "command", "x", Rank(5, 0), work))

    def end(store, job):
        store.save_job(job.ended(Ending(Outcome.SUCCEEDED), 0))

    def is_erased(store):
        store.erase_old_environments()
        return not files_with("hunter2", tmp_path)

    with closing(Store(tmp_path / "db")) as store, closing(sqlite3.connect(tmp_path / "db")) as backup:
        job = add(store)
        backup.executescript("BEGIN; SELECT * FROM jobs")
        end(store, job)
        assert not is_erased(store)
        backup.rollback()
        assert is_erased(store)

        job = add(store)
        store.execute("PRAGMA query_only = ON")
        end(store, job)
        store.execute("PRAGMA query_only = OFF")
        assert not is_erased(store)
        store.catch_up()
        assert is_erased(store)

        end(store, add(store))
        with closing(Store(tmp_path / "db")) as next_daemons:
            assert is_erased(next_daemons)
