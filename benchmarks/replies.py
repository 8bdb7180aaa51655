"""The slowest reply while NVML hangs, in seconds, counting the one that first meets the hang."""

import time
from statistics import median

from tests.support.nvml import FakeNvml, build_library

REQUESTS = [("GET", "/v1/status"), ("POST", "/v1/leases", {"name": "probe", "memory": 1}), ("GET", "/healthz")]
HANGS = 9


def reply_times(box, first):
    for request in (REQUESTS[first:] + REQUESTS[:first]) * 5:
        started = time.perf_counter()
        assert box.request(*request).status < 300
        yield time.perf_counter() - started


def measure(box):
    nvml = FakeNvml(build_library(box.folder), box.folder / "nvml")
    box.env |= nvml.env
    box.start()
    healthy, hung = [], []
    for number in range(HANGS):
        nvml.recover()
        time.sleep(0.2)
        healthy += reply_times(box, number % len(REQUESTS))
        nvml.hang()
        hung += reply_times(box, number % len(REQUESTS))
    started = time.perf_counter()
    box.daemon.terminate()
    assert box.daemon.wait() == 0
    medians = f"median {median(hung) * 1000:.1f} ms hung and {median(healthy) * 1000:.1f} ms healthy"
    return max(hung), 0.2, f"{len(hung)} replies, {medians}; SIGTERM took {time.perf_counter() - started:.2f} s"
