"""What a lease is granted, beside the jobs that wait."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from hostd import NotAdmittedError
from hostd.core.units import GIB
from tests.support.box import until, until_exists


def test_renewing_a_leases_memory_keeps_its_gpu_memory_promised(box, paper):
    lease = box.start().client.acquire("both", memory="1GiB", gpu_memory="8GiB")
    assert box.memory()["promised_bytes"] == 9 * GIB
    box.client.renew(lease["id"], memory="2GiB")
    assert box.memory()["promised_bytes"] == 10 * GIB


@pytest.mark.parametrize("queued", [3, 60])
def test_a_freed_slot_goes_to_the_urgent_job_that_awaits_it_however_long_the_queue(box, paper, queued):
    encode = {"memory": "1GiB", "slots": {"cpu_encode": 1}}
    box.start(slots={"gpu": 1, "cpu_encode": 1})
    box.job_in("running", box.submit(until_exists(box.folder / "never"), gpu=True))
    # These are ahead of the urgent job, so it is not the first in line.
    box.client.batch([{"command": ["true"], "memory": "1GiB", "gpu": True, "priority": 9}] * queued)
    for turn in range(3):
        holder = box.client.acquire("holder", **encode, wait="30s")
        job = {"kind": "command", "command": until_exists(box.folder / f"go {turn}"), "priority": 9, **encode}
        urgent = box.request("POST", "/v1/jobs", job).body["id"]
        until(lambda urgent=urgent: box.client.job(urgent)["reason"])
        box.client.plan()
        box.client.release(holder["id"])
        with pytest.raises(NotAdmittedError):
            box.client.acquire("latecomer", **encode, priority=1)
        (box.folder / f"go {turn}").touch()
        assert box.outcome_of(urgent) == "succeeded"


@pytest.mark.parametrize("queued", [3, 60])
def test_a_lease_passes_the_queue_only_if_it_leaves_room_for_the_first_in_line(box, paper, queued):
    box.start(slots={"gpu": 1}).submit(until_exists(box.folder / "never"), gpu=True)
    first = box.submit(["true"], gpu=True, memory="75GiB")
    box.client.batch([{"command": ["true"], "memory": "1MiB", "gpu": True, "after": [first]}] * queued)
    box.client.plan()
    for _ in range(3):
        box.client.release(box.client.acquire("small", memory="1MiB")["id"])
        with pytest.raises(NotAdmittedError, match=f"job {first}"):
            box.client.acquire("in the way", memory="50GiB")
    box.client.cancel(first)
    until(lambda: not box.client.jobs(state="queued")["jobs"])
    assert box.client.acquire("now in nobody's way", memory="50GiB")


def test_while_paused_fit_gives_the_answer_that_a_lease_gets(box, paper):
    box.start().client.pause()
    fit = box.client.fit_size("10GiB")
    refused = box.request("POST", "/v1/leases", {"name": "asked about", "memory": "10GiB"})
    assert (refused.status, refused.body["reason"]["code"]) == (409, "paused")
    assert fit["verdict"] == "later"
    assert fit["reason"]["code"] == "paused"
    box.client.resume()
    assert box.client.fit_size("10GiB")["verdict"] == "now"


@pytest.mark.long
def test_a_process_that_exits_with_a_thousand_leases_has_them_all_ended(box, paper):
    holder = box.start().spawn(["sleep", "600"])
    lease = {"name": "one of many", "memory": "64MiB", "pid": holder.pid, "within": []}
    with ThreadPoolExecutor(100) as pool:
        assert set(pool.map(lambda _: box.request("POST", "/v1/leases", lease).status, range(1000))) == {201}
    assert len(box.leases()) == 1000
    holder.kill()
    until(lambda: not box.leases(), timeout_s=60)
    assert box.memory()["promised_bytes"] == 0
