"""Getting a lent service back from the job that has its memory."""

from contextlib import closing

import pytest

from tests.decisions.test_loans import caller, start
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
