"""A job that grows without end beside one that behaves, on a box whose limits are raised far above real shortage."""

import threading

from hostd.core.units import GIB, MIB
from hostd.machine.meminfo import read_meminfo
from tests.support.box import python, settle_memory, until

NEIGHBOUR = (
    "held = b'n' * (200 << 20)\nimport os, time\nprint(flush=True)\nwhile not os.path.exists('go'): time.sleep(0.02)"
)


def growing(most_gib):
    """A gibibyte a second, or a third of that where a virtual machine must fetch each page from its host.

    It then waits, so the machine is safe whatever the guard does.
    """
    return python(
        f"import time\nheld, began = [], time.monotonic()\nfor step in range({most_gib * 32:.0f}):\n"
        "    held.append(b'r' * (32 << 20))\n    time.sleep(max(0, began + (step + 1) / 32 - time.monotonic()))\n"
        "print('grown', flush=True)\ntime.sleep(600)"
    )


def start_with_room(box, *, to_floor_gib=1.5, to_critical_gib=3, **config):
    """Return `critical`."""
    settle_memory()
    available_bytes = read_meminfo().available_bytes
    assert available_bytes > (to_critical_gib + 3) * GIB, "this needs a machine with more memory free"
    floor_bytes, critical_bytes = (int(available_bytes - gib * GIB) for gib in (to_floor_gib, to_critical_gib))
    box.start(memory={"floor": f"{floor_bytes}B", "critical": f"{critical_bytes}B"}, **config)
    return critical_bytes


def start_neighbour(box):
    (box.folder / "go").unlink(missing_ok=True)
    job = box.submit(python(NEIGHBOUR), memory=256 * MIB)
    until(lambda: b"".join(box.client.log(job)))
    return job


def run_away(box):
    """Return the runaway and its neighbour once both have finished, and the least memory that was available."""
    neighbour, least_bytes, is_over = start_neighbour(box), [read_meminfo().available_bytes], threading.Event()

    def watch():
        while not is_over.wait(0.005):
            least_bytes[0] = min(least_bytes[0], read_meminfo().available_bytes)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        runaway = box.job_in("finished", box.submit(growing(4), memory=256 * MIB))
    finally:
        is_over.set()
        watcher.join()
    (box.folder / "go").touch()
    return runaway, box.client.wait(neighbour), least_bytes[0]
