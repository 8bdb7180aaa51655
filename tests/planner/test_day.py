from dataclasses import replace

import pytest

from hostd.core.claims import Grant
from hostd.core.ledger import BoxKind
from hostd.core.reasons import Behind, BeingPlanned, PlannedLater, TooLarge, WaitsForJobs
from hostd.planner.day.plan import plan_day
from hostd.planner.replanning import needs_new_plan
from tests.support.timed_world import HOUR, MINUTE, TimedWorld
from tests.support.world import decisions


@pytest.mark.parametrize(("cards", "minutes"), [(1, 106), (2, 58)])
def test_a_batch_spreads_over_the_cards(cards, minutes):
    world = TimedWorld(cards=(24,) * cards, gpu=cards)
    units = [f"unit {number}" for number in range(8)]
    for unit in units:
        world.submit(unit, 1, 12, gpu_memory=20, gpu=1)
    world.submit("assembly", 1, 10, after=units, gpu_memory=2, gpu=1)
    world.settle()
    assert world.expected("assembly") == minutes - 10
    assert world.reasons["assembly"] == WaitsForJobs(tuple(units))
    world.run()
    assert world.ends["assembly"] == minutes


def test_a_unit_goes_to_whichever_card_frees_first():
    world = TimedWorld(cards=(24, 24))
    for name, takes in [("slow", 30), ("quick", 5), ("next", 12)]:
        world.submit(name, 1, 12, takes=takes, gpu_memory=20, gpu=1)
    world.run(until=6)
    assert (world.starts["next"], world.leases["next"].grant.card) == (5, 1)


def test_a_job_larger_than_any_card_is_refused_and_has_no_place():
    world = TimedWorld(cards=(24, 24))
    world.submit("big", 1, 10, gpu_memory=30, gpu=1)
    world.settle()
    assert isinstance(world.reasons["big"], TooLarge)
    assert world.expected("big") is None


def test_with_nothing_at_risk_priority_and_age_decide_whatever_the_sizes():
    world = TimedWorld(gpu=1)
    for name, gib, priority in [("huge", 80, 2), ("old", 1, 5), ("young", 60, 5), ("tiny", 0.1, 9)]:
        world.submit(name, gib, 60, priority=priority, due=20 * 60 if name == "huge" else None, gpu=1)
    world.run()
    assert list(world.starts) == ["tiny", "old", "young", "huge"]


def test_a_short_job_fills_a_gap_but_not_a_long_one_or_one_of_unknown_length():
    world = TimedWorld()
    world.submit("running", 50, 60)
    world.settle()
    world.submit("urgent", 80, 10, priority=9)
    for name, estimate in [("long", 70), ("unknown", None), ("short", 20)]:
        world.submit(name, 30, estimate)
    world.run(until=60)
    assert (world.starts["short"], world.starts["urgent"]) == (0, 60)
    assert list(world.waiters) == ["long", "unknown"]


@pytest.mark.parametrize("estimate", [None, 5])
def test_no_gap_is_counted_on_behind_work_that_could_end_at_any_moment(estimate):
    world = TimedWorld()
    world.submit("running", 50, estimate, takes=60)
    world.run(until=10)
    world.submit("urgent", 80, 10, priority=9)
    world.submit("short", 30, 1)
    world.settle()
    assert isinstance(world.reasons["short"], Behind)


def test_a_deadline_comes_before_priority_and_the_rest_keep_their_order():
    world = TimedWorld(gpu=1)
    world.submit("running", 1, 10, gpu=1)
    world.settle()
    for priority in (9, 8, 7):
        world.submit(f"p{priority}", 100 - 10 * priority, 60, priority=priority, gpu=1)
    world.submit("due", 0.1, 20, priority=1, due=45, gpu=1)
    world.run()
    assert list(world.starts) == ["running", "due", "p9", "p8", "p7"]


