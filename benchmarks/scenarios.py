"""The planner over whole days, by the independent scorer. Each figure says how near the nearest of its limits is."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from statistics import mean

from benchmarks.hindsight import VALUES
from hostd.simulator.fifo import first_come
from hostd.simulator.scenario import Scenario
from hostd.simulator.simulation import simulate
from tests.support.days import make_day, with_checkpoints
from tests.support.score_schedule import broken_rules, score

FOLDER = Path(__file__).parent.parent / "tests/data/scenarios"
CHECKPOINT_S = 600
MOST_DELAYED, LONGEST_SIMULATION_S = 0.005, 20
LEAST_OF_UNINTERRUPTED, LONGEST_WAIT_BEYOND_WAKE_S = 0.85, 90


def twelve(_box):
    return against_hindsight(days_in(FOLDER), None, least_mean=0.98, least_each=0.93)


def twelve_preemptible(_box):
    return against_hindsight(days_in(FOLDER), CHECKPOINT_S, least_mean=0.99, least_each=0.93)


def seeded(_box):
    return against_hindsight(seeded_days(), None, least_mean=0.976, least_each=0.81)


def seeded_preemptible(_box):
    return against_hindsight(seeded_days(), CHECKPOINT_S, least_mean=0.99, least_each=0.93)


def irregular(_box):
    lines, shares = [], []
    for day in days_in(FOLDER / "irregular"):
        own, before = run(day), day["reference"]["uninterrupted"]
        runs = {"0.2.0": before, "none preemptible": run(with_checkpoints(day, None)), "all preemptible": own}
        lines += [
            f"{day['name']}, {label:17} value {each['value']:6.0f}, {each['delayed']:2} of {each['requests']} "
            f"requests delayed, the longest by {each['longest_wait_s']} s"
            for label, each in runs.items()
        ]
        shares.append(LEAST_OF_UNINTERRUPTED * before["value"] / own["value"])
        shares.append(own["longest_wait_s"] / (day["services"][0]["wake_s"] + LONGEST_WAIT_BEYOND_WAKE_S))
    return max(shares), 1, "\n    ".join(lines)


def days_in(folder):
    return [json.loads(path.read_text()) | {"name": path.stem} for path in sorted(folder.glob("*.json"))]


def seeded_days():
    return [
        make_day(key.split()[0], int(key.split()[1])) | {"reference": {"hindsight": {"value": value}}}
        for key, value in json.loads(VALUES.read_text()).items()
    ]


def run(day):
    scenario = Scenario.model_validate(day)
    started = time.perf_counter()
    schedule = asdict(simulate(scenario))
    took_s = time.perf_counter() - started
    assert not broken_rules(day, schedule)
    return score(day, schedule) | {"fifo": score(day, asdict(first_come(scenario))), "took_s": took_s}


def against_hindsight(days, checkpoint_s, least_mean, least_each):
    runs = [run(with_checkpoints(day, checkpoint_s)) for day in days]
    ratios = [each["value"] / day["reference"]["hindsight"]["value"] for day, each in zip(days, runs, strict=True)]
    lines = [
        f"{day['name']:18} {ratio:.3f} of hindsight, value {each['value'] / each['fifo']['value'] - 1:+5.0%} "
        f"on FIFO, utilisation {each['fifo']['utilization']:.0%} to {each['utilization']:.0%}, {each['took_s']:.1f} s"
        for day, each, ratio in zip(days, runs, ratios, strict=True)
    ]
    delayed, requests = (sum(each[key] for each in runs) for key in ("delayed", "requests"))
    lines.append(f"mean {mean(ratios):.3f}, least {min(ratios):.3f}, {delayed} of {requests} requests delayed")
    shares = (
        least_mean / mean(ratios),
        least_each / min(ratios),
        delayed / requests / MOST_DELAYED,
        max(each["took_s"] for each in runs) / LONGEST_SIMULATION_S,
    )
    return max(shares), 1, "\n    ".join(lines)
