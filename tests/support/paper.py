"""A GB10 of 121.7 GiB on paper: real processes and a real daemon, with memory that is only declared.

A program says what it holds. The daemon's /proc/meminfo and the stand-in NVML then show that for as long as it lives,
so a test runs at an owner's sizes, whatever this machine has free. It shows what hostd decides, not what a GPU does.

The daemon still sees the machine's processes, so a model server that is starting elsewhere is promised its share. To
hide those too, give the whole run a PID namespace: `unshare --pid --fork --mount-proc bash -c 'scripts/test; exit'`.
"""

import json
import os
import subprocess
import threading
import uuid
from functools import cache

from hostd.core.units import GIB
from tests.support.box import python
from tests.support.card import CARD_GIB
from tests.support.stand_ins import StandIn
from tests.support.tally import Tally, held_by_pid

TOTAL_GIB = 121.7
IDLE_GIB = 113  # what is available with nothing running

_HOLD_GIB = """
import os, sys, time

def hold_gib(size_gib):
    draft = f"{os.environ['CARD']}/draft-{os.getpid()}"
    with open(draft, "w") as file:
        file.write(str(int(size_gib * 2**30)))
    os.replace(draft, f"{os.environ['CARD']}/{os.getpid()}")
"""


def program(code):
    """A Python command that may call `hold_gib(size)`, which shows within 20 ms. It has os, sys and time."""
    return python(_HOLD_GIB + code)


def running_away(gib_per_s, from_gib=0):
    """A command that takes `from_gib`, says so, waits for the file `go`, and then grows for as long as it lives."""
    return program(
        f"hold_gib({from_gib}); print(flush=True)\nwhile not os.path.exists('go'): time.sleep(0.02)\n"
        "began = time.monotonic()\n"
        f"while True: hold_gib({from_gib} + {gib_per_s} * (time.monotonic() - began)); time.sleep(0.02)"
    )


def holding(size_gib, command):
    """A command that holds this much for as long as it runs."""
    return [*program(f"hold_gib({size_gib}); os.execvp(sys.argv[1], sys.argv[1:])"), *command]


@cache
def private_mounts():
    """Return the words that give a command a mount namespace of its own, or None if this machine allows none."""
    for as_root in ([], ["--map-root-user"]):
        words = ["unshare", "--mount", "--propagation", "private", *as_root]
        trial = subprocess.run([*words, "mount", "--bind", "/dev/null", "/proc/meminfo"], capture_output=True)
        if trial.returncode == 0:
            return words
    return None


class Paper:
    def __init__(self, box, nvml):
        self._box = box
        self._nvml = nvml
        self._folder = box.folder / "paper"
        self._folder.mkdir()
        self._meminfo = os.open(self._folder / "meminfo", os.O_WRONLY | os.O_CREAT, 0o644)
        self._has_card = False
        self._outside_bytes = 0
        self._held = {}
        self.is_late = False  # while it is, the memory of a process that has ended stays in use, as a GB10's can
        self._late_bytes = 0
        self.least_available_bytes = IDLE_GIB * GIB
        self._lock = threading.Lock()
        self._tally = Tally(self._folder, self._add_up)
        box.env["CARD"] = str(self._folder)
        # Declared memory is taken in an instant, which the guard reads as a runaway. A test may turn it on again.
        box.config["guard"] = "off"
        # Each step execs the next, so `box.daemon.pid` is still the daemon's.
        bind = 'mount --no-mtab --bind "$0" /proc/meminfo && exec "$@"'
        box.prefix = [*private_mounts(), "sh", "-c", bind, str(self._folder / "meminfo")]

    def be_a_card(self):
        """Before the daemon starts, make it a PC with a 24 GiB card. What programs hold is then on the card."""
        self._has_card = True
        self._add_up()

    def use_outside(self, size_bytes):
        """Set how much RAM is used by programs that hostd knows nothing of. Its next reading sees that."""
        self._outside_bytes = size_bytes
        self._add_up()

    def vllm(self, share, name="chat", ramp=()):
        """`ramp` is how its start grows: pairs of GiB a second, and the size in GiB until which that goes on."""
        pool_gib = CARD_GIB if self._has_card else TOTAL_GIB
        size_gib = ramp[-1][1] if ramp else share * pool_gib
        return StandIn.vllm(self._box, name, share, SIZE_GIB=str(size_gib), RAMP=json.dumps(ramp))

    def close(self):
        self._tally.close()
        os.close(self._meminfo)

    def _add_up(self):
        with self._lock:
            held = held_by_pid(self._folder)
            ended_bytes = sum(size for pid, size in self._held.items() if pid not in held)
            self._late_bytes = self._late_bytes + ended_bytes if self.is_late else 0
            # A reading between these steps must not credit a process with memory that still shows as available.
            self._nvml.set_processes({pid: min(size, self._held.get(pid, 0)) for pid, size in held.items()})
            if self._has_card:
                self._nvml.be_a_card(CARD_GIB * GIB, sum(held.values()))
            self._write_meminfo(0 if self._has_card else sum(held.values()) + self._late_bytes)
            self._nvml.set_processes(held)
            self._held = held

    def _write_meminfo(self, gpu_bytes):
        total_bytes, unused_bytes = int(TOTAL_GIB * GIB), IDLE_GIB * GIB - self._outside_bytes
        available_bytes = max(0, unused_bytes - gpu_bytes)
        self.least_available_bytes = min(self.least_available_bytes, available_bytes)
        rows = {"MemTotal": total_bytes, "MemFree": available_bytes, "MemAvailable": available_bytes}
        rows["AnonPages"] = total_bytes - unused_bytes  # CUDA's memory is in no row, as on a real GB10
        # In place and at a fixed width, because a bind mount would not follow a new file.
        os.pwrite(self._meminfo, "".join(f"{name}: {size // 1024:12} kB\n" for name, size in rows.items()).encode(), 0)


def new_boot(box):
    """Return the words that run a command in it."""
    boot_id = box.folder / str(uuid.uuid4())
    boot_id.write_text(boot_id.name)
    return ["sh", "-c", 'mount --no-mtab --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"', str(boot_id)]
