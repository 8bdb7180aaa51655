import json
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from hostd.core.claims import HOST, Claim, Rank
from hostd.core.jobs import Job, Work
from hostd.core.units import GIB
from hostd.errors import NotFoundError
from hostd.planner.lenders import Lender
from hostd.simulator.fifo import first_come
from hostd.simulator.history import scenario_from_history
from hostd.simulator.scenario import Scenario
from hostd.simulator.scores import score
from hostd.simulator.simulation import simulate
from tests.support import score_schedule
from tests.support.days import make_day
from tests.support.timed_world import DAY, HOUR, MIDNIGHT, requests_between
from tests.support.world import World

SCENARIOS = Path(__file__).parent.parent / "data/scenarios"
NOON = 12 * HOUR


def given_day(name):
    return json.loads((SCENARIOS / f"{name}.json").read_text())


@pytest.mark.parametrize("name", ["big-model-2", "deadlines-2", "mixed-1", "training-heavy-1"])
def test_the_planner_comes_near_hindsight_and_both_scorers_agree(name):
    day = given_day(name)
    scenario = Scenario.model_validate(day)
    schedule = simulate(scenario)
    scores = score_schedule.score(day, asdict(schedule))
    assert score_schedule.broken_rules(day, asdict(schedule)) == []
    assert scores["value"] >= 0.93 * day["reference"]["hindsight"]["value"]
    assert scores["delayed"] <= 1
    assert scores.items() <= asdict(score(scenario, schedule)).items()
    assert score(scenario, first_come(scenario)).value == day["reference"]["fifo"]["value"]


@pytest.mark.parametrize("seed", range(4))
def test_other_days_break_no_rule_and_beat_fifo(seed):
    day = make_day("training-heavy", seed)
    day["services"][0]["requests_s"] += [2 * HOUR, NOON]  # while it is likely to be lent
    scenario = Scenario.model_validate(day)
    planned, fifo = simulate(scenario), first_come(scenario)
    assert score_schedule.broken_rules(day, asdict(planned)) == score_schedule.broken_rules(day, asdict(fifo)) == []
    assert score(scenario, planned).value > score(scenario, fifo).value


def test_the_afternoon_changes_nothing_in_the_morning():
    def morning(schedule):
        sleeps = [at for span in schedule.sleeps["chat"] for at in span if at < NOON]
        return {job_id: at for job_id, at in schedule.starts.items() if at < NOON}, sleeps

    day = given_day("mixed-2")
    before = simulate(Scenario.model_validate(day))
    for job in day["jobs"]:
        if before.starts.get(job["id"], DAY) + job["duration_s"] > NOON:
            job["duration_s"] *= 2
        if job["arrival_s"] > NOON:
            job |= {"arrival_s": NOON + (job["arrival_s"] - NOON) / 2, "priority": 10}
    chat = day["services"][0]
    chat["requests_s"] = [at for at in chat["requests_s"] if at < NOON] + list(range(NOON, DAY, 600))
    after = simulate(Scenario.model_validate(day))
    assert morning(after) == morning(before)
    assert len(morning(before)[0]) > 20
    assert after != before


def past_job(number, gib, hour, **claim):
    at = MIDNIGHT + hour * HOUR
    work = Work(["true"], Claim(gib * GIB, **claim), "given", "/")
    times = {"started_at": at, "finished_at": at + HOUR, "forecast": (HOUR, 0)}
    return Job(str(number), "command", "job", Rank(5, at), work, **times)


def test_a_replay_of_history_shows_what_lending_would_gain():
    world = World()
    world.serve("chat", used=70)
    chat = Lender("chat", Counter({HOST: 70 * GIB}))
    past = [past_job(1, 5, -30), past_job(2, 10, 9), past_job(3, 60, 10), past_job(4, 1, 10, is_lasting=True)]
    past[2] = replace(past[2], after=["1", "2"])
    requests = {"chat": requests_between((8, 22), days=range(-14, 1))}
    scenario = scenario_from_history(past, world.ledger, [chat], requests)
    assert (scenario.memory_gib, [(job.id, job.after) for job in scenario.jobs]) == (90, [("2", []), ("3", ["2"])])
    scenario = Scenario.model_validate_json(json.dumps(scenario.model_dump()))
    assert simulate(scenario.without_lending()).starts == {"2": 0}
    assert simulate(scenario).starts == {"2": 0, "3": 13.25 * HOUR}


def test_a_replay_never_sums_cards():
    past = [past_job(1, 5, 0), past_job(2, 5, 0, gpu_memory_bytes=20 * GIB)]
    scenario = scenario_from_history(past, World(cards=(16, 24)).ledger, [], {})
    assert (scenario.memory_gib, [job.memory_gib for job in scenario.jobs]) == (24, [20])


def test_an_empty_history_says_so():
    with pytest.raises(NotFoundError, match="nothing to replay"):
        scenario_from_history([], World().ledger, [], {})
