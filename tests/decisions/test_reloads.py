"""A reload leaves nothing of the old config's daemon behind."""

from contextlib import suppress

import psutil

from tests.support.box import until


def spares(box):
    found = []
    for child in psutil.Process(box.daemon.pid).children():
        with suppress(psutil.NoSuchProcess):
            if child.name() == "hostd-spare" and child.status() != psutil.STATUS_ZOMBIE:
                found.append(child.pid)
    return found


def test_several_reloads_leave_at_most_one_spare_wrapper(box, paper):
    box.start()
    for _ in range(4):
        assert box.outcome_of(box.submit(["true"])) == "succeeded"  # a spare is started after a job
        until(lambda: spares(box))
        box.client.reload()
    assert box.outcome_of(box.submit(["true"])) == "succeeded"
    until(lambda: len(spares(box)) <= 1, timeout_s=5)
