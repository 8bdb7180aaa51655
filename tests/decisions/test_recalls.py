"""Getting a lent service back from the job that has its memory."""

import re
import time
from contextlib import closing

import pytest

from hostd.core.units import GIB
from tests.decisions.test_loans import caller, start
from tests.support.box import until
from tests.support.paper import holding
from tests.support.trainer import steps, trainer, until_noted

pytestmark = pytest.mark.long


@pytest.fixture
def chat(paper):
    """It holds 85 GiB, which leaves 20 to grant."""
    return paper.vllm(share=0.7)


def borrow(box, **terms):
    job_id = box.submit(holding(59, trainer()), memory="60GiB", gpu=True, name="tune", **terms)
    until_noted(box, "ready")
    until(lambda: box.memory()["leases_bytes"] > 58 * GIB)  # a reading during its allocation takes that for another's
    return job_id


def test_a_request_interrupts_the_borrower_which_resumes_in_the_next_loan(box, chat):
    start(box, chat, after_idle="2s")
    job_id = borrow(box, preemptible=True)
    with closing(caller(chat)) as request:
        assert request.getresponse().status == 200
    until_noted(box, "ready", 2)
    (box.folder / "done").touch()
    assert (box.outcome_of(job_id), steps(box)) == ("succeeded", ["start afresh", "saving", "saved", "start 1"])
    assert "to make room for" in box.client.job(job_id)["earlier_attempts"][0]["detail"]


def test_wake_now_interrupts_the_borrower_and_keeps_the_service_across_a_restart(box, chat):
    start(box, chat)
    job_id = borrow(box, preemptible=True)
    woken = box.cli("service", "wake", "chat", "--now", "--for", "2h")
    assert "job 1 (tune) is interrupted, and goes back in the queue" in woken.stderr
    assert "it is kept up until" in woken.stderr
    box.kill_daemon()
    box.restart()
    until_at = box.service_in("chat", "ready")["pinned_until"]
    assert until_at == pytest.approx(time.time() + 7200, abs=120)
    assert until(lambda: box.client.job(job_id)["expected_start_at"]) >= until_at

    bystander = box.submit(["true"], memory="8GiB", at="1h", estimate="4h")
    assert [bool(box.client.job(each)["absence"]) for each in (job_id, bystander)] == [True, False]

    box.client.control("chat", "sleep")  # the owner's later word wins
    until_noted(box, "start 1")


def test_wake_now_names_a_borrower_once_however_soon_it_is_gone(box, chat):
    """Whether the reply finds it running, gone with its lease still open, or queued again is a race."""
    start(box, chat)
    for _ in range(12):
        job_id = borrow(box, preemptible=True)
        woken = box.request("POST", "/v1/services/chat/wake", {"now": True}).body
        assert [each["job_id"] for each in woken["interrupted"]] == [job_id]
        box.client.cancel(job_id)
        box.client.wait(job_id)
        (box.folder / "journal").unlink()
        box.service_in("chat", "ready", changing=False)
        box.client.control("chat", "sleep")
        box.service_in("chat", "asleep", changing=False)


def test_the_owner_hears_how_long_a_job_that_is_not_preemptible_may_keep_chat(box, chat):
    start(box, chat)
    work = ["--gpu", "--memory", "60GiB", "--name", "tune", "--estimate", "2h", "--", *holding(59, trainer())]
    said = box.cli("submit", *work).stderr
    assert re.search(r"borrows the memory of chat, so a request may wait up to 2h\d+m \(a guess\); --preemptible", said)
    until_noted(box, "ready")

    said = box.cli("service", "wake", "chat", "--now", "--no-wait").stderr
    assert re.search(r"job 1 \(tune\) is not preemptible, and it should end about .* \(a guess\)", said)
    assert box.request("POST", "/v1/services/chat/wake", {"duration": "1h"}).status == 422
    (box.folder / "done").touch()
    box.service_in("chat", "ready")
    assert steps(box) == ["start afresh"]
