"""Solve the seeded days with foresight, and write hindsight.json. It needs `pip install ortools`, and some minutes.

The solver knows every arrival, every true duration and the quiet hours, and interrupts nothing. Its best schedule is
not a proven optimum.
"""

import json
from itertools import pairwise
from math import ceil
from pathlib import Path

from tests.support.days import MIXES, make_day

VALUES = Path(__file__).with_suffix(".json")
SEEDS = range(101, 107)
PROVING_S, IMPROVING_S = 4, 16
LEAST_QUIET_S = 90 * 60


def quiet_minutes(service, horizon_s):
    """The longest gaps in the day's use. A lone request is not use, so it does not shorten one."""
    times = service["requests_s"]
    used = [at for at in times if sum(abs(at - other) < LEAST_QUIET_S / 2 for other in times) > 1]
    edges = pairwise([0, *used, horizon_s + LEAST_QUIET_S])  # the night goes on past the day's end
    gaps = sorted((gap for gap in edges if gap[1] - gap[0] >= LEAST_QUIET_S), key=lambda gap: gap[0] - gap[1])
    lent = sorted((start, min(end - service["wake_s"], horizon_s)) for start, end in gaps[: service["max_sleeps"]])
    return [(ceil(start / 60), end // 60) for start, end in lent]


def best_value(day):
    from ortools.sat.python import cp_model

    model, horizon, [chat] = cp_model.CpModel(), day["horizon_s"] // 60, day["services"]
    edges = [0, *(at for gap in quiet_minutes(chat, day["horizon_s"]) for at in gap), horizon]
    uses = {name: [] for name in ("memory", *day["slots"])}
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        awake = model.new_fixed_size_interval_var(start, end - start, "")
        uses["memory"].append((awake, chat["memory_gib"] - chat["asleep_gib"]))

    awaited = {parent for job in day["jobs"] for parent in job["after"]}
    ends, runs, value = {}, {}, 0
    for job in day["jobs"]:
        length, due = job["duration_s"] // 60, min(horizon, (job["deadline_s"] or day["horizon_s"]) // 60)
        start, is_run = model.new_int_var(job["arrival_s"] // 60, horizon, ""), model.new_bool_var("")
        is_on_time = model.new_bool_var("") if job["id"] in awaited else is_run
        model.add_implication(is_on_time, is_run)
        model.add(start + length <= due).only_enforce_if(is_on_time)
        for parent in job["after"]:
            model.add_implication(is_run, runs[parent])
            model.add(start >= ends[parent]).only_enforce_if(is_run)
        interval = model.new_optional_fixed_size_interval_var(start, length, is_run, "")
        for name, amount in {"memory": job["memory_gib"], **job["slots"]}.items():
            uses[name].append((interval, amount))
        ends[job["id"]], runs[job["id"]] = start + length, is_run
        value += job["priority"] * job["memory_gib"] * length * is_on_time
    for name, capacity in {"memory": day["memory_gib"] - chat["asleep_gib"], **day["slots"]}.items():
        model.add_cumulative([each for each, _ in uses[name]], [amount for _, amount in uses[name]], capacity)
    model.maximize(value)

    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_time_in_seconds = 2, PROVING_S
    if solver.solve(model) != cp_model.OPTIMAL:
        for variable in map(model.get_int_var_from_proto_index, range(len(model.proto.variables))):
            model.add_hint(variable, solver.value(variable))
        solver.parameters.use_lns_only, solver.parameters.max_time_in_seconds = True, IMPROVING_S
        assert solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return round(solver.objective_value / 60, 1)


if __name__ == "__main__":
    values = {f"{mix} {seed}": best_value(make_day(mix, seed)) for mix in MIXES for seed in SEEDS}
    VALUES.write_text(json.dumps(values, indent=2) + "\n")
