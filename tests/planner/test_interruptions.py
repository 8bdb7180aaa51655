"""Whom `plan` interrupts, and what it tells the owner of getting a service back."""

from dataclasses import replace

import pytest

from hostd.core.claims import HOST, Claim, Grant, Rank
from hostd.core.reasons import Interrupting, ReadingMissing
from hostd.core.swaps import Cause
from hostd.core.units import GIB
from hostd.planner.admit.plan import plan
from hostd.planner.recalls import Absence, Holder, absence, recall
from hostd.planner.runs import Preemptible
from hostd.planner.snapshot import ServiceStanding
from hostd.planner.waiter import Load, Start, Waiter
from tests.support.timed_world import HOUR, MIDNIGHT, MINUTE, TimedWorld, habit
from tests.support.world import host

TERMS = Preemptible()


def lent_to(*jobs, minutes=120):
    """Chat has lent its 60 GiB of 90 for ten minutes. A job is its name, GiB, priority and terms."""
    world = TimedWorld()
    world.lendable("chat", 60, demand=habit((8, 22)))
    for name, gib, priority, terms in jobs:
        world.submit(name, gib, minutes, priority=priority, terms=terms)
    world.run(until=10)
    assert len(world.leases) == len(jobs)
    return world


def want_chat(world):
    world.request("chat")
    world.standings["chat"] = ServiceStanding(is_released=True)
    world.waiters["chat"] = Waiter("chat", "chat", Claim(), Rank(5, world.now), growth=Start("chat", host(60)))
    return world.snapshot()


def tell_to_stop(world, name):
    world.runs[name] = replace(world.runs[name], stopping_since=world.now)


def test_a_request_interrupts_at_once_without_waiting_for_a_new_day_plan():
    world = lent_to(("train", 80, 10, TERMS))
    decided = plan(want_chat(world))
    assert str(decided.interrupt["train"]) == "interrupted to make room for chat"
    assert decided.decisions["chat"] == Interrupting(("job train (train)",), world.now + 30)


def test_a_request_does_not_respect_the_time_in_which_jobs_must_leave_it_alone():
    assert plan(want_chat(lent_to(("train", 80, 5, Preemptible(interruptions=9))))).interrupt.keys() == {"train"}


@pytest.mark.parametrize("growth", [Start("chat", host(5)), Load("chat", HOST, 0, 100 * GIB)], ids=["start", "load"])
def test_while_free_memory_is_unknown_a_service_waits_and_interrupts_nothing(growth):
    world = lent_to(("train", 80, 5, TERMS))
    want_chat(world)
    world.waiters["chat"] = replace(world.waiters["chat"], growth=growth)
    unread = replace(world.ledger, pools={HOST: replace(world.ledger.pools[HOST], available_bytes=None)})
    decided = plan(replace(world.snapshot(), ledger=unread))
    assert (decided.decisions["chat"], decided.interrupt) == (ReadingMissing("/proc"), {})


def test_the_owner_is_named_as_the_cause():
    snapshot = want_chat(lent_to(("train", 80, 5, TERMS)))
    pinned = replace(snapshot, pinned_until={"chat": snapshot.now + HOUR})
    assert plan(pinned).interrupt["train"].cause is Cause.OWNER


@pytest.mark.parametrize(
    ("jobs", "interrupted"),
    [
        ([("a", 80, 5, None)], set()),
        ([("a", 25, 9, TERMS), ("b", 25, 1, TERMS)], {"b"}),  # the cheaper
        ([("a", 28, 9, TERMS), ("b", 14, 1, TERMS), ("c", 14, 1, TERMS)], {"a"}),  # the fewest
        ([("a", 25, 5, TERMS), ("b", 25, 5, replace(TERMS, resumes=False))], {"a"}),  # the one that keeps its work
        ([("a", 40, 5, TERMS), ("b", 40, 5, TERMS)], {"a", "b"}),
        ([("a", 50, 5, None), ("b", 20, 1, TERMS)], set()),  # it would gain nothing until the other ends
    ],
)
def test_no_more_is_interrupted_than_makes_the_room(jobs, interrupted):
    assert plan(want_chat(lent_to(*jobs))).interrupt.keys() == interrupted


