"""The time to plan a day of 100 jobs, in seconds, and how many times as long 1,000 take."""

import time
from random import Random
from statistics import median

from hostd.planner.day.plan import plan_day
from tests.support.days import KINDS
from tests.support.timed_world import TimedWorld, habit

SEEDS = 7


def snapshot_of(jobs, seed):
    """The hard case: the jobs all but fill the day, so each has to be placed, and deadlines and loans are at stake."""
    random = Random(seed)
    world = TimedWorld(total_gib=120, floor=8)
    world.lendable("chat", 48, demand=habit((7, 9), (18, 22)), swap_limit=3)
    for number in range(jobs):
        gib, minutes, slot = random.choice(list(KINDS.values()))
        world.submit(
            str(number),
            random.randint(*gib),
            random.uniform(*minutes) * 50 / jobs,
            priority=random.randint(1, 10),
            due=random.uniform(60, 24 * 60) if random.random() < 0.5 else None,
            after=[str(random.randrange(number))] if number and random.random() < 0.1 else [],
            **{slot: 1},
        )
    return world.snapshot()


def planning_s(jobs, seed):
    snapshot = snapshot_of(jobs, seed)
    started = time.perf_counter()
    plan_day(snapshot)
    return time.perf_counter() - started


def measure(_box):
    times_s = [planning_s(100, seed) for seed in range(SEEDS)]
    return max(times_s), 0.2, f"the slowest of {SEEDS} queues; the median took {median(times_s) * 1000:.0f} ms"


def measure_growth(_box):
    pairs_s = [(planning_s(100, seed), planning_s(1000, seed)) for seed in range(SEEDS)]
    few_s, many_s = map(median, zip(*pairs_s, strict=True))
    return many_s / few_s, 15, f"medians of {SEEDS} queues: {few_s * 1000:.0f} ms and {many_s * 1000:.0f} ms"
