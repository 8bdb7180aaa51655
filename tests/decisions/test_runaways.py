"""The guard on a GB10 on paper. `benchmarks/guard.py` has the same at full speed, 20 times over."""

import signal
import sys

import pytest

from hostd.core.units import GIB
from tests.support.box import is_running, until
from tests.support.paper import running_away

pytestmark = pytest.mark.long

# It runs the daemon, whose main thread spins from SIGUSR1 until the file `free` exists.
_BUSY = """
import os, runpy, signal, sys

def spin(*_):
    open("spinning", "w").close()
    while not os.path.exists("free"):
        sum(range(200_000))

signal.signal(signal.SIGUSR1, spin)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def stops(box):
    return [each["message"] for each in box.client.guard()["actions"] if each["step"] == "stop"]


def test_a_start_that_overshoots_is_stopped_above_critical_and_stays_down_until_its_owner_says(box, paper):
    chat = paper.vllm(0.70, ramp=[(60, 100), (3, 114.2)])
    box.start(guard="on", services={"chat": chat.managed | {"autostart": True}})
    [message] = until(lambda: stops(box))
    assert "stopped chat: its start had taken" in message
    assert paper.least_available_bytes > GIB
    assert "--gpu-memory-utilization 0.6 or less" in box.service_in("chat", "down", changing=False)["detail"]

    box.kill_daemon()
    box.restart()
    assert box.outcome_of(box.submit(["true"])) == "succeeded"
    assert (box.service("chat")["changing"], chat.journal().count("start")) == (False, 1)
    box.spawn(["hostd", "service", "start", "chat"])
    chat.reach("start", times=2)


def test_a_start_that_fills_a_share_of_nearly_all_the_box_is_left_alone(box, paper):
    chat = paper.vllm(0.89, ramp=[(60, 100), (5, 108.3)])
    box.start(guard="on", services={"chat": chat.managed | {"autostart": True}})
    box.service_in("chat", "ready", changing=False)
    assert (stops(box), chat.journal().count("start"), paper.least_available_bytes < 5 * GIB) == ([], 1, True)


@pytest.mark.parametrize("is_guarded", [True, False])
def test_a_start_by_something_else_is_stopped_only_if_the_config_says_so(box, paper, is_guarded):
    chat = paper.vllm(0.70, ramp=[(60, 100), (3, 112.5)])
    chat.set("hold start")
    server = box.spawn(chat.command, env=box.env | chat.env)
    box.start(guard="on", services={"chat": chat.watched | {"guard": is_guarded}})
    box.service_in("chat", "starting")
    chat.unset("hold start")
    until(lambda: server.poll() or "started" in chat.journal())
    assert (server.poll(), paper.least_available_bytes > GIB) == ((-9, True) if is_guarded else (None, False))


def test_a_runaway_is_stopped_while_the_daemons_loop_does_not_run_at_all(box, paper):
    box.start(guard="on", prefix=[sys.executable, "-c", _BUSY])
    job = box.submit(running_away(3, from_gib=100), memory=101 * GIB)
    until(lambda: b"".join(box.client.log(job)))
    [pid] = [each.name for each in (box.folder / "paper").glob("[0-9]*")]
    box.daemon.send_signal(signal.SIGUSR1)
    until((box.folder / "spinning").exists)
    (box.folder / "go").touch()
    try:
        until(lambda: not is_running(pid) or paper.least_available_bytes < GIB)
    finally:
        (box.folder / "free").touch()
    assert paper.least_available_bytes > GIB
    assert box.outcome_of(job) == "stopped"
    assert box.client.job(job)["peak_bytes"] > 104 * GIB
