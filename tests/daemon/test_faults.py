"""An error in any task, in any part's turn, or in any file of the state folder spoils only that."""

import os
import re
import resource
import shutil
import socket
import sys
from configparser import ConfigParser
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from random import Random

import pytest

import hostd
from hostd.runner.folder import Launch, Result
from hostd.runner.spool import Spool
from tests.support.box import is_running, until, until_exists
from tests.support.models import write_gguf
from tests.support.saboteur import Saboteur

pytestmark = pytest.mark.long

SEED = 7
LIVED_IN = {
    "services": {
        "web": {
            "command": [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{{port}}"],
            "health": "/",
            "memory": "1GiB",
        }
    },
    "notify": {"command": ["true"]},
    "presets": {"nothing": {"kind": "command", "command": ["true"], "memory": "16MiB"}},
    "schedules": {"yearly": {"preset": "nothing", "cron": "0 0 1 7 *"}},
}


@pytest.fixture
def saboteur(box, paper):
    yield (saboteur := Saboteur(box))
    if box.daemon.poll() is None:
        saboteur.mend()
    box.close()
    (box.folder / "daemon.log").unlink()  # its tracebacks are meant


def faults(box):
    return [each["message"] for each in box.client.status()["warnings"] if each["code"] == "fault"]


def admits(box):
    return box.outcome_of(box.submit(["true"])) == "succeeded"


def start_with_a_service(box):
    box.start(**LIVED_IN).client.control("web", "start")
    box.service_in("web", "ready")


def live_in(box):
    """Return a running job, and the holder of a lease."""
    start_with_a_service(box)
    write_gguf(box.folder / "model.gguf")
    box.client.wait(box.client.load(box.folder / "model.gguf")["id"])
    box.client.save_tuning(box.folder / "model.gguf", "64MiB")
    job, holder = box.submit(until_exists(box.folder / "go", then="exit 3")), box.spawn(["sleep", "600"])
    box.request("POST", "/v1/leases", {"name": "held", "memory": "1GiB", "pid": holder.pid})
    until(lambda: len(box.leases()) == 2)
    return job, holder


# Others, such as a poll of a server, last only a moment and cannot be waited for.
LASTING_TASKS = [
    "awaiting a reload",
    "awaiting a stop",
    "feeding the watchdog",
    "housekeeping",
    "keeping the schedules",
    "keeping the state folder",
    "planning the day",
    "publishing why jobs wait",
    "running the services",
    "sampling memory",
    "service web",
    "step of web",
    "the black box",
    "the outbox of the command",
    "the scheduler",
    "the status feed",
    "watching for containers to guard",
    "watching for servers' models",
]


def test_an_error_in_each_task_in_turn_stops_nothing_else(box, saboteur):
    box.env |= {"NOTIFY_SOCKET": str(box.folder / "systemd"), "WATCHDOG_USEC": "60000000"}
    job, holder = live_in(box)
    [lease] = [each["id"] for each in box.leases() if each["name"] == "held"]
    tasks = [*LASTING_TASKS, f"job {job}", f"lease {lease}"]
    until(lambda: set(saboteur.tasks()) - {"reader", "to the reader"} == set(tasks))  # none is left out
    tasks.append("reader")
    Random(SEED).shuffle(tasks)
    for task in tasks:
        if task == "reader":
            box.client.fit(box.folder / "model.gguf")  # which starts it, if need be
        until(lambda task=task: saboteur.fail_task(task))
        assert admits(box), task
        is_web = task in ("service web", "step of web")  # one part, which is logged once
        logged = "service web failed" if is_web else f"InjectedError: {task}\n"
        until(lambda logged=logged: logged in box.daemon_log())
        if task != "reader":
            until(lambda task=task: task in saboteur.tasks())  # it has been started again

    (box.folder / "go").touch()
    holder.kill()
    assert box.client.wait(job)["exit_code"] == 3
    until(lambda: not box.leases())
    box.client.reload()
    box.daemon.terminate()
    assert box.daemon.wait() == 0


TURNS = [
    "hostd.daemon.jobs.table:JobTable.note_use",
    "hostd.daemon.jobs.dependencies:Dependencies.review",
    "hostd.daemon.jobs.loads:JobLoads.begin",
    "hostd.daemon.jobs.loads:JobLoads.conclude",
    "hostd.runner.spool:Spool.drain",
    "hostd.daemon.guard.guard:Guard.brief",
    "hostd.daemon.services.controller:ServiceController.review",
    "hostd.daemon.services.controller:ServiceController.carry_out",
    "hostd.daemon.admission.evictions:Evictions.carry_out",
    "hostd.daemon.admission.day_planner:DayPlanner.review",
    "hostd.daemon.leases.table:LeaseTable.set_missing_baselines",
    "hostd.daemon.monitor.reading.find_servers",
    "hostd.daemon.monitor.reading.other_gpu_holders",
    "hostd.servers.watch:ServerWatch.update",
    "hostd.servers.service:Service.holding",
    "hostd.daemon.services.standings:Standings.lenders",
    "hostd.daemon.notices.outages:Outages.review",
    "hostd.api.status.advice_for",
]


def test_a_turn_that_always_fails_is_logged_once_and_shown_until_it_recovers(box, saboteur):
    start_with_a_service(box)
    for turn in TURNS:
        saboteur.spoil(turn)
        assert admits(box), turn
        assert admits(box), turn
        assert (faults(box) != [], box.service("web")["state"]) == (True, "ready"), turn
        saboteur.mend()
        assert f"InjectedError: {turn}\n" in box.daemon_log()
        # An ended job, or a server that was seen elsewhere on the machine, has no further turn in which to recover.
        until(lambda: all(re.search("for job|what (?!web)", each) for each in faults(box)))
    logged = re.findall(r"^\S+ \S+ (.+) failed: ", box.daemon_log(), re.MULTILINE)
    assert len(logged) == len(set(logged))

    assert saboteur.fail_subscribers()
    assert admits(box)


def test_a_job_that_cannot_be_planned_started_or_concluded_spoils_only_itself(box, saboteur):
    box.start()
    for step in ("hostd.planner.admit.rules:Rules.decide", "hostd.daemon.jobs.supervisor:Supervisor.start"):
        saboteur.spoil(step, "poison")
        poison = box.submit(["true"], name="poison", priority=9, memory="1GiB")
        assert admits(box)
        until(lambda poison=poison: (box.client.job(poison)["reason"] or {}).get("code") == "cannot_start")
        saboteur.mend()
        assert box.outcome_of(poison) == "succeeded"

    saboteur.spoil("hostd.daemon.jobs.dispatcher:Dispatcher._waiter", "poison")
    poison = box.submit(["true"], name="poison")
    assert admits(box)
    saboteur.mend()
    assert box.outcome_of(poison) == "succeeded"

    saboteur.spoil("hostd.daemon.jobs.wrappers:Wrappers.exited")
    job = box.submit(until_exists(box.folder / "go"))
    until(lambda: f"following job {job} failed" in str(faults(box)))
    assert [each["job_id"] for each in box.leases()] == [job]  # it still runs
    (box.folder / "go").touch()
    assert (box.outcome_of(job), box.leases()) == ("lost", [])


@pytest.mark.parametrize("claim", [{"memory": "16MiB"}, {"memory": 0, "gpu_memory": "1GiB"}], ids=["host", "card"])
def test_nothing_is_granted_on_a_reading_that_failed(box, paper, saboteur, claim):
    paper.be_a_card()
    box.start()
    saboteur.spoil("hostd.daemon.monitor.reading:Surveyor.read")
    until(lambda: box.memory()["available_bytes"] is None)
    job = box.submit(["true"], **claim)
    reason = until(lambda: box.client.job(job)["reason"])
    assert (reason["code"], reason["source"]) == ("reading_missing", "/proc")
    saboteur.mend()
    assert box.outcome_of(job) == "succeeded"
    assert faults(box) == []


def test_a_job_can_be_retried_while_readings_fail(box, saboteur):
    job = box.start().submit(until_exists(box.folder / "go", then="false"))
    until(lambda: box.client.job(job)["peak_bytes"])
    (box.folder / "go").touch()
    assert box.outcome_of(job) == "failed"
    saboteur.spoil("hostd.daemon.monitor.reading:Surveyor.read")
    until(lambda: box.memory()["available_bytes"] is None)
    assert box.client.retry(job)["state"] == "queued"


def test_running_out_of_descriptors_is_survived(box, paper):
    job, _ = live_in(box)
    queued = box.submit(["true"], after=[job])
    limits = resource.prlimit(box.daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(box.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with closing(socket.socket(socket.AF_UNIX)) as caller:
        caller.connect(str(box.state / "hostd.sock"))
        until(lambda: all(f"{each} failed" in box.daemon_log() for each in ("connection", "the box", "black box")))
    resource.prlimit(box.daemon.pid, resource.RLIMIT_NOFILE, limits)

    assert admits(box)
    (box.folder / "go").touch()
    assert (box.client.wait(job)["exit_code"], box.outcome_of(queued)) == (3, "skipped")
    assert (box.service("web")["state"], box.daemon_log().count("accepting a connection failed")) == ("ready", 1)


def _as_folder(path, _random):
    path.unlink()
    (path / "inside").mkdir(parents=True)


def _with_flipped_bytes(path, random):
    content = bytearray(path.read_bytes() or b" ")
    for _ in range(len(content) // 20 + 1):
        content[random.randrange(len(content))] ^= 0xFF
    path.write_bytes(content)


DAMAGES = {
    "noise": lambda path, random: path.write_bytes(random.randbytes(5000)),
    "cut short": lambda path, random: os.truncate(path, path.stat().st_size // 2),
    "wrong shape": lambda path, random: path.write_text(random.choice(["null", "{}", "[3]", '{"a": []}', '"x"'])),
    "flipped bytes": _with_flipped_bytes,
    "a folder": _as_folder,
}


def _damage(path, how, random):
    if path.is_dir():
        shutil.rmtree(path)
        path.write_text("a file")
    else:
        DAMAGES[how](path, random)


@pytest.mark.timeout(600)
def test_each_kind_of_file_in_the_state_folder_may_be_damaged(box, paper):
    live_in(box)
    box.daemon.terminate()  # or the whole database would still be in its write-ahead log
    box.daemon.wait()
    box.restart()
    ended = box.job_in("running", box.submit(until_exists(box.folder / "end")))
    [wrapper] = [each["pid"] for each in box.leases() if each["job_id"] == ended["id"]]
    box.kill_daemon()
    (box.folder / "end").touch()
    until(lambda: not is_running(wrapper))
    Spool(box.state / "spool").add(Launch(["ffmpeg", "-i", "in.mp4", "out.mp4"]), Result(0))
    (box.state / "hostd.sock").unlink()
    (box.state / "hostd.sock").touch()  # a socket cannot be copied
    whole = shutil.copytree(box.state, box.folder / "whole")
    kinds = {re.sub(r"\d+", "N", str(each)): each for each in sorted(p.relative_to(whole) for p in whole.rglob("*"))}
    assert {"black-box", "jobs/N/result-N-N.json", "services/web/log", "spool/N-N.json", "hostd.db-wal"} < set(kinds)

    def restore():
        shutil.rmtree(box.state)
        shutil.copytree(whole, box.state)

    random, exits = Random(SEED), 0
    with ExitStack() as ending:
        ending.callback(lambda: (box.kill_daemon(), restore(), box.restart()))  # so that its work can be stopped
        for kind, path in kinds.items():
            how = random.choice(list(DAMAGES))
            restore()
            _damage(box.state / path, how, random)
            with suppress(AssertionError):
                box.restart()
            if box.daemon.poll() is None:
                assert admits(box), (kind, how)
                box.client.fit(box.folder / "model.gguf")
                box.kill_daemon()
            else:
                assert (kind.startswith("hostd.db"), box.daemon.returncode) == (True, os.EX_DATAERR), box.daemon_log()
                assert "it is damaged: stop hostd, and move it away" in box.daemon_log().splitlines()[-1]
                exits += 1
    assert exits


def test_systemd_does_not_start_a_daemon_again_whose_database_is_damaged(box):
    box.state.mkdir()
    (box.state / "hostd.db").write_bytes(b"not a database" * 100)
    refused, unit = box.cli("serve"), ConfigParser(interpolation=None, strict=False)
    unit.read(Path(hostd.__file__).parent / "setup/hostd.service")
    assert (str(refused.returncode), refused.stderr.count("\n")) == (unit["Service"]["RestartPreventExitStatus"], 1)
