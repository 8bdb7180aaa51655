"""Seeded days of the same kinds as tests/data/scenarios, so that the planner is not judged on those twelve alone."""

from itertools import accumulate
from math import exp
from random import Random

HOUR, DAY = 3600, 86400
KINDS = {  # GiB, minutes, slot
    "render": ((1, 4), (4, 30), "nvenc"),
    "image": ((14, 34), (5, 30), "gpu"),
    "video": ((40, 65), (12, 45), "gpu"),
    "embed": ((6, 18), (20, 90), "gpu"),
    "quantize": ((30, 70), (20, 70), "gpu"),
    "finetune": ((45, 95), (50, 200), "gpu"),
}
MIXES = {  # jobs of each kind, chat's GiB, when chat is used, the share of jobs with a deadline
    "big-model": ((6, 20, 6, 8, 4, 4), 76, "evenings", 0.2),
    "deadlines": ((8, 24, 14, 8, 9, 6), 40, "days", 0.7),
    "mixed": ((8, 24, 12, 10, 7, 6), 52, "evenings", 0.2),
    "order-only": ((0, 24, 16, 10, 12, 12), 16, "always", 0.2),
    "studio": ((20, 50, 28, 0, 0, 3), 40, "days", 0.3),
    "training-heavy": ((4, 6, 0, 4, 5, 9), 40, "evenings", 0.15),
}


def make_day(mix, seed):
    random = Random(f"{mix} {seed}")
    counts, chat_gib, habit, deadline_share = MIXES[mix]
    requests = _requests(random, habit)
    chat = {"name": "chat", "memory_gib": chat_gib, "asleep_gib": 4, "wake_s": 120}
    chat["max_sleeps"] = 0 if habit == "always" else 3
    chat["history_s"] = [at for at in requests if at < 0]
    chat["requests_s"] = [at for at in requests if 0 <= at < DAY]
    box = {"name": f"{mix}-{seed}", "horizon_s": DAY, "memory_gib": 112, "slots": {"gpu": 2, "nvenc": 2}}
    return box | {"services": [chat], "jobs": _jobs(random, counts, deadline_share)}


def make_irregular_day(mix, seed, bursts_a_day=2.5, hours=(8, 23)):
    """The same jobs, beside chat that comes in bursts at any time within `hours`."""
    day, random, requests = make_day(mix, seed), Random(f"irregular {mix} {seed}"), []
    for midnight in range(-14 * DAY, DAY, DAY):
        hour = hours[0]
        while (hour := hour + random.expovariate(bursts_a_day / (hours[1] - hours[0]))) < hours[1]:
            gaps_s = [random.expovariate(1 / 240) for _ in range(random.randint(1, 14))]
            requests += [round(midnight + hour * HOUR + at) for at in accumulate(gaps_s)]
    day["services"][0] |= {
        "max_sleeps": 12,
        "history_s": sorted(at for at in requests if at < 0),
        "requests_s": sorted(at for at in requests if 0 <= at < DAY),
    }
    return day


def with_checkpoints(day, checkpoint_s):
    """Make every job preemptible, or with None, no job."""
    jobs = [{key: value for key, value in job.items() if key != "checkpoint_s"} for job in day["jobs"]]
    return day | {"jobs": [job | {"checkpoint_s": checkpoint_s} if checkpoint_s else job for job in jobs]}


def _jobs(random, counts, deadline_share):
    kinds = [kind for kind, count in zip(KINDS, counts, strict=True) for _ in range(count)]
    random.shuffle(kinds)
    arrivals = sorted(0 if random.random() < 0.35 else random.randrange(0, 19 * HOUR, 60) for _ in kinds)
    jobs = []
    for kind, arrival_s in zip(kinds, arrivals, strict=True):
        gib, minutes, slot = KINDS[kind]
        duration_s = random.randint(*minutes) * 60
        has_deadline = random.random() < deadline_share
        images = [job["id"] for job in jobs if job["kind"] == "image"]
        jobs.append(
            {
                "id": f"j{len(jobs):02}",
                "kind": kind,
                "arrival_s": arrival_s,
                "memory_gib": random.randint(*gib),
                "slots": {slot: 1},
                "priority": random.choice([1, 1, 2, 3, 3, 5, 8, 10]),
                "deadline_s": arrival_s + duration_s + random.randrange(HOUR, 8 * HOUR, 60) if has_deadline else None,
                "after": images[-2:] if kind == "render" and random.random() < 0.5 else [],
                "estimate_s": round(duration_s * exp(random.gauss(0, 0.15))),
                "duration_s": duration_s,
            }
        )
    return jobs


def _requests(random, habit):
    """Short bursts within the same hours each day, give or take, and now and then a stray."""
    rises, sleeps = random.uniform(6, 8), random.uniform(21.5, 23)
    sessions = {
        "always": [(0, 24)],
        "days": [(rises, sleeps)],
        "evenings": [(rises, rises + 1.75), (random.uniform(16.5, 18.5), sleeps)],
    }[habit]
    requests = []
    for midnight in range(-14 * DAY, DAY, DAY):
        for start, end in sessions:
            at, until = (midnight + round((hour + random.uniform(-0.25, 0.25)) * HOUR) for hour in (start, end))
            while at < until:
                requests += range(at, at + 25 * random.randint(1, 6), 25)
                at += round(random.expovariate(1 / 660))
        if random.random() < 0.4:
            requests.append(midnight + random.randrange(DAY))
    return sorted(requests)