def test_a_job_that_is_stopping_is_not_told_again_and_no_other_stops_in_its_place():
    world = lent_to(("a", 25, 9, TERMS), ("b", 25, 1, TERMS))
    tell_to_stop(world, "a")
    decided = plan(want_chat(world))
    assert not decided.interrupt
    assert decided.decisions["chat"].jobs == ("job a (a)",)


def test_the_interrupted_job_does_not_get_the_memory_back_before_the_service():
    world = lent_to(("train", 80, 10, TERMS))
    want_chat(world)
    world.end("train")
    world.submit("train", 80, 120, priority=10, terms=Preemptible(interruptions=1))
    granted = [key for key, each in plan(world.snapshot()).decisions.items() if isinstance(each, Grant)]
    assert granted == ["chat"]


def test_a_pinned_service_is_not_lent_until_its_time_is_up():
    class Pinned(TimedWorld):
        def snapshot(self):
            return replace(super().snapshot(), pinned_until={"chat": MIDNIGHT + HOUR})

    world = Pinned()
    world.lendable("chat", 60, demand=habit((8, 22)))
    world.submit("train", 80, 30, terms=TERMS)
    world.run()
    assert world.starts == {"train": 60}


@pytest.mark.parametrize(
    ("terms", "newcomer", "is_interrupted"),
    [
        (TERMS, {"priority": 8}, True),
        (TERMS, {"priority": 7}, False),
        (TERMS, {"priority": 4, "due": 90}, True),
        (TERMS, {"priority": 4, "due": 12 * 60}, False),  # it can wait
        (TERMS, {"priority": 4, "due": 20}, False),  # it is too late in any case
        (None, {"priority": 10, "due": 90}, False),
        (Preemptible(interruptions=1), {"priority": 10}, False),  # it has run for under 15 minutes
    ],
)
def test_a_job_interrupts_only_for_a_clear_gain(terms, newcomer, is_interrupted):
    world = TimedWorld()
    world.submit("long", 80, 180, terms=terms)
    world.run(until=10)
    world.submit("new", 80, 60, **newcomer)
    world.settle()
    causes = {job_id: each.cause for job_id, each in plan(world.snapshot()).interrupt.items()}
    assert causes == ({"long": Cause.JOB} if is_interrupted else {})


def test_a_recall_names_what_is_interrupted_and_what_must_be_awaited():
    world = lent_to(("fixed", 40, 5, None), ("train", 40, 5, TERMS), ("small", 5, 5, None))
    found = recall(want_chat(world), "chat")
    assert [each.job_id for each in found.interrupted] == ["train"]
    assert found.awaited == (Holder("fixed", "fixed", pytest.approx(MIDNIGHT + 120 * MINUTE), is_guess=True),)


@pytest.mark.parametrize(
    ("job", "wait_s", "is_guess"),
    [
        ({"estimate": 120, "terms": TERMS}, 30 + 60, False),
        ({"estimate": 120, "timeout": 100}, 101 * MINUTE, False),
        ({"estimate": 120}, pytest.approx(168 * MINUTE, abs=MINUTE), True),
        ({}, None, True),
    ],
)
def test_a_job_is_told_how_long_it_may_keep_a_service_away(job, wait_s, is_guess):
    world = TimedWorld(12 * 60)
    world.lendable("chat", 60, demand=habit((8, 22)))
    world.request("chat")
    world.submit("train", 80, **job)
    world.submit("small", 5, 10)
    world.settle()
    assert absence(world.snapshot(), world.waiters["train"]) == Absence("chat", wait_s, is_guess)
    assert "small" not in world.day.borrowers
