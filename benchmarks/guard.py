"""In how many of 20 runs a job that grows by 1 GiB a second reaches `critical`, or its neighbour is harmed."""

from hostd.core.units import format_size
from tests.support.box import settle_memory
from tests.support.runaway import run_away, start_with_room

RUNS = 20


def measure(box):
    critical_bytes, margins_bytes, failures = start_with_room(box), [], 0
    for _ in range(RUNS):
        settle_memory()
        runaway, neighbour, least_bytes = run_away(box)
        margins_bytes.append(least_bytes - critical_bytes)
        failures += (runaway["outcome"], neighbour["outcome"]) != (
            "stopped",
            "succeeded",
        ) or least_bytes <= critical_bytes
    least, most = (format_size(pick(margins_bytes)) for pick in (min, max))
    return failures, 0, f"{RUNS} runs from 3 GiB above critical; the lowest point was {least} to {most} above it"