def test_a_job_that_cannot_be_on_time_is_warned_of_and_still_runs_last():
    world = TimedWorld(gpu=1)
    world.submit("running", 1, 10, due=5, gpu=1)
    world.settle()
    world.submit("hopeless", 50, 60, priority=9, due=30, gpu=1)
    world.submit("possible", 1, 20, priority=1, due=60, gpu=1)
    world.settle()
    assert [name for name, each in world.day.waiting.items() if each.will_miss_deadline] == ["hopeless"]
    assert world.day.running["running"].will_miss_deadline
    world.run()
    assert list(world.starts) == ["running", "possible", "hopeless"]


def test_a_job_is_as_urgent_as_the_jobs_that_follow_it():
    world = TimedWorld(gpu=1)
    world.submit("running", 1, 10, gpu=1)
    world.settle()
    world.submit("other", 1, 60, gpu=1)
    world.submit("parent", 1, 10, priority=1, gpu=1)
    world.submit("child", 1, 10, priority=9, after=["parent"], gpu=1)
    world.run()
    assert list(world.starts) == ["running", "parent", "child", "other"]


@pytest.fixture
def guarded():
    """Two jobs wait. The first would leave room for others, but the second needs the whole box by a deadline."""
    world = TimedWorld(gpu=1)
    world.submit("running", 10, 30, gpu=1)
    world.settle()
    world.submit("first", 10, 10, priority=9, gpu=1)
    world.submit("due", 90, 10, priority=8, due=200, gpu=1)
    world.settle()
    return world


def test_a_job_that_fits_is_held_only_if_it_would_cost_another_its_deadline(guarded):
    guarded.submit("long", 20, 240)
    guarded.submit("short", 20, 10)
    assert guarded.tick() == []
    assert isinstance(guarded.reasons["short"], BeingPlanned)
    guarded.settle()
    assert "short" in guarded.starts
    assert guarded.reasons["long"] == PlannedLater("due", guarded.now + 50 * MINUTE, "00:50")
    guarded.run()
    assert guarded.ends["due"] == 50


def test_an_immediate_lease_never_waits_for_a_plan_and_a_job_only_briefly(guarded):
    guarded.submit("job", 1, 1)
    guarded.submit("lease", 1, may_wait=False)
    assert guarded.tick() == ["lease"]
    guarded.now += 2
    assert guarded.tick() == ["job"]


def test_a_plan_that_nothing_renews_stops_holding_jobs_back(guarded):
    guarded.submit("long", 20, 240)
    guarded.settle()
    assert isinstance(decisions(replace(guarded.snapshot(), now=guarded.now + HOUR))["long"], Grant)


def test_a_new_plan_is_due_on_any_event_and_every_half_hour():
    world = TimedWorld()
    world.submit("running", 50, 600)
    world.settle()
    snapshot = world.snapshot()
    assert not needs_new_plan(replace(snapshot, now=world.now + 29 * MINUTE))
    assert needs_new_plan(replace(snapshot, now=world.now + 30 * MINUTE))
    assert needs_new_plan(replace(snapshot, now=world.now - 1))
    for event in (lambda: world.submit("new", 60, 1), lambda: world.end("running"), lambda: world.serve("a", used=5)):
        event()
        assert needs_new_plan(world.snapshot())
        world.day = plan_day(world.snapshot())


def test_a_job_that_was_planned_before_the_driver_answered_is_planned_again():
    world = TimedWorld(kind=BoxKind.UNKNOWN)
    world.submit("render", 10, 30, gpu=1)
    world.waiters["render"] = replace(world.waiters["render"], earliest_at=world.now + HOUR)
    world.settle()
    assert world.expected("render") is None
    world.kind = BoxKind.UNIFIED
    world.settle()
    assert world.expected("render") == 60


def test_a_stream_of_urgent_work_holds_a_job_back_for_a_day_at_most():
    world = TimedWorld()
    for hour in range(30):
        world.submit(f"urgent {hour}", 40, 90, priority=10, due=(hour + 3) * 60)
        if hour == 1:
            world.submit("humble", 80, 10, priority=1)
        world.run(until=(hour + 1) * 60)
    assert 25 * 60 <= world.starts["humble"] <= 27 * 60
