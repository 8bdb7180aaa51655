"""Servers that crash, hang or leave engines behind, under a real daemon. vLLM is a stand-in."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostd import InvalidRequestError
from hostd.machine import network, procfs
from tests.support.box import free_port, is_running, python, until
from tests.support.stand_ins import StandIn, call

pytestmark = pytest.mark.long

# One engine leaves the session, and one loses its environment.
WITH_ENGINES = """
setsid sleep 600 & echo $! >> "$STAND_IN/engines"
env -i sleep 600 & echo $! >> "$STAND_IN/engines"
exec "$@"
"""


# In place of the guard's judgement: once the file `runs away` appears, it kills whatever it may, from its own thread.
WITH_A_TRIGGER = """
import asyncio, pathlib, sys, threading
from hostd.cli.main import main
from hostd.daemon.services.registry import ServiceRegistry

def carry_out(self, plan, usual=ServiceRegistry.carry_out, trigger=pathlib.Path("runs away")):
    def kill(name, killer, loop=asyncio.get_running_loop()):
        asyncio.run(killer())
        loop.call_soon_threadsafe(self.note_runaway, name, "it ran away", 2**30, True)

    usual(self, plan)
    for each in self.killers().items() if trigger.exists() else ():
        trigger.unlink()
        threading.Thread(target=kill, args=each).start()

