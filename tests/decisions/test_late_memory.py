"""A GB10 can take ten seconds to show the memory of an ended job or server as available."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from hostd.core.units import GIB
from tests.decisions.test_swaps import ask, start_with
from tests.support.box import until
from tests.support.paper import holding
from tests.support.stand_ins import StandIn
from tests.support.trainer import trainer, until_noted

pytestmark = pytest.mark.long

SLEEP = ["sleep", "600"]


def let_rounds_pass(box):
    box.client.wait(box.submit(["true"], memory="1MiB"))


def queue_behind_late_memory(box, paper):
    """Return two queued jobs: one that needs an ended job's memory, and behind it one that fits without."""
    box.start()
    first = box.submit(holding(44, SLEEP), memory="45GiB")
    until(lambda: box.memory()["leases_bytes"] > 43 * GIB)
    large, small = (box.submit(SLEEP, memory=size) for size in ("80GiB", "40GiB"))

    paper.is_late = True
    box.client.cancel(first)
    box.client.wait(first)
    return large, small


def test_memory_that_comes_back_late_costs_no_second_job(box, paper):
    start_with(box, StandIn.engine(box, "big", 50))
    terms = {"memory": "45GiB", "gpu": True, "preemptible": True}
    jobs = [box.submit(holding(44, trainer()), **terms) for _ in range(2)]
    until_noted(box, "ready", count=2)
    until(lambda: box.memory()["leases_bytes"] > 87 * GIB)

    paper.is_late = True
    box.client.control("big", "start")
    until(lambda: any(box.client.job(each)["interruptions"] for each in jobs))
    let_rounds_pass(box)
    paper.is_late = False
    box.service_in("big", "ready")
    assert sorted(box.client.job(each)["interruptions"] for each in jobs) == [0, 1]


def test_an_interrupted_job_does_not_start_again_in_the_room_that_it_was_to_make(box, paper):
    start_with(box, StandIn.engine(box, "big", 70))
    job_id = box.submit(holding(44, trainer()), memory="45GiB", gpu=True, preemptible=True)
    until(lambda: box.memory()["leases_bytes"] > 43 * GIB)
    until_noted(box, "ready")

    paper.is_late = True
    box.client.control("big", "start")
    until(lambda: box.client.job(job_id)["interruptions"])
    let_rounds_pass(box)
    assert box.client.job(job_id)["state"] == "queued"
    paper.is_late = False
    box.service_in("big", "ready")
    assert box.client.job(job_id)["interruptions"] == 1


def test_the_next_job_keeps_its_turn_and_blames_no_other_program(box, paper):
    large, small = queue_behind_late_memory(box, paper)
    let_rounds_pass(box)
    assert box.client.job(small)["state"] == "queued"
    assert box.client.job(large)["reason"]["code"] == "needs_memory"
    paper.is_late = False
    box.job_in("running", large)


def test_memory_that_never_comes_back_stops_being_counted_on(box, paper):
    large, small = queue_behind_late_memory(box, paper)
    box.job_in("running", small)
    assert box.client.job(large)["reason"]["code"] == "memory_held"


def test_a_request_waits_for_the_memory_of_a_server_that_its_owner_has_just_put_to_sleep(box, paper):
    start_with(box, StandIn.engine(box, "old", 70), StandIn.engine(box, "new", 70))
    ask(box, "old")
    paper.is_late = True
    assert box.cli("service", "sleep", "old").returncode == 0
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask, box, "new")
        until(lambda: answer.done() or box.service("new")["reason"])
        paper.is_late = False
        assert answer.result()["model"] == "org/new"


def test_a_job_does_not_get_the_room_that_a_swap_has_made_while_its_memory_is_late(box, paper):
    start_with(box, StandIn.engine(box, "old", 60), StandIn.engine(box, "new", 85))
    ask(box, "old")
    paper.is_late = True
    box.client.control("new", "start")
    box.service_in("old", "down", pid=None)
    job_id = box.submit(SLEEP, memory="35GiB")
    let_rounds_pass(box)
    assert box.client.job(job_id)["state"] == "queued"
    paper.is_late = False
    box.service_in("new", "ready")


def test_a_running_servers_memory_is_not_counted_on_when_the_gpu_driver_falls_silent(box, paper, nvml):
    start_with(box, StandIn.engine(box, "chat", 70))
    ask(box, "chat")
    until(lambda: box.memory()["services_bytes"] > 69 * GIB)
    nvml.hang()
    until(lambda: box.service("chat")["used_bytes"] is None)
    job_id = box.submit(SLEEP, memory="60GiB", estimate="2h")
    assert until(lambda: box.client.job(job_id)["reason"])["code"] == "memory_held"
