"""A simulated day's scores, side by side."""

from hostd.cli.drawing import print_table
from hostd.core.text import printable
from hostd.core.units import format_duration
from hostd.simulator.fifo import first_come
from hostd.simulator.scenario import Scenario, Schedule
from hostd.simulator.scores import Score, score
from hostd.simulator.simulation import simulate


def print_comparison(scenario: Scenario, planned: Schedule) -> None:
    schedules = {"FIFO": first_come(scenario)}
    if any(planned.sleeps.values()):
        schedules["planner, not lending"] = simulate(scenario.without_lending())
    schedules["planner"] = planned
    scores = {name: score(scenario, schedule) for name, schedule in schedules.items()}

    box = f"{len(scenario.jobs)} jobs in {format_duration(scenario.horizon_s)} on {scenario.memory_gib:.1f} GiB"
    print(f"{printable(scenario.name)}: {box}\n" if scenario.name else f"{box}\n")
    print_table(
        ("SCHEDULE", "VALUE", "GAIN", "UTILISATION", "ON TIME", "MEAN WAIT", "DELAYED"),
        (_row(name, each, scores["FIFO"], len(scenario.jobs)) for name, each in scores.items()),
    )
    print(
        "\nVALUE is priority x GiB x hours of the jobs that end on time. DELAYED requests found their service asleep."
    )
    own = scores["planner"]
    if own.delayed:
        print(f"The longest of those waits is {format_duration(own.longest_wait_s)}.")
    if own.interruptions:
        print(f"Interruptions: {own.interruptions}, of {printable(', '.join(planned.interrupted))}.")
    for name, sleeps in planned.sleeps.items():
        if sleeps:
            spans = ", ".join(
                f"{format_duration(asleep_s)} to {format_duration(waking_s)}" for asleep_s, waking_s in sleeps
            )
            print(f"{name} is lent from {spans}.")


def _row(name: str, own: Score, baseline: Score, jobs: int) -> tuple[str, ...]:
    return (
        name,
        f"{own.value:.1f}",
        f"{own.value / baseline.value - 1:+.0%}" if baseline.value and own is not baseline else "",
        f"{own.utilization:.1%}",
        f"{own.on_time}/{jobs}",
        format_duration(own.mean_wait_s),
        f"{own.delayed}/{own.requests}",
    )
