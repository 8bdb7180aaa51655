"""`plan`, `jobs` and `why` tell of all that is in the queue."""

import json
import time

import pytest

from hostd.client.messages import waits
from hostd.core.reasons import WaitsForJobs, WaitsForPlace
from hostd.core.units import GIB
from tests.support.box import HOSTD, until, until_exists
from tests.support.stand_ins import StandIn

pytestmark = pytest.mark.long


def other_work(box):
    return {(each["kind"], each["name"], each["state"]): each for each in box.client.plan()["other_work"]}


def test_a_service_and_a_lease_that_wait_behind_a_hold(box, paper):
    chat = StandIn.engine(box, "chat")
    box.start(services={"chat": chat.managed | {"memory": "70GiB"}})
    until(lambda: box.cli("plan").stdout == "No job is running, and nothing is waiting.\n")
    assert box.cli("why", "chat").stdout == "chat is down: 'hostd service start chat' starts it\n"
    box.client.hold("60GiB", "10m", name="notebook")
    box.client.control("chat", "start")
    box.spawn([HOSTD, "hold", "80GiB", "--wait", "1h", "--name", "flux"])
    expected = {("start", "chat", "queued"), ("lease", "flux", "queued"), ("lease", "notebook", "running")}
    work = until(
        lambda: (seen := other_work(box)).keys() >= expected and seen["start", "chat", "queued"]["start_at"] and seen
    )
    start = work["start", "chat", "queued"]
    assert (start["memory_bytes"], start["reason"]["code"]) == (70 * GIB, "needs_memory")
    assert start["start_at"] == pytest.approx(time.time() + 600, abs=90)

    plan = box.cli("plan").stdout
    rows = {tuple(line.split()[:3]) for line in plan.splitlines()}
    assert rows > {("start", "chat", "70.0"), ("lease", "notebook", "60.0"), ("lease", "flux", "80.0")}
    for shown in (plan, box.cli("why").stdout, box.cli("why", "chat", "flux").stdout):
        assert "the start of chat waits: needs " in shown
        assert "the lease flux waits: needs " in shown
    assert "also waiting: the start of chat, the lease flux" in box.cli("jobs").stderr
    assert json.loads(box.cli("why", "chat", "--json").stdout)["reason"]["code"] == "needs_memory"

    chat.set("hold start")
    box.cli("release", "notebook")
    chat.reach("start")
    assert box.cli("why", "chat").stdout == "the start of chat is under way\n"


def test_a_start_that_waits_outside_the_queue_is_in_the_plan(box):
    box.start(services={"chat": {"command": ["sh", "{{port}}"], "model": str(box.folder / "nas/a.gguf")}})
    box.client.control("chat", "start")
    until(lambda: box.service("chat")["detail"])
    assert "the start of chat waits: waiting for its model" in box.cli("plan").stdout


def test_a_reason_that_says_waits_is_not_said_twice():
    assert waits(str(WaitsForPlace("chat", 0))) == "waits for its turn: chat holds as many models as it may"
    assert waits(str(WaitsForJobs(("1",)))) == "waits: starts after job 1"


def test_the_morning_after_with_no_id_at_hand(box):
    box.start(services={"chat": {"command": ["llama-server"], "on_demand": True}})
    box.job_in("running", box.submit(until_exists("go", then="false"), name="train"))
    box.outcome_of(box.submit(["false"], name="backup"))
    box.outcome_of(box.submit(["true"]))
    assert "1 older job is still running; add --state running" in box.cli("jobs", "--limit", 2).stderr
    assert box.cli("jobs", "--state", "queued").stdout == "No jobs match.\n"
    nothing, mishap = box.cli("why").stdout.splitlines()
    assert (nothing, "job 2 (backup)" in mishap) == ("Nothing is waiting.", True)
    assert "did you mean 'backup'?" in box.cli("why", "bakup").stderr
    assert "'hostd service ACTION chat'" in box.cli("logs", "chat").stderr

    assert box.cli("cancel", 2).stderr == "hostd: job 2 had already ended, as failed\n"
    assert box.cli("logs", 2).stderr == "hostd: the log is empty; job 2 failed with exit code 1\n"

    (box.folder / "go").touch()
    box.outcome_of("1")
    box.client.pause()
    box.submit(["true"])
    assert "job 4 has no start while admissions are paused" in box.cli("plan").stdout
    assert box.cli("why").stdout.startswith("job 4 is queued: admissions are paused")


def test_a_long_job_is_stopping_until_it_ends_and_the_latest_mishap_goes_by_its_end(box):
    stubborn = ["sh", "-c", 'trap "" TERM; touch ready; exec "$@"', "sh", *until_exists("end")]
    box.start(stop_timeout="10m").submit(until_exists("end", "exit 1"), name="train")
    box.outcome_of(box.submit(["false"], name="backup"))
    box.submit(stubborn)
    try:
        until((box.folder / "ready").exists)
        box.client.cancel("3")
        assert box.cli("why", 3).stdout.startswith("job 3 is stopping")
    finally:
        (box.folder / "end").touch()
    assert box.outcome_of("1") == "failed"
    assert "The latest to go wrong was job 1 (train)" in box.cli("why").stdout
