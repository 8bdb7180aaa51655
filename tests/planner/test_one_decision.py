"""On seeded random boxes: `fit` foretells the answer, and the length of the queue changes none."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from hostd.core.claims import HOST, Claim, Grant, Rank
from hostd.core.jobs import ServiceUse
from hostd.core.reasons import BeingPlanned, Evicting, MemoryFalling, Reason
from hostd.core.units import GIB
from hostd.daemon.admission.fit import judge
from hostd.daemon.admission.queue import Queue
from hostd.daemon.events import Events
from hostd.planner.admit.plan import plan
from hostd.planner.forecast.durations import Forecast
from hostd.planner.snapshot import ServiceStanding
from hostd.planner.waiter import Start, Waiter
from tests.support.timed_world import TimedWorld
from tests.support.world import host

pytestmark = pytest.mark.long

SEEDS = range(100)


def any_claim(random, *, has_cards):
    gib = random.choice([random.uniform(0.1, 4), random.uniform(4, 40), random.uniform(40, 100)])
    slots = random.choice([{}, {}, {"gpu": 1}, {"cpu_encode": 1}])
    on_card_gib = random.uniform(1, 26) if has_cards and "gpu" in slots else 0
    return Claim(round(gib * GIB), round(on_card_gib * GIB), slots, may_use_floor="cpu_encode" in slots)


def any_job(random, key, rank, *, has_cards):
    forecast = random.choice([None, Forecast(random.uniform(10, 7200))])
    service = random.choice([None] * 5 + [ServiceUse("images", {"flux": 12 * GIB})])
    claim = any_claim(random, has_cards=has_cards)
    return Waiter(key, key, claim, rank, is_job=True, forecast=forecast, service=service)


def any_snapshot(random):
    """A box some way into its day, with a plan, and then whatever else can hold work up."""
    world = TimedWorld(cards=random.choice([(), (), (24, 16)]))
    if random.random() < 0.6:
        world.lendable("chat", 50)
    for number in range(random.randrange(14)):
        terms = {"due": random.choice([None, None, random.randint(30, 600)]), "priority": random.randint(2, 10)}
        estimate = random.choice([None, random.randint(1, 120)])
        world.submit(f"old {number}", random.randint(1, 85), estimate, takes=random.randint(1, 200), **terms)
    world.run(until=random.uniform(0, 60))
    if world.lenders and random.random() < 0.4:
        world.request("chat")
    if random.random() < 0.1:
        world.serve("other", used=2, share=10, peak=5, starting=True)
    for number in range(random.randrange(120)):
        rank = Rank(random.randint(2, 10), world.now - random.choice([1, 100, 100, 90_000]) - random.random())
        world.waiters[f"new {number}"] = any_job(random, f"new {number}", rank, has_cards=bool(world.cards))
    images = ServiceStanding(loaded=host(random.uniform(0, 20)), kept_models=frozenset({"flux"}), has_leftovers=True)
    world.standings = {"images": random.choice([images, ServiceStanding("is asleep")]), "big": ServiceStanding()}
    if random.random() < 0.1:
        world.waiters["big"] = Waiter("big", "big", Claim(), Rank(10, world.now), growth=Start("big", host(40)))
    snapshot = world.snapshot()
    pool = replace(snapshot.ledger.pools[HOST], free_bytes=random.choice([100, 100, 1]) * GIB)
    return replace(
        snapshot,
        ledger=replace(snapshot.ledger, pools=snapshot.ledger.pools | {HOST: pool}),
        is_paused=random.random() < 0.1,
        alarm=MemoryFalling(GIB, GIB) if random.random() < 0.1 else None,
        can_evict=True,
    )


def without_grants(snapshot):
    """Return it as a round leaves it, if the jobs that fit had all been cancelled."""
    while going := {key for key, each in plan(snapshot).decisions.items() if isinstance(each, Grant | Evicting)}:
        snapshot = replace(snapshot, waiters=[each for each in snapshot.waiters if each.key not in going])
    return snapshot


class Answers(dict):
    def admit(self, waiter, grant):
        self[waiter.key] = grant

    def refuse(self, waiter, reason):
        self[waiter.key] = reason


def answer_to(waiter, snapshot):
    """Go through the daemon's own queue, for a round and for the one after any eviction."""
    queue, answers = Queue(Events()), Answers()
    for each in (*snapshot.waiters, waiter):
        queue.put(each, answers)
    for evictions in ({}, {waiter.key: True}):
        with queue.round():
            line = queue.line(snapshot.day, snapshot.now)
            decided = plan(replace(snapshot, waiters=line, evictions=evictions), explain=[waiter] * waiter.is_job)
            queue.carry_out(decided)
        if waiter.key not in decided.evict:
            break
    return answers.get(waiter.key) or queue.reason(waiter.key)


