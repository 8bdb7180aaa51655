"""How good a schedule is."""

from dataclasses import dataclass

from hostd.planner.clock import HOUR_S, MINUTE_S
from hostd.simulator.scenario import Scenario, Schedule, Service

_QUARTER_S = 15 * MINUTE_S


@dataclass(frozen=True)
class Score:
    value: float  # priority times GiB times hours, over the jobs that end by their deadline
    utilization: float  # of memory-time: running jobs, and services in the quarter hours in which they answer
    on_time: int
    mean_wait_s: float  # from arrival; a job that never starts waits until the horizon
    requests: int
    delayed: int  # the requests that found their service asleep or waking
    longest_wait_s: int  # of those
    interruptions: int


def score(scenario: Scenario, schedule: Schedule) -> Score:
    horizon_s = scenario.horizon_s
    started = [(job, schedule.starts[job.id]) for job in scenario.jobs if job.id in schedule.starts]
    on_time = [job for job, start_s in started if start_s + schedule.left_s(job) <= scenario.due_s(job)]
    first_starts = schedule.starts | {job_id: runs[0][0] for job_id, runs in schedule.interrupted.items()}
    waits_s = [max(0, first_starts.get(job.id, horizon_s) - job.arrival_s) for job in scenario.jobs]
    busy = sum(job.memory_gib * min(schedule.left_s(job), horizon_s - start_s) for job, start_s in started)
    delays_s: list[float] = []
    for service in scenario.services:
        away = [(asleep_s, waking_s + service.wake_s) for asleep_s, waking_s in schedule.sleeps.get(service.name, [])]
        answered = [at for at in service.requests_s if not any(start <= at < end for start, end in away)]
        delays_s += [end - at for at in service.requests_s for start, end in away if start <= at < end]
        busy += _serving_gib_s(service, answered, away)
    return Score(
        value=round(sum(job.priority * job.memory_gib * job.duration_s for job in on_time) / HOUR_S, 1),
        utilization=round(busy / (scenario.memory_gib * horizon_s), 4),
        on_time=len(on_time),
        mean_wait_s=round(sum(waits_s) / max(1, len(waits_s)), 1),
        requests=sum(len(service.requests_s) for service in scenario.services),
        delayed=len(delays_s),
        longest_wait_s=round(max(delays_s, default=0)),
        interruptions=sum(map(len, schedule.interrupted.values())),
    )


def _serving_gib_s(service: Service, answered: list[float], away: list[tuple[float, float]]) -> float:
    quarters = {at - at % _QUARTER_S for at in answered}
    away_s = sum(max(0, min(at + _QUARTER_S, end) - max(at, start)) for at in quarters for start, end in away)
    return service.memory_gib * (len(quarters) * _QUARTER_S - away_s)
