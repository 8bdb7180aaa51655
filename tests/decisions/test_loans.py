"""Who gets a released service's memory, and when the service gets it back."""

import http.client
import json
from contextlib import closing, suppress

import pytest

from hostd.core.units import GIB
from tests.support.box import until, until_exists
from tests.support.paper import holding


@pytest.fixture
def chat(paper):
    """It holds 85 GiB, which leaves 20 to grant."""
    return paper.vllm(share=0.7)


def start(box, chat, **lend):
    lend = {"by": "sleep", "after_idle": "0s", "linger": "0s", "hours": "00:00-24:00"} | lend
    box.start(services={"chat": chat.managed | {"autostart": True, "lend": lend, "gateway": "127.0.0.1:0"}})
    box.service_in("chat", "ready", changing=False)
    until(lambda: "chat is ready" in box.daemon_log())  # so a round has seen that it can be lent


def borrow(box, command=("true",)):
    return box.submit(holding(59, command), memory="60GiB", gpu=True)


def caller(chat):
    """Return a connection whose request is on its way. Closing it hangs up."""
    connection = http.client.HTTPConnection(chat.gateway.removeprefix("http://"), timeout=30)
    connection.request("POST", "/v1/completions", json.dumps({"prompt": "Hello"}))
    return connection


def until_its_wake_waits(box):
    until(lambda: (seen := box.service("chat"))["goal"] == "up" and seen["reason"])


def wakes(chat):
    return [step for step in chat.journal() if step.startswith("wake")]


def put_to_sleep_and_fill_the_box(box, paper, chat):
    start(box, chat)
    box.client.control("chat", "sleep")
    box.service_in("chat", "asleep", goal="asleep", changing=False)
    paper.use_outside(60 * GIB)


def test_during_a_loan_fit_gives_the_answer_that_a_lease_gets(box, chat):
    start(box, chat, linger="1h")
    assert box.outcome_of(borrow(box)) == "succeeded"
    box.service_in("chat", "asleep", lent=True)
    until(lambda: box.memory()["available_bytes"] > 100 * GIB)
    fit = box.client.fit_size("60GiB")
    refused = box.request("POST", "/v1/leases", {"name": "asked about", "memory": "60GiB"})
    assert (refused.status, refused.body["reason"]["code"]) == (409, "kept_for_service")
    assert fit["verdict"] == "later"
    assert fit["reason"]["code"] == "kept_for_service"


def test_a_job_whose_loan_failed_its_check_says_so_with_the_cause(box, chat):
    chat.set("no dev mode")
    start(box, chat)
    job = borrow(box)
    until(lambda: box.service("chat")["failed"])
    box.client.plan()
    with suppress(AssertionError):  # the next assertion shows what it says instead
        until(lambda: box.client.job(job)["reason"]["code"] == "loan_failed", timeout_s=10)
    reason = box.client.job(job)["reason"]
    assert reason["code"] == "loan_failed", reason["message"]
    assert reason["service"] == "chat"
    assert "VLLM_SERVER_DEV_MODE=1" in reason["message"]


@pytest.mark.long
def test_jobs_run_in_the_memory_of_a_lent_service_that_exits_at_every_start(box, chat):
    start(box, chat, by="stop")
    chat.set("cannot start")
    assert box.outcome_of(borrow(box)) == "succeeded"
    until(lambda: box.service("chat")["failed"], timeout_s=60)
    assert [box.outcome_of(job) for job in (borrow(box), borrow(box))] == ["succeeded"] * 2

    chat.unset("cannot start")
    box.client.control("chat", "wake")
    box.service_in("chat", "ready", goal=None, failed=False)


def test_a_service_stays_asleep_once_all_who_woke_it_have_hung_up(box, paper, chat):
    put_to_sleep_and_fill_the_box(box, paper, chat)
    with closing(caller(chat)), closing(caller(chat)):
        until_its_wake_waits(box)
    box.service_in("chat", "asleep", goal="asleep", timeout_s=10)

    paper.use_outside(0)
    assert box.outcome_of(borrow(box)) == "succeeded"  # a wake that still waited would have gone first
    assert (box.service("chat")["goal"], wakes(chat)) == ("asleep", [])


def test_a_service_wakes_for_the_one_caller_who_has_not_hung_up(box, paper, chat):
    put_to_sleep_and_fill_the_box(box, paper, chat)
    with closing(caller(chat)) as first:
        until_its_wake_waits(box)
        with closing(caller(chat)) as second:
            first.close()
            until_its_wake_waits(box)
            paper.use_outside(0)
            assert second.getresponse().status == 200


@pytest.mark.long
def test_a_loan_goes_on_once_all_who_called_it_in_have_hung_up(box, chat):
    start(box, chat, after_idle="2s", linger="1h")
    first = box.job_in("running", borrow(box, until_exists(box.folder / "go")))["id"]
    with closing(caller(chat)), closing(caller(chat)):
        until_its_wake_waits(box)
    box.service_in("chat", "asleep", goal="lent", timeout_s=15)

    second = borrow(box)
    (box.folder / "go").touch()
    assert [box.outcome_of(job) for job in (first, second)] == ["succeeded"] * 2
    assert wakes(chat) == []