@pytest.mark.parametrize("is_job", [False, True], ids=["lease", "job"])
def test_fit_foretells_the_answer(is_job):
    seen = Counter()
    for seed in SEEDS:
        random = Random(seed)
        snapshot = any_snapshot(random)
        for each in (snapshot, without_grants(snapshot)):
            claim = any_claim(random, has_cards=len(each.ledger.pools) > 1)
            parent_id = random.choice([None, None, None, *each.ledger.leases])
            fit = judge(claim, each, parent_id)
            asker = Waiter("asker", "asker", claim, Rank(5, each.now), is_job, parent_id, is_job=is_job)
            answer = answer_to(asker, each)
            if isinstance(answer, BeingPlanned):  # it fits, and the day's plan has yet to say when a job may go
                assert is_job
                continue
            assert fit["reason"] == (answer.describe() if isinstance(answer, Reason) else None), seed
            assert fit["verdict"] == ("now" if isinstance(answer, Grant) else "never" if answer.is_final else "later")
            seen[answer.code if isinstance(answer, Reason) else "granted"] += 1
    assert seen.keys() >= {"granted", "paused", "memory_falling", "behind", "needs_memory", "too_large"}, seen


def test_passing_over_groups_changes_no_decision():
    passed_over = 0
    for seed in SEEDS:
        snapshot = any_snapshot(Random(seed))
        quick, whole = plan(snapshot), plan(snapshot, explain=snapshot.waiters)
        assert quick.decisions.items() <= whole.decisions.items(), seed
        assert not any(
            isinstance(whole.decisions[key], Grant) for key in whole.decisions.keys() - quick.decisions.keys()
        )
        assert replace(quick, decisions={}) == replace(whole, decisions={}), seed
        passed_over += len(whole.decisions) - len(quick.decisions)
    assert passed_over > 10 * len(SEEDS)


def test_the_one_job_of_a_group_that_is_short_enough_passes_the_first_in_line():
    world = TimedWorld()
    world.submit("running", 50, 60)
    world.tick()
    world.submit("first", 90, 60)
    for name, minutes in (("long", 600), ("longer", 900), ("short", 5)):
        world.submit(name, 10, minutes)
    assert [key for key, each in plan(world.snapshot()).decisions.items() if isinstance(each, Grant)] == ["short"]


def test_any_number_of_jobs_behind_it_change_no_waiters_decision():
    for seed in SEEDS[:25]:
        random = Random(seed)
        snapshot = any_snapshot(random)
        before = plan(snapshot, explain=snapshot.waiters).decisions
        for count in (1, 60, 600):
            behind = [
                replace(any_job(random, f"last {number}", Rank(1, snapshot.now), has_cards=False), service=None)
                for number in range(count)
            ]
            longer = replace(snapshot, waiters=[*snapshot.waiters, *behind])
            granted = {key for key, each in plan(longer).decisions.items() if isinstance(each, Grant)}
            assert granted & before.keys() == {key for key, each in before.items() if isinstance(each, Grant)}, seed
            assert before.items() <= plan(longer, explain=snapshot.waiters).decisions.items(), seed


@pytest.mark.parametrize(
    ("jobs", "granted"),
    [
        ([(30, None)] * 999 + [(17, None)], ["999"]),
        ([(30, None)] * 500 + [(21, None)] + [(30, None)] * 499, []),
        ([(29, 60)] + [(8, 900), (15.9, 1)] * 500, []),
    ],
    ids=["one fits", "one can wait for running work", "the small are long and the short are large"],
)
def test_few_of_a_long_line_are_decided_whatever_it_holds(jobs, granted):
    world = TimedWorld(others=61 if len(jobs) == 1000 else 55)
    world.submit("running", 10 if len(jobs) == 1000 else 20, 60)
    world.tick()
    for number, (gib, minutes) in enumerate(jobs):
        forecast = minutes and Forecast(minutes * 60)
        rank, claim = Rank(5, world.now + number), Claim(round(gib * GIB))
        world.waiters[str(number)] = Waiter(str(number), "", claim, rank, is_job=True, forecast=forecast)
    decided = plan(replace(world.snapshot(), day=None)).decisions
    assert [key for key, each in decided.items() if isinstance(each, Grant)] == granted
    assert len(decided) < 5
