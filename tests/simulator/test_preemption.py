"""Whole days with preemptible jobs, checked by the independent scorer."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostd.simulator.scenario import Scenario
from hostd.simulator.scores import score
from hostd.simulator.simulation import simulate
from tests.support import score_schedule
from tests.support.days import make_irregular_day, with_checkpoints
from tests.support.timed_world import DAY, HOUR, MINUTE

SCENARIOS = Path(__file__).parent.parent / "data/scenarios"
GRACE_S, WAKE_S = 30, 120


def job(name, gib, minutes, **rest):
    usual = {"arrival_s": 0, "priority": 5, "deadline_s": None, "slots": {}, "after": []}
    return (
        usual | {"id": name, "memory_gib": gib, "duration_s": minutes * MINUTE, "estimate_s": minutes * MINUTE} | rest
    )


def day_of(jobs, **chat):
    usual = {"name": "chat", "memory_gib": 70, "asleep_gib": 0, "wake_s": WAKE_S, "max_sleeps": 6, "requests_s": []}
    return {"horizon_s": DAY, "memory_gib": 100, "slots": {}, "services": [usual | chat] if chat else [], "jobs": jobs}


def play(day):
    scenario = Scenario.model_validate(day)
    schedule = simulate(scenario)
    assert score_schedule.broken_rules(day, asdict(schedule)) == []
    scores = score(scenario, schedule)
    assert score_schedule.score(day, asdict(schedule)).items() <= asdict(scores).items()
    return schedule, scores


def test_a_request_waits_for_the_grace_and_the_wake_and_the_job_resumes_before_its_dependant():
    jobs = [job("train", 80, 120, checkpoint_s=600), job("evaluate", 5, 10, after=["train"])]
    schedule, scores = play(day_of(jobs, requests_s=[HOUR + 300]))
    assert schedule.interrupted == {"train": [(0, HOUR + 300 + GRACE_S)]}
    assert (scores.longest_wait_s, scores.on_time) == (GRACE_S + WAKE_S, 2)
    assert schedule.starts["evaluate"] == schedule.starts["train"] + HOUR


def test_a_job_that_ends_within_its_grace_is_done():
    schedule, scores = play(day_of([job("train", 80, 60, checkpoint_s=600)], requests_s=[HOUR - 10]))
    assert (schedule.starts, schedule.interrupted, scores.longest_wait_s) == ({"train": 0}, {}, 10 + WAKE_S)


def test_a_stream_of_urgent_jobs_leaves_a_long_one_time_to_finish():
    urgent = [job(f"u{at}", 80, 5, arrival_s=at, deadline_s=at + 600, priority=10) for at in range(480, 8 * HOUR, 480)]
    schedule, _ = play(day_of([job("train", 80, 180, priority=1, checkpoint_s=1800), *urgent]))
    assert 1 <= len(schedule.interrupted["train"]) <= 8
    assert schedule.starts["train"] < 7 * HOUR


@pytest.mark.parametrize(("due_h", "waking_h"), [(8.5, 8.2), (24, 7.7)])
def test_a_loan_runs_on_into_a_habit_only_to_keep_a_deadline(due_h, waking_h):
    history_s = [day * DAY + at for day in range(-14, 0) for at in range(8 * HOUR, 22 * HOUR, 5 * MINUTE)]
    train = job("train", 80, 132, arrival_s=6 * HOUR, deadline_s=due_h * HOUR, checkpoint_s=600)
    schedule, scores = play(day_of([train], history_s=history_s, requests_s=[*range(9 * HOUR, 22 * HOUR, 600)]))
    assert schedule.sleeps["chat"][0][1] / HOUR == pytest.approx(waking_h, abs=0.05)
    assert (scores.on_time, scores.delayed) == (1, 0)


@pytest.mark.parametrize("number", [1, 4])
def test_on_the_irregular_days_chat_comes_back_at_once_and_the_work_is_done(number):
    day = json.loads((SCENARIOS / f"irregular/irregular-{number}.json").read_text())
    _, scores = play(day)
    assert scores.delayed
    assert scores.longest_wait_s <= WAKE_S + GRACE_S
    assert scores.value >= 0.85 * day["reference"]["uninterrupted"]["value"]


def test_without_preemption_an_irregular_day_delays_few_requests():
    day = json.loads((SCENARIOS / "irregular/irregular-1.json").read_text())
    _, scores = play(with_checkpoints(day, None))
    assert scores.delayed <= day["reference"]["uninterrupted"]["delayed"] / 4


@pytest.mark.long
@settings(max_examples=6)
@given(st.integers(0, 1000), st.integers(1, 12), st.integers(0, 14), st.integers(1, 12), st.booleans())
def test_any_irregular_day_keeps_the_rules(seed, bursts_a_day, history_days, max_sleeps, are_all_preemptible):
    day = with_checkpoints(make_irregular_day("training-heavy", seed, bursts_a_day, hours=(0, 24)), 600)
    [chat] = day["services"]
    chat |= {"max_sleeps": max_sleeps, "history_s": [at for at in chat["history_s"] if at >= -history_days * DAY]}
    for each in [] if are_all_preemptible else day["jobs"][::2]:
        del each["checkpoint_s"]
    _, scores = play(day)
    assert not are_all_preemptible or scores.longest_wait_s <= WAKE_S + GRACE_S
