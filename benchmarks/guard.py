"""In how many of 20 runs the guard is late, or harms what it should leave alone."""

import resource
import selectors
import socket
import threading
from contextlib import ExitStack, contextmanager

from benchmarks.long_queue import fill, on_paper
from hostd.core.units import GIB, format_size
from tests.support.box import settle_memory
from tests.support.paper import IDLE_GIB, TOTAL_GIB, running_away
from tests.support.runaway import run_away, start_with_room

RUNS = 20
FAST_GIB_PER_S = 14.2  # a real start took 71 GiB in 5 s
QUEUED, LISTENERS = 4900, 1990


def measure(box):
    """A job that grows by 1 GiB a second, in real memory."""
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


def overshoot(box):
    """A start at a share of 0.70 that would go on for 29 GiB more, without slowing."""
    return starts(box, 0.70, [(FAST_GIB_PER_S, 0.70 * TOTAL_GIB + 29)], should_be_stopped=True)


def healthy_start(box):
    """The real start's burst, and then the rest of a share of 0.89 at 30 times its pace, which is harder to pass."""
    return starts(box, 0.89, [(FAST_GIB_PER_S, 71), (5, 0.89 * TOTAL_GIB)], should_be_stopped=False)


def starts(box, share, ramp, *, should_be_stopped):
    """Each run has a service of its own, so that nothing learned from one helps the next."""

    def services(paper):
        return {f"chat{run}": paper.vllm(share, f"chat{run}", ramp).managed for run in range(RUNS)}

    def run(name):
        box.cli("service", "start", name)
        stops = [each["message"] for each in box.client.guard()["actions"] if f"stopped {name}:" in each["message"]]
        is_right = bool(stops) if should_be_stopped else not stops and box.service(name)["state"] == "ready"
        if not is_right:
            print(*stops, box.service(name), sep="\n")
        box.cli("service", "stop", name)
        return is_right

    with on_paper(box, services) as paper:
        return tally(paper, lambda number: run(f"chat{number}"))


def at_limits(box):
    """A job that grows by 4 GiB a second, while each change of the queue goes to every listener."""

    def run(_):
        (box.folder / "go").touch()
        job = box.submit(running_away(4), memory=GIB, priority=9, estimate=1)
        return box.outcome_of(job, timeout_s=300) == "stopped"

    with on_paper(box) as paper:
        fill(box, QUEUED)
        paper.use_outside(30 * GIB)
        with listening(box):
            return tally(paper, run)


def tally(paper, is_run_right):
    critical_bytes, margins_bytes, failures = GIB, [], 0
    for number in range(RUNS):
        paper.least_available_bytes = IDLE_GIB * GIB
        is_right = is_run_right(number)
        margins_bytes.append(paper.least_available_bytes - critical_bytes)
        failures += not is_right or margins_bytes[-1] <= 0
    least, most = (f"{pick(margins_bytes) / GIB:.1f}" for pick in (min, max))
    return failures, 0, f"{RUNS} runs on paper; the lowest point was {least} to {most} GiB above critical"


@contextmanager
def listening(box):
    def drain():
        while not is_over.is_set():
            for key, _ in readers.select(0.1):
                if not key.fileobj.recv(1 << 20):
                    readers.unregister(key.fileobj)

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    is_over = threading.Event()
    with ExitStack() as stack:
        readers = stack.enter_context(selectors.DefaultSelector())
        thread = threading.Thread(target=drain)
        thread.start()
        stack.callback(thread.join)
        stack.callback(is_over.set)
        listeners = [socket.socket(socket.AF_UNIX) for _ in range(LISTENERS)]
        for listener in listeners:
            listener.connect(str(box.state / "hostd.sock"))
        for listener in listeners:
            listener.sendall(b"GET /v1/events HTTP/1.1\r\nHost: hostd\r\n\r\n")
        for listener in listeners:
            assert listener.recv(1 << 20).startswith(b"HTTP/1.1 200")
            readers.register(listener, selectors.EVENT_READ)
        yield
        assert len(readers.get_map()) == LISTENERS, "the daemon dropped listeners, so the load was lighter"
