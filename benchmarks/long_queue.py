"""What a long queue or many leases cost the daemon, on a GB10 on paper."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from random import Random
from statistics import median

import psutil

from benchmarks.scale import seconds, summary
from hostd.core.units import GIB, MIB
from tests.support.box import Box, until, until_exists
from tests.support.nvml import FakeNvml, build_library
from tests.support.paper import Paper, holding

SHORT_QUEUE, LONG_QUEUE = 50, 5000
BATCH_UNITS = 1000
ROUNDS = 60
SETTLE_S, IDLE_S = 10, 30
LEASES = 1000
RELOADS, RELOADED_QUEUE = 6, 2000


@contextmanager
def on_paper(box, services=lambda paper: {}):
    nvml = FakeNvml(build_library(box.folder), box.folder / "nvml")
    box.env |= nvml.env
    with closing(Paper(box, nvml)) as paper:
        box.start(slots={"gpu": 2}, guard="on", limits={"queue": 2 * LONG_QUEUE}, services=services(paper))
        try:
            yield paper
        finally:
            box.kill_daemon()  # sooner than cancelling each job
            (box.folder / "done").touch()


def waiting_job(random):
    """A job that cannot start beside `fill`'s own: some lack only a GPU slot, and the others memory."""
    is_gpu_work = random.random() < 0.7
    return {
        "kind": "command",
        "command": ["true", str(random.randrange(40))],
        "gpu": is_gpu_work,
        "memory": random.randint(1024 if is_gpu_work else 46 * 1024, 90 * 1024) * MIB,
        "priority": random.choice([1, 3, 5, 5, 5, 5, 7, 9]),
        "estimate": random.choice([None, random.randint(10, 3600)]),
    }


def fill(box, jobs):
    """Run two jobs that take both GPU slots and leave 45 GiB, and queue this many behind them."""
    for _ in range(2):
        running = box.submit(holding(2, until_exists(box.folder / "done")), memory=30 * GIB, gpu=True, estimate="1h")
        box.job_in("running", running)
    random = Random(0)
    for queued in range(0, jobs, BATCH_UNITS):
        box.client.batch([waiting_job(random) for _ in range(min(BATCH_UNITS, jobs - queued))], env=box.env)
    box.client.plan()
    assert box.client.status()["jobs_queued"] == jobs


def cpu(box):
    def used_s():
        return sum(daemon.cpu_times()[:2]) + sum(sum(helper.cpu_times()[:2]) for helper in helpers)

    with on_paper(box):
        fill(box, LONG_QUEUE)
        time.sleep(SETTLE_S)
        daemon = psutil.Process(box.daemon.pid)
        helpers = daemon.children()
        before_s = used_s()
        time.sleep(IDLE_S)
        share = (used_s() - before_s) / IDLE_S
    return share * 100, 5, f"% of a core over {IDLE_S} s, helpers included, with {LONG_QUEUE} jobs waiting"


def growth(box, time_of):
    """The two daemons take turns, so that the machine's other load falls on both."""
    random = Random(1)

    def after_a_pause(each):
        time.sleep(random.uniform(0.05, 0.15))
        return time_of(each)

    (box.folder / "long").mkdir()
    with ExitStack() as stack:
        long = stack.enter_context(closing(Box(box.folder / "long")))
        for each, jobs in ((box, SHORT_QUEUE), (long, LONG_QUEUE)):
            stack.enter_context(on_paper(each))
            fill(each, jobs)
        short_s, long_s = zip(*[(after_a_pause(box), after_a_pause(long)) for _ in range(ROUNDS)], strict=True)
    account = f"{summary(long_s)} with {LONG_QUEUE} jobs waiting, {summary(short_s)} with {SHORT_QUEUE}"
    return median(long_s) / median(short_s), 3, f"medians of {ROUNDS}: {account}"


def created(box, path, body):
    """Return how long the request took, and the id of what it made."""
    started = time.perf_counter()
    reply = box.request("POST", path, body)
    taken_s = time.perf_counter() - started
    assert reply.status == 201, reply
    return taken_s, reply.body["id"]


def status(box):
    return growth(box, lambda each: seconds(each.client.status))


def submit(box):
    random = Random(2)

    def submit_s(each):
        taken_s, job_id = created(each, "/v1/jobs", waiting_job(random))
        each.client.cancel(job_id)
        return taken_s

    return growth(box, submit_s)


def lease(box):
    def lease_s(each):
        taken_s, lease_id = created(each, "/v1/leases", {"name": "small", "memory": "1MiB"})
        each.client.release(lease_id)
        return taken_s

    return growth(box, lease_s)


def lease_exit(box):
    def health_s():
        time.sleep(0.005)
        return seconds(lambda: box.request("GET", "/healthz"))

    with on_paper(box), ThreadPoolExecutor(100) as pool:
        holder = box.spawn(["sleep", "3600"])
        asked = {"name": "one of many", "memory": "1MiB", "pid": holder.pid, "within": []}
        list(pool.map(lambda _: created(box, "/v1/leases", asked), range(LEASES)))
        holder.kill()
        killed_at = time.perf_counter()
        ended = pool.submit(until, lambda: time.sleep(0.5) or not box.leases(), timeout_s=300)
        stalls_s = [health_s()]
        while not ended.done():
            stalls_s.append(health_s())
        ended.result()
        account = (
            f"the slowest of {len(stalls_s)} replies; all had ended within {time.perf_counter() - killed_at:.1f} s"
        )
    return max(stalls_s), 0.5, f"s of /healthz as a process with {LEASES} leases exits, {account}"


def reload_memory(box):
    def used_bytes():
        """Counted as `idle-memory` is. A job comes first, since a spare wrapper is started only after one."""
        assert box.outcome_of(box.submit(["true"], priority=9, estimate=1), timeout_s=120) == "succeeded"
        box.client.plan()
        time.sleep(1)
        daemon = psutil.Process(box.daemon.pid)
        return daemon.memory_info().rss + sum(helper.memory_full_info().uss for helper in daemon.children())

    with on_paper(box):
        fill(box, RELOADED_QUEUE)
        sizes = [used_bytes()]
        for _ in range(RELOADS):
            box.client.reload()
            sizes.append(used_bytes())
    account = f"MiB at first and after each of {RELOADS} reloads, with {RELOADED_QUEUE} jobs waiting"
    return sizes[-1] / sizes[0], 1.25, f"{account}: {', '.join(f'{size / MIB:.0f}' for size in sizes)}"
