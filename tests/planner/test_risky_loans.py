"""Who may borrow when a request may well come."""

from random import Random

import pytest

from hostd.planner.forecast.demand import learn_demand
from hostd.planner.runs import Preemptible
from tests.support.timed_world import DAY, HOUR, MIDNIGHT, TimedWorld, habit

NOON = 12 * 60
PREEMPTIBLE = {"terms": Preemptible()}


def irregular_use():
    """Two short bursts a day, at any time from 08:00 to 22:00. No time of day has many requests."""
    random = Random(0)
    bursts = (
        MIDNIGHT + day * DAY + random.randrange(8 * HOUR, 22 * HOUR) for day in range(-14, 0) for _ in ("one", "two")
    )
    return learn_demand([at + later for at in bursts for later in (0, 60)], MIDNIGHT - 14 * DAY, MIDNIGHT)


def beside_chat(at, demand, **terms):
    world = TimedWorld(at)
    world.lendable("chat", 70, demand=demand, **terms)
    return world


@pytest.mark.parametrize(
    ("job", "starts_at_once"),
    [
        ({"estimate": 120}, False),
        ({}, False),
        ({"estimate": 120, **PREEMPTIBLE}, True),
        ({"estimate": 5}, True),
        ({"timeout": 10}, True),
    ],
)
def test_a_gap_between_stray_bursts_is_only_for_jobs_that_give_way_soon(job, starts_at_once):
    world = beside_chat(NOON, irregular_use())
    world.submit("job", 80, **job, takes=5)
    world.run()
    assert world.starts["job"] == NOON if starts_at_once else world.starts["job"] >= 22 * 60


def test_a_long_job_does_not_slip_into_a_loan_that_was_made_for_a_preemptible_one():
    world = beside_chat(NOON, irregular_use())
    world.submit("train", 30, 240, **PREEMPTIBLE)
    world.submit("fixed", 30, 120, priority=9)
    world.run(until=20 * 60)
    assert world.starts == {"train": NOON}


def test_a_preemptible_job_leaves_a_daily_habit_alone():
    world = beside_chat(9 * 60, habit((8, 22)))
    world.submit("train", 80, 60, **PREEMPTIBLE)
    for minute in range(9 * 60, 22 * 60, 30):
        world.run(until=minute)
        world.request("chat")
    world.run()
    assert world.starts == {"train": 22 * 60 + 15}


def test_it_borrows_on_a_day_when_the_habit_does_not_come_about():
    world = beside_chat(9 * 60, habit((8, 22)))
    world.submit("train", 80, 60, **PREEMPTIBLE)
    world.run()
    assert 9 * 60 < world.starts["train"] <= 10 * 60


@pytest.mark.parametrize(("swaps", "starts_at_once"), [(1, False), (6, True)])
def test_the_last_swap_is_saved_for_the_quiet_hours(swaps, starts_at_once):
    world = beside_chat(NOON, irregular_use(), swap_limit=swaps)
    world.submit("train", 80, 60, **PREEMPTIBLE)
    world.run()
    assert world.starts["train"] == NOON if starts_at_once else world.starts["train"] >= 22 * 60


def test_the_owners_hours_are_open_to_any_job():
    world = beside_chat(NOON, irregular_use(), hours=[(12 * HOUR, 16 * HOUR)])
    world.submit("job", 80, 120)
    world.run()
    assert world.starts == {"job": NOON}
