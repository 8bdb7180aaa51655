"""The daemon with a long queue, beside many processes, and with a long history."""

import time
from contextlib import closing
from dataclasses import replace
from random import Random
from statistics import median, quantiles

import psutil

from hostd.core.units import MIB
from hostd.store.database import Store
from tests.support.box import Box, until_exists
from tests.support.nvml import FakeNvml, build_library

QUEUED_JOBS = 1000
BYSTANDERS = 500
SHORT_HISTORY_JOBS = 1000
IDLE_S = 30


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def summary(times_s):
    return f"{median(times_s) * 1000:.2f} ms (9 in 10 within {quantiles(times_s, n=10)[-1] * 1000:.1f} ms)"


def lease(box):
    """/healthz is timed first, because the work that follows a grant would slow it and so flatter the ratio."""
    random = Random(0)

    def timed(*request):
        time.sleep(random.uniform(0.05, 0.15))
        started = time.perf_counter()
        reply = box.request(*request)
        taken_s = time.perf_counter() - started
        assert reply.status < 300, reply
        if reply.status == 201:
            box.client.release(reply.body["id"])
        return taken_s

    box.start(slots={"gpu": 1}).submit(until_exists(box.folder / "never"), gpu=True)
    units = [
        {"command": ["true"], "gpu": True, "memory": f"{random.randint(16, 512)}MiB", "estimate": random.randint(9, 99)}
        for _ in range(QUEUED_JOBS)
    ]
    box.client.batch(units)
    box.client.plan()
    health_s = [timed("GET", "/healthz") for _ in range(100)]
    lease_s = [timed("POST", "/v1/leases", {"name": "small", "memory": "1MiB"}) for _ in range(100)]
    assert len(box.client.jobs(state="queued", limit=QUEUED_JOBS)["jobs"]) == QUEUED_JOBS
    box.kill_daemon()  # sooner than cancelling each
    (box.folder / "never").touch()
    return median(lease_s) / median(health_s), 5, f"medians of 100: {summary(lease_s)} against {summary(health_s)}"


def idle_processes(box):
    """Return the daemon and its helpers, on a stand-in GB10, once it has run a job and has nothing to do."""
    box.env |= FakeNvml(build_library(box.folder), box.folder / "nvml").env
    for _ in range(BYSTANDERS):
        box.spawn(["sleep", "600"])
    box.start().client.wait(box.submit(["true"]))
    time.sleep(2)
    daemon = psutil.Process(box.daemon.pid)
    return [daemon, *daemon.children(recursive=True)]


def idle_memory(box):
    """The helpers map the same Python as the daemon, so only their private pages add to its resident ones."""
    daemon, *helpers = (process.memory_full_info() for process in idle_processes(box))
    resident = " + ".join(f"{each.rss / MIB:.1f}" for each in (daemon, *helpers))
    account = f"MiB; the RSS of the daemon and of each helper, with shared pages in every one: {resident}"
    return (daemon.rss + sum(each.uss for each in helpers)) / MIB, 80, account


def idle_cpu(box):
    def used_s():
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    processes = idle_processes(box)
    time.sleep(60)  # young processes are looked at more often, and a box's own are old
    before_s = used_s()
    time.sleep(IDLE_S)
    return (used_s() - before_s) / IDLE_S * 100, 1, f"% of a core over {IDLE_S} s, beside {BYSTANDERS} processes"


def give_history(box, jobs):
    """Run one job, and store copies of its record."""
    box.start().client.wait(box.submit(["true"]))
    box.kill_daemon()
    with closing(Store(box.state / "hostd.db")) as store, store.transaction(survives_power_cut=False):
        real = store.job("1")
        for _ in range(jobs - 1):
            store.add_job(lambda job_id: replace(real, id=job_id))
    assert box.restart().client.job("1"), "the history was pruned"


def growth(box, time_of, rounds):
    (box.folder / "long").mkdir()
    with closing(Box(box.folder / "long")) as long:
        give_history(box, SHORT_HISTORY_JOBS)
        give_history(long, 10 * SHORT_HISTORY_JOBS)
        pairs_s = [(time_of(box), time_of(long)) for _ in range(rounds)]
    short_s, long_s = map(median, zip(*pairs_s, strict=True))
    account = f"{short_s * 1000:.1f} ms with {SHORT_HISTORY_JOBS} jobs, {long_s * 1000:.1f} ms with ten times as many"
    return long_s / short_s, 2, f"medians of {rounds}: {account}"


def listing(box):
    return growth(box, lambda each: seconds(each.client.jobs), rounds=100)


def start_up(box):
    def restart_s(each):
        each.kill_daemon()
        return seconds(each.restart)

    return growth(box, restart_s, rounds=7)
