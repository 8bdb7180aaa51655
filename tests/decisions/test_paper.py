"""The box on paper that the other tests here rely on."""

from pathlib import Path

import pytest

from hostd.core.units import GIB, MIB
from tests.support.box import until, until_exists
from tests.support.paper import IDLE_GIB, TOTAL_GIB, holding


def test_the_daemon_sees_what_is_declared_and_the_machine_keeps_its_own_meminfo(box, paper):
    mounts = Path("/proc/self/mountinfo").read_text().count("/proc/meminfo")
    memory = box.start().memory()
    assert (memory["kind"], memory["available_bytes"]) == ("unified", IDLE_GIB * GIB)
    assert memory["total_bytes"] == pytest.approx(TOTAL_GIB * GIB, abs=MIB)
    assert Path("/proc/self/mountinfo").read_text().count("/proc/meminfo") == mounts

    job = box.submit(holding(60, until_exists(box.folder / "go")), memory="70GiB")
    until(lambda: box.memory()["promised_bytes"] == pytest.approx(10 * GIB, abs=64 * MIB))
    box.kill_daemon()
    assert box.restart().memory()["available_bytes"] == (IDLE_GIB - 60) * GIB
    (box.folder / "go").touch()
    assert box.outcome_of(job) == "succeeded"
    until(lambda: box.memory()["available_bytes"] == IDLE_GIB * GIB)
