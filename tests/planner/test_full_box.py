"""A server keeps the box below its floor. The box has 100 GiB, a floor of 10 and `critical` at 1."""

from dataclasses import replace

import pytest

from hostd.core.claims import HOST
from hostd.core.units import GIB
from tests.support.timed_world import TimedWorld, habit
from tests.support.world import World


def full(gib=95):
    world = World()
    world.serve("chat", used=gib)
    return world


def submit(world, name, gib, **claim):
    """Return whether the job starts."""
    started = world.ask(name, gib, **claim)
    world.leases = {key: replace(lease, job_id=key) for key, lease in world.leases.items()}
    return started


def test_small_jobs_share_one_gib_of_the_floor():
    world = full()
    assert [submit(world, name, 0.375) for name in "abc"] == [True, True, False]
    assert (world.reasons["c"].code, world.reasons["c"].grantable_bytes) == ("floor_in_use", GIB / 4)
    world.end("a")
    assert world.tick() == ["c"]


def test_the_limit_holds_within_one_round():
    world = full()
    for name in "abcdef":
        world.queue(name, 0.25)
    assert world.tick() == list("abcd")


def test_what_a_small_job_takes_beyond_its_claim_counts():
    world = full()
    assert submit(world, "greedy", 0.25)
    world.use("greedy", 0.875)
    assert not submit(world, "next", 0.25)


@pytest.mark.parametrize("claim", [{"gib": 1.01}, {"gib": 0.25, "gpu": 1}, {"gib": 0.25, "nvenc": 1}])
def test_large_jobs_and_gpu_work_keep_the_floor(claim):
    world = full()
    assert not submit(world, "job", **claim)
    assert world.reasons["job"].code == "memory_held"


def test_a_lease_keeps_the_floor():
    world = full()
    world.queue("lease", 0.25)
    world.waiters["lease"] = replace(world.waiters["lease"], is_job=False)
    assert not world.tick()


def test_they_never_go_below_critical():
    world = full(98.5)
    assert not submit(world, "too much", 0.75)
    assert (world.reasons["too much"].code, world.reasons["too much"].grantable_bytes) == ("memory_held", GIB / 2)
    assert submit(world, "just enough", 0.5)
    assert not submit(world, "more", 0.01)


def test_they_leave_a_starting_server_its_peak():
    world = World()
    world.serve("chat", used=5, share=92, peak=7, starting=True)
    assert not submit(world, "job", 0.25)
    assert world.reasons["job"].code == "service_starting"


@pytest.mark.parametrize(("server_gib", "running_gib"), [(0, 90), (89.5, 0.5)])
def test_a_job_waits_as_ever_if_running_work_will_make_room(server_gib, running_gib):
    world = full(server_gib)
    assert submit(world, "running", running_gib)
    assert not submit(world, "job", 0.25)
    assert world.reasons["job"].code == "needs_memory"


def test_a_job_of_unknown_size_claims_what_is_left():
    world = full()
    assert submit(world, "sized", 0.25)
    assert submit(world, "unsized", 1, is_guess=True)
    assert world.leases["unsized"].grant.amounts == {HOST: 0.75 * GIB}
    assert not submit(world, "another", 1, is_guess=True)


def test_no_loan_is_made_or_awaited_for_a_small_job():
    world = TimedWorld(at=12 * 60)
    world.lendable("chat", 95, demand=habit((8, 13)))
    world.submit("train", 60, 60)
    for name in "ab":
        world.submit(name, 0.75, 10)
    world.run(until=12 * 60)
    assert (world.starts, world.expected("b")) == ({"a": 12 * 60}, 12 * 60 + 10)
    world.run()
    world.run(until=world.minute + 60)
    world.submit("in the quiet", 0.5, 10)
    world.run()
    assert len(world.loans) == 1
