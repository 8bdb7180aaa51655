import sqlite3
from contextlib import closing

import pytest

from hostd.core.claims import Claim, Rank
from hostd.core.jobs import Job, Outcome, Peak, State, Work
from hostd.errors import HostdError
from hostd.servers.record import Record
from hostd.store.database import Store
from tests.support.box import DATA


def add(store, outcome, peak):
    work = Work(["x"], Claim(), "", "/", fingerprint="same")
    store.add_job(
        lambda id: Job(id, "command", "x", Rank(5, 0), work, state=State.FINISHED, outcome=outcome, peak=peak)
    )


def test_only_whole_peaks_are_learned_from_and_failures_only_beside_a_success(tmp_path):
    store = Store(tmp_path / "db")
    add(store, Outcome.FAILED, Peak(1))
    assert store.jobs_to_learn_from("same", 2) == []
    for outcome, peak in [("succeeded", Peak(2)), ("succeeded", Peak(3)), ("failed", Peak(4)), ("succeeded", Peak(5))]:
        add(store, Outcome(outcome), peak)
    add(store, Outcome.SUCCEEDED, Peak(6, is_whole=False))
    assert sorted(job.peak.memory_bytes for job in store.jobs_to_learn_from("same", 2)) == [3, 4, 5]


def test_a_newer_schema_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(HostdError, match="schema version 99"):
        Store(tmp_path / "db")


def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    (tmp_path / "db").write_text("not a database" * 99)
    with pytest.raises(HostdError, match=r"db: file is not a database.*move it away"):
        Store(tmp_path / "db")
    assert (tmp_path / "db").read_text() == "not a database" * 99


def test_a_version_1_database_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.executescript((DATA / "schema-1.sql").read_text())
    store = Store(tmp_path / "db")
    [running, queued], [lease] = store.unfinished_jobs(), store.leases()
    assert (running.work.details["encoder"], running.attempts[0].cause, running.peak) == (
        "libx264",
        "no_driver",
        Peak(7),
    )
    assert (queued.work.claim, queued.work.environment) == (Claim(1, 2, {"gpu": 1}, (0,)), {"A": "b"})
    assert (lease.id, lease.process, lease.container.id) == (running.lease_id, running.wrapper, "3f")
    assert lease.grant.amounts - lease.baseline.usage.amounts == {"host": 4, "cpu_encode": 1}


@pytest.mark.parametrize(
    ("goal", "rest", "phase"),
    [
        (None, None, "watched"),
        ("lent", None, "checking_loan"),
        ("lent", ("sleep", False), "lending"),
        ("lent", ("stop", True), "lent"),
        ("asleep", ("sleep", True), "asleep"),
        ("stopped", ("sleep", True), "draining_to_stop"),
        ("stopped", ("stop", True), "stopped"),
        ("up", None, "queued"),
        ("up", ("stop", False), "undoing"),
        ("up", ("stop", True), "returning"),
    ],
)
def test_a_services_goal_in_a_version_3_database_becomes_its_phase(tmp_path, goal, rest, phase):
    stored = {"goal": goal, "rest": rest and {"by": rest[0], "since": 9, "is_released": rest[1]}, "swaps": [9]}
    with closing(Store(tmp_path / "db")) as store:
        store.save_note("service chat", stored)
        store.execute("INSERT INTO jobs (state, record) VALUES ('finished', 'damaged')")
        store.execute("PRAGMA user_version = 3")
    record = Store(tmp_path / "db").note("service chat", Record)
    assert (record.phase, record.swaps, record.rest and record.rest.by) == (phase, [9], rest and rest[0])