ServiceRegistry.carry_out = carry_out
del sys.argv[0]
main()
"""


def with_engines(server):
    return server.managed | {"command": ["sh", "-c", WITH_ENGINES, "sh", *server.command], "memory": "4GiB"}


def engines(server):
    return [is_running(pid) for pid in (server.folder / "engines").read_text().split()]


def warnings(box):
    return {each["code"]: each["message"] for each in box.client.status()["warnings"]}


def test_a_crashed_command_comes_back_with_a_warning_and_none_of_its_old_engines(box, card):
    chat = StandIn.vllm(box, share=0.1)
    box.start(services={"chat": with_engines(chat) | {"autostart": True}})
    server_pid = box.service_in("chat", "ready", changing=False)["pid"]
    its_environment = dict(each.split("=", 1) for each in procfs.read(server_pid, "environ").decode().split("\0")[:-1])
    its_job = box.job_in("running", box.submit(["sh", "-c", "echo; exec sleep 600"], env=its_environment))["id"]
    until(lambda: any(box.client.log(its_job)))
    os.kill(server_pid, signal.SIGKILL)
    chat.reach("started", times=2)
    box.service_in("chat", "ready", changing=False)
    assert (engines(chat), box.client.job(its_job)["state"]) == ([False, False, True, True], "running")
    assert "chat crashed, and it is up again: its command exited with code 137" in warnings(box)["crashed"]


def test_a_stop_ends_the_engines_that_a_killed_wrapper_left(box, card):
    chat = StandIn.vllm(box, share=0.1)
    chat.set("hold start")
    box.start(services={"chat": with_engines(chat)})
    box.client.control("chat", "start")
    chat.reach("start")
    server_pid = until(lambda: box.service("chat")["pid"])
    box.kill_daemon()
    os.kill(procfs.stat(server_pid).session_id, signal.SIGKILL)
    until(lambda: not is_running(server_pid))
    assert engines(chat) == [True, True]
    # With its model missing, the next daemon cannot start it again.
    box.start(services={"chat": with_engines(chat) | {"model": str(box.folder / "missing")}})
    assert box.cli("service", "stop", "chat").returncode == 0
    assert engines(chat) == [False, False]


def test_a_restore_that_hangs_is_killed_and_tried_afresh(box, card):
    chat = StandIn.vllm(box, share=0.1)
    box.start(services={"chat": chat.managed | {"lend": {"by": "stop"}, "start_timeout": "10s"}})
    assert [box.cli("service", action, "chat").returncode for action in ("start", "sleep")] == [0, 0]
    chat.set("hold start")
    box.client.control("chat", "wake")
    chat.reach("start", times=2)
    os.kill(frozen_pid := until(lambda: box.service("chat")["pid"]), signal.SIGSTOP)
    chat.unset("hold start")
    assert box.service_in("chat", "ready", timeout_s=60, changing=False)["pid"] != frozen_pid
    assert not is_running(frozen_pid)


def test_a_restore_that_hangs_spares_a_stranger_that_has_taken_its_port(box):
    port, serve = free_port(), [sys.executable, "-m", "http.server", "--bind", "127.0.0.1"]
    (box.folder / "alive").touch()
    entry = {"kind": "generic", "url": f"http://127.0.0.1:{port}", "health": "/alive", "memory": "64MiB"}
    entry |= {"start_command": [*serve, str(port)], "stop_command": ["true"], "cwd": str(box.folder)}
    box.start(services={"web": entry | {"lend": {"by": "stop"}}})
    assert [box.cli("service", action, "web").returncode for action in ("start", "sleep")] == [0, 0]
    box.kill_daemon()
    stranger = box.spawn([*serve, "--directory", str(box.state), str(port)])
    until(lambda: network.listener_pid(port))
    box.start(services={"web": entry | {"lend": {"by": "stop"}, "start_timeout": "1s"}})
    until(lambda: "web: could not bring it up" in box.daemon_log())
    assert stranger.poll() is None


def test_a_forced_stop_cuts_the_request_that_a_plain_one_waits_for(box, card):
    chat = StandIn.vllm(box, share=0.1)
    box.start(services={"chat": with_engines(chat) | {"autostart": True}})
    box.service_in("chat", "ready", changing=False)
    assert "only for stop" in box.cli("service", "sleep", "--force", "chat").stderr
    with pytest.raises(InvalidRequestError, match="only for a stop"):
        box.client.control("chat", "start", force=True)
    assert box.request("POST", "/v1/services/chat/stop", {"force": "very"}).status == 422
    chat.set("hold answer")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(call, chat.url + "/v1/completions", {})
        chat.reach("answer")
        box.client.control("chat", "stop")
        box.service_in("chat", "ready", detail="waiting for its running requests to end")
        assert box.cli("service", "stop", "--force", "chat").returncode == 0
        assert isinstance(answer.exception(), OSError)
    assert (engines(chat), box.service("chat")["goal"], warnings(box)) == ([False, False], "stopped", {})


def test_a_start_that_a_neighbour_disturbed_goes_again_and_a_later_failure_does_not(box, card):
    chat = StandIn.vllm(box, share=0.1)
    chat.set("is disturbed")
    box.start(services={"chat": chat.on_demand | {"gateway": "127.0.0.1:0"}})
    assert call(until(lambda: chat.gateway) + "/v1/completions", {}).status == 200
    assert chat.journal().count("start") == 2
    chat.set("cannot start")
    assert "exited with code 3" in box.cli("service", "restart", "chat").stderr
    assert chat.journal().count("start") == 3


def test_a_runaway_start_is_killed_with_its_engines_and_neither_a_request_nor_autostart_repeats_it(box, card):
    chat, other = StandIn.vllm(box, share=0.1), StandIn.vllm(box, "other", 0.1)
    chat.set("hold start")
    services = {"chat": with_engines(chat) | {"autostart": True, "gateway": "127.0.0.1:0"}}
    box.start(prefix=python(WITH_A_TRIGGER), services=services)
    chat.reach("start")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(call, chat.gateway + "/v1/completions", {})
        (box.folder / "runs away").touch()
        assert (answer.result().status, "it ran away; it needs at least" in str(answer.result().body)) == (503, True)
    assert engines(chat) == [False, False]

    box.kill_daemon()
    box.start(services=services | {"other": other.managed | {"autostart": True}})
    box.service_in("other", "ready", changing=False)  # it comes after chat in the order
    assert ("hostd service start chat" in warnings(box)["service"], chat.journal()) == (True, ["start"])
    chat.unset("hold start")
    assert box.cli("service", "start", "chat").returncode == 0


def test_a_listed_server_with_no_launcher_is_killed_only_with_guard_set(box, card):
    guarded, spared = StandIn.vllm(box, "guarded", 0.1), StandIn.vllm(box, "spared", 0.1)
    processes = [each.start_by_hand() for each in (guarded, spared)]
    services = {"guarded": guarded.watched | {"guard": True}, "spared": spared.watched}
    box.start(prefix=python(WITH_A_TRIGGER), services=services)
    box.service_in("guarded", "ready")
    (box.folder / "runs away").touch()
    box.service_in("guarded", "down", failed=True, changing=False)
    assert [each.poll() for each in processes] == [-signal.SIGKILL, None]
    guarded.start_by_hand()
    box.service_in("guarded", "ready", failed=False, detail=None)
