"""How soon a job starts, beside pueue, task-spooler and reslock.

pueue looks at its queue on a timer, so pauses and jobs have random lengths, or they would fall in step with it.
"""

import os
import time
from contextlib import ExitStack, contextmanager
from random import Random
from statistics import median

from benchmarks.rivals import RIVALS, quietly, start_queues
from tests.support.box import HOSTD

ROUNDS = 40
LONGEST_PAUSE_S = 0.3
STAMP = "date +%s.%N >> stamps"


@contextmanager
def stamps(box):
    """Yield a function that waits for the next time that a job writes, with no polling to get in its way."""
    os.mkfifo(box.folder / "stamps")
    with os.fdopen(os.open(box.folder / "stamps", os.O_RDWR)) as pipe:
        yield lambda: float(pipe.readline())


def compared(times_s, rival, limit):
    medians_s = {name: median(each) for name, each in times_s.items()}
    account = ", ".join(f"{name} {each * 1000:.1f} ms" for name, each in medians_s.items())
    return medians_s["hostd"] / medians_s[rival], limit, f"of {rival}'s; medians of {ROUNDS}: {account}"


def start(box):
    """From the start of each queue's CLI to the job's first command.

    The target is for hostd's API, which leaves out Python's start. The rivals have no HTTP to set beside that.
    """
    job, random = box.install("job", f"#!/bin/sh\n{STAMP}\n"), Random(0)
    with ExitStack() as stack, stamps(box) as next_stamp:
        queues = start_queues(box, stack)
        queues["hostd submit"] = lambda command: quietly(box, HOSTD, "submit", "--gpu", "--", *command)
        times_s = {name: [] for name in queues}
        for _ in range(ROUNDS):
            for name, submit in queues.items():
                time.sleep(0.1 + random.uniform(0, LONGEST_PAUSE_S))
                submitted_at = time.time()
                submit([str(job)])
                times_s[name].append(next_stamp() - submitted_at)
    return compared(times_s, "pueue", 0.5)


def gap(box):
    """From one job's last command to the first of the job that waited behind it."""
    job, times_s = box.install("job", f'#!/bin/sh\n{STAMP}\nsleep "$1"\n{STAMP}\n'), {}
    gate = box.install("gate", f"#!/bin/sh\nuntil [ -e open ]; do sleep 0.02; done\nrm open\n{STAMP}\n")
    with ExitStack() as stack, stamps(box) as next_stamp:
        for name, submit in start_queues(box, stack).items():
            random = Random(0)
            submit([str(gate)])
            for _ in range(ROUNDS):
                submit([str(job), f"{random.uniform(0, LONGEST_PAUSE_S):.3f}"])
            (box.folder / "open").touch()
            moments = [next_stamp() for _ in range(2 * ROUNDS + 1)]
            times_s[name] = [began - ended for ended, began in zip(moments[:-1:2], moments[1::2], strict=True)]
    return compared(times_s, "pueue", 0.5)


def run(box):
    """The whole of a command that waits its turn, runs `true` and exits."""
    box.start()
    box.env["RESLOCK_DIR"] = str(box.folder / "reslock")
    reslock = RIVALS / "reslock/bin/reslock"
    quietly(box, reslock, "set", "ram_mb", "1024")
    commands = {
        "hostd": [HOSTD, "run", "--", "true"],
        "reslock": [reslock, "run", "--ram", "16M", "--", "true"],
    }
    times_s = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            time.sleep(0.05)  # for the daemon to finish with the last job, which would otherwise slow reslock
            started = time.perf_counter()
            quietly(box, *command)
            times_s[name].append(time.perf_counter() - started)
    return compared(times_s, "reslock", 0.6)
