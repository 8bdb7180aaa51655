"""What hostd says that a start would displace, held against what it then does."""

import pytest

from hostd.core.units import GIB
from tests.decisions.test_swaps import ask, start_with
from tests.support.box import until
from tests.support.models import write_sparse
from tests.support.paper import holding
from tests.support.stand_ins import StandIn
from tests.support.trainer import trainer, until_noted

pytestmark = pytest.mark.long


def fits(box):
    return {each["service"]: each for each in box.request("GET", "/v1/fit/services").body["fits"]}


def test_a_start_displaces_what_was_foretold_and_asking_changes_nothing(box, paper):
    big = paper.vllm(0.5, "big").on_demand  # only its command line tells its size
    start_with(box, StandIn.engine(box, "old", 58), big=big)
    ask(box, "old")
    box.submit(holding(44, trainer()), memory="45GiB", gpu=True, name="tune", preemptible=True)
    until(lambda: box.memory()["leases_bytes"] > 43 * GIB)
    until_noted(box, "ready")

    before, [fit] = box.service("big"), fits(box).values()
    assert (fit["verdict"], fit["size_bytes"]) == ("later", pytest.approx(60.85 * GIB, rel=0.01))
    assert fit["displaces"] == [{"service": "old", "is_at_once": True}]
    assert fit["interrupts"] == [{"job_id": "1", "name": "tune"}]
    assert (box.service("big"), box.client.status()["swaps"], box.client.job("1")["interruptions"]) == (before, [], 0)

    box.client.control("big", "start")
    box.service_in("big", "ready")
    assert [each["service"] for each in box.client.status()["swaps"]] == ["old"]
    assert box.client.job("1")["interruptions"] == 1


def test_each_service_that_is_down_has_a_verdict(box, paper):
    write_sparse(box.folder / "model.safetensors", 20 * GIB)
    weighed = StandIn.engine(box, "weighed").on_demand | {"model": str(box.folder / "model.safetensors")}
    missing = StandIn.engine(box, "missing").on_demand | {"command": ["no-such-server", "{{port}}"]}
    paper.use_outside(50 * GIB)
    sized = (StandIn.engine(box, name, gib) for name, gib in [("crowded", 70), ("huge", 200)])
    start_with(box, *sized, weighed=weighed, missing=missing)
    found = fits(box)
    verdicts = {name: each["verdict"] for name, each in found.items()}
    assert verdicts == {"weighed": "now", "crowded": "later", "huge": "never", "missing": "unknown"}
    assert 20 * GIB < found["weighed"]["size_bytes"] < 30 * GIB
    assert found["crowded"]["reason"]["code"] == "memory_held"
    assert "cannot find its program no-such-server" in found["missing"]["message"]
