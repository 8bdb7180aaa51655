"""The planner over the twelve scenarios, by the independent scorer: how near the nearest of four limits is."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from statistics import mean

from hostd.simulator.fifo import first_come
from hostd.simulator.scenario import Scenario
from hostd.simulator.simulation import simulate
from tests.support.score_schedule import broken_rules, score

SCENARIOS = sorted((Path(__file__).parent.parent / "tests/data/scenarios").glob("*.json"))
LEAST_MEAN, LEAST_EACH, MOST_DELAYED, LONGEST_S = 0.98, 0.93, 0.005, 20


def run(path):
    day = json.loads(path.read_text())
    scenario = Scenario.model_validate(day)
    started = time.perf_counter()
    schedule = asdict(simulate(scenario))
    took_s = time.perf_counter() - started
    assert not broken_rules(day, schedule)
    scores = score(day, schedule)
    of_hindsight = scores["value"] / day["reference"]["hindsight"]["value"]
    return scores | {"of_hindsight": of_hindsight, "fifo": score(day, asdict(first_come(scenario))), "took_s": took_s}


def measure(_box):
    runs = {path.stem: run(path) for path in SCENARIOS}
    lines = [
        f"{name:17} {each['of_hindsight']:.3f} of hindsight, value {each['value'] / each['fifo']['value'] - 1:+5.0%} "
        f"on FIFO, utilisation {each['fifo']['utilization']:.0%} to {each['utilization']:.0%}, {each['took_s']:.1f} s"
        for name, each in runs.items()
    ]
    ratios = [each["of_hindsight"] for each in runs.values()]
    delayed, requests = (sum(each[key] for each in runs.values()) for key in ("delayed", "requests"))
    lines.append(f"mean {mean(ratios):.3f}, least {min(ratios):.3f}, {delayed} of {requests} requests delayed")
    slowest_s = max(each["took_s"] for each in runs.values())
    shares = (
        LEAST_MEAN / mean(ratios),
        LEAST_EACH / min(ratios),
        delayed / requests / MOST_DELAYED,
        slowest_s / LONGEST_S,
    )
    return max(shares), 1, "\n    ".join(lines)
