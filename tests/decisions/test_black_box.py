"""What is said after a freeze. A new boot is a new boot id, in the daemon's own mount namespace."""

import json
import subprocess
import time

import pytest

from hostd.core.units import GIB
from hostd.daemon.black_box.tape import Tape
from tests.support.box import HOSTD, until, until_exists
from tests.support.paper import IDLE_GIB, holding, new_boot, program

pytestmark = pytest.mark.long

RUNAWAY = """
for size_gib in range(4, 84, 4):
    hold_gib(size_gib)
    time.sleep(0.25)
time.sleep(600)
"""


def last_frame(box):
    recording = Tape(box.state / "black-box").read()
    return recording and recording.frames[-1]


def kill_once_the_runaway_is_on_tape(box, since=0):
    """If a reading was late, that takes until the next heartbeat."""
    until(lambda: (last := last_frame(box)) and last.at > since and last.holders[0].used_bytes >= 80 * GIB, 60)
    box.kill_daemon()


def doctor_finds(box, boot):
    command = [*box.prefix, *boot, HOSTD, "doctor", "--json"]
    checks = json.loads(subprocess.run(command, env=box.env, capture_output=True).stdout)["checks"]
    return next(f"{each['message']}; {each['quote']}" for each in checks if each["name"] == "freeze")


@pytest.mark.parametrize("is_a_job", [True, False], ids=["a job", "a program outside hostd"])
def test_after_a_freeze_hostd_says_when_what_was_left_and_who_grew(box, paper, is_a_job):
    box.start().submit(holding(32, until_exists(box.folder / "go")), memory="32GiB", name="steady")
    until(lambda: box.memory()["leases_bytes"] >= 32 * GIB)
    command = [program("")[0], str(box.install("train.py", program(RUNAWAY)[-1]))]
    runaway = None if is_a_job else box.spawn(command)
    name = f"job {box.submit(command, name='train')} (train)" if is_a_job else "train"
    kill_once_the_runaway_is_on_tape(box)
    frozen_at = time.time()
    box.restart()  # a crash of the daemon alone, which also forgets nothing
    assert box.client.status()["last_freeze"] is None
    holders = [each["pid"] for each in box.leases()]
    kill_once_the_runaway_is_on_tape(box, since=frozen_at)
    boot = new_boot(box)
    with_no_daemon = doctor_finds(box, boot)

    freeze = box.restart(boot).client.status()["last_freeze"]
    subprocess.run(["kill", *map(str, holders)], check=True)  # as the reboot would have
    if runaway:
        runaway.kill()
    assert (freeze["was_tight"], freeze["available_bytes"]) == (True, (IDLE_GIB - 112) * GIB)
    assert frozen_at - 30 < freeze["at"] < time.time()
    assert freeze["growers"][0]["name"].startswith("train")
    assert freeze["growers"][0]["used_bytes"] == pytest.approx(80 * GIB, rel=0.01)
    assert "steady" in [each["name"] for each in freeze["holders"]]
    for told in (box.cli("status").stdout, doctor_finds(box, boot), with_no_daemon):
        assert "froze or lost power just after" in told
        assert f"with 1.0 GiB available; {name}" in told

    box.daemon.terminate()
    box.daemon.wait()
    assert box.restart(new_boot(box)).client.status()["last_freeze"] == freeze  # and no new one, after a clean stop


def test_a_clean_reboot_is_no_freeze_and_a_power_cut_with_room_to_spare_blames_nobody(box, paper):
    box.start().client.reload()
    box.daemon.terminate()
    box.daemon.wait()
    assert box.restart(new_boot(box)).client.status()["last_freeze"] is None
    until(lambda: not Tape(box.state / "black-box").read().is_closed)
    box.kill_daemon()
    [warning] = [each for each in box.restart(new_boot(box)).client.status()["warnings"] if each["code"] == "freeze"]
    assert "memory was not short, with 113.0 GiB available" in warning["message"]
