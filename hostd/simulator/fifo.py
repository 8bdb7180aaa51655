"""The baseline: first come, first served, beside services that keep their memory all day."""

from hostd.simulator.scenario import Job, Scenario, Schedule


def first_come(scenario: Scenario) -> Schedule:
    """A job that can never fit, or whose turn comes too late for its deadline, is dropped with all that follow it."""
    schedule, now = Schedule(), 0.0
    ends_s: dict[str, float] = {}
    running: list[Job] = []
    for job in sorted(scenario.jobs, key=lambda job: job.arrival_s):
        if not _fit(scenario, [job]) or any(parent not in ends_s for parent in job.after):
            continue
        start_s = max(now, job.arrival_s, *(ends_s[parent] for parent in job.after))
        beside = sorted(running, key=lambda each: ends_s[each.id])
        while not _fit(scenario, [*beside, job]):
            start_s = max(start_s, ends_s[beside.pop(0).id])
        if start_s + job.duration_s <= scenario.due_s(job):
            now, running = start_s, [*beside, job]
            schedule.starts[job.id], ends_s[job.id] = now, now + job.duration_s
    return schedule


def _fit(scenario: Scenario, jobs: list[Job]) -> bool:
    held_gib = sum(service.memory_gib for service in scenario.services) + sum(job.memory_gib for job in jobs)
    has_slots = all(sum(job.slots.get(slot, 0) for job in jobs) <= count for slot, count in scenario.slots.items())
    return has_slots and held_gib <= scenario.memory_gib
