"""Starting and stopping services. vLLM, Docker and systemctl are stand-ins."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostd import ConflictError, NotFoundError
from hostd.machine.meminfo import read_meminfo
from hostd.servers.launchers.protocol import ANSWER_TIMEOUT_S
from tests.support.box import is_running, until, until_exists
from tests.support.models import write_model
from tests.support.stand_ins import StandIn, call

pytestmark = pytest.mark.long

SYSTEMCTL = """#!/bin/sh
cd "$(dirname "$0")/.."
echo "$*" >> systemctl.log
is_active() { [ -e unit.pid ] && kill -0 "$(cat unit.pid)" 2>/dev/null; }
case $3 in
show) echo LoadState=loaded; is_active && echo ActiveState=active || echo ActiveState=inactive;;
start) is_active || { env %s >/dev/null 2>&1 & echo $! > unit.pid; };;
stop) kill "$(cat unit.pid)"; rm unit.pid;;
esac
"""


def test_a_command_is_started_with_readahead_outlives_the_daemon_and_stops_after_its_requests(box, card):
    chat = StandIn.vllm(box)
    write_model(box.folder / "model", shards=2)
    box.start(services={"chat": chat.managed | {"model": str(box.folder / "model")}})
    assert "to the first token" in box.cli("service", "start", "chat").stderr
    seen = box.service_in("chat", "ready", changing=False)
    assert 0 < seen["last_start"]["ready_s"] <= seen["last_start"]["first_token_s"]
    assert seen["last_start"]["load"]["size_bytes"] > 0

    box.kill_daemon()
    box.restart()
    chat.set("hold answer")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(call, chat.url + "/v1/completions", {})
        chat.reach("answer")
        box.client.control("chat", "stop")
        box.service_in("chat", "ready", detail="waiting for its running requests to end")
        chat.unset("hold answer")
        assert answer.result().status == 200
    box.service_in("chat", "down", goal="stopped", changing=False)
    assert not is_running(seen["pid"])
    assert chat.journal().count("start") == 1


def test_two_services_asked_to_start_together_start_one_after_the_other(box, card):
    both = [StandIn.vllm(box, name, 0.2) for name in "ab"]
    box.start(services={each.name: each.managed for each in both})
    for each in both:
        each.set("hold start")
        box.client.control(each.name, "start")
    until(lambda: any(each.journal() for each in both))
    second, first = sorted(both, key=lambda each: each.journal())
    box.service_waits(second.name, "service_starting")
    assert second.journal() == []
    second.unset("hold start")
    first.unset("hold start")
    box.service_in(second.name, "ready")


def test_a_start_waits_for_its_share_and_goes_ahead_of_queued_jobs(box, card):
    chat = StandIn.vllm(box)
    box.start(services={"chat": chat.managed})
    box.job_in("running", box.submit(until_exists(box.folder / "go"), gpu_memory="20GiB"))
    queued = box.submit(["true"], gpu_memory="20GiB", priority=10)
    assert box.client.control("chat", "start")["state"] == "down"
    box.service_waits("chat", "needs_memory")
    (box.folder / "go").touch()
    box.service_in("chat", "ready")
    assert box.client.job(queued)["state"] == "queued"


def test_services_start_with_hostd_in_order_and_a_missing_mount_holds_up_only_its_own(box, card):
    nas, early, late = (StandIn.vllm(box, name, 0.1) for name in ("a-nas", "b-early", "c-late"))
    services = {each.name: each.managed | {"autostart": True} for each in (nas, early, late)}
    services["a-nas"]["model"] = str(box.folder / "mount/model")
    box.start(services=services)
    started = [box.service_in(each.name, "ready", changing=False)["last_start"] for each in (early, late)]
    assert started[0]["at"] + started[0]["ready_s"] <= started[1]["at"]
    assert "waiting for its model" in box.service("a-nas")["detail"]
    write_model(box.folder / "staging/model", shards=1)
    (box.folder / "staging").rename(box.folder / "mount")
    box.service_in("a-nas", "ready")


@pytest.mark.alone
def test_a_gb10s_vllm_with_a_share_of_nine_tenths_is_stopped_and_started_again(box, nvml, docker):
    memory = read_meminfo()
    if memory.available_bytes < 0.87 * memory.total_bytes:
        pytest.skip("a share of 0.9 needs an almost empty machine")
    chat = StandIn.vllm(box, share=0.9)
    container = docker.start(chat.command, "vllm", env=box.env | chat.env)
    box.start(memory={"critical": "64MiB"}, services={"chat": chat.watched | {"container": "vllm"}})
    box.service_in("chat", "ready", share=0.9)
    assert box.cli("service", "stop", "chat").returncode == 0
    assert container.process.poll() is not None

    chat.set("hold start")
    box.client.control("chat", "start")
    assert box.service_in("chat", "starting")["promised_bytes"] > 0.9 * memory.total_bytes
    chat.unset("hold start")
    box.service_in("chat", "ready", changing=False)


def test_docker_may_take_longer_to_start_a_container_than_to_answer(box, card, docker):
    chat = StandIn.vllm(box, share=0.2)
    docker.start(chat.command, "vllm", env=box.env | chat.env)
    box.start(services={"chat": chat.watched | {"container": "vllm"}})
    box.service_in("chat", "ready")
    assert box.cli("service", "stop", "chat").returncode == 0

    docker.start_s = ANSWER_TIMEOUT_S + 1
    ran = box.cli("service", "start", "chat")
    assert ran.returncode == 0, ran.stderr


def test_a_unit_is_started_and_stopped_by_systemctl(box, card):
    chat = StandIn.vllm(box)
    box.install("systemctl", SYSTEMCTL % " ".join([*(f"{k}={v}" for k, v in chat.env.items()), *chat.command]))
    box.start(services={"chat": chat.watched | {"unit": "vllm.service", "unit_scope": "user", "memory": "16GiB"}})
    try:
        assert box.cli("service", "start", "chat").returncode == 0
    finally:
        assert box.cli("service", "stop", "chat").returncode == 0
    changes = [line for line in (box.folder / "systemctl.log").read_text().splitlines() if " show " not in line]
    assert changes == [f"--user --no-ask-password {words} vllm.service" for words in ("start --no-block", "stop")]


def test_what_cannot_be_done_is_refused_with_the_cause_and_the_fix(box, card, docker):
    watched, broken, stranger, fleeting = (StandIn.vllm(box, name, 0.1) for name in ("a", "b", "c", "d"))
    broken.set("cannot start")
    process = stranger.start_by_hand()
    docker.start(fleeting.command, "d", removes_itself=True, env=box.env | fleeting.env)
    unknown = {"kind": "llamacpp", "url": "http://127.0.0.1:1"}
    services = {"a": watched.watched, "b": broken.managed, "c": stranger.managed}
    services |= {"d": fleeting.watched | {"container": "d"}, "e": unknown | {"command": ["no-such-server"]}}
    box.start(services=services | {"f": unknown | {"url": "http://127.0.0.1:2", "command": [sys.executable]}})
    box.service_in("d", "ready")

    with pytest.raises(NotFoundError, match="hostd status"):
        box.client.control("z", "start")
    with pytest.raises(ConflictError, match="container, unit or command"):
        box.client.control("a", "stop")
    with pytest.raises(ConflictError, match="'lend'"):
        box.client.control("b", "sleep")
    for action, name, cause in [
        ("start", "b", "exited with code 3; see"),
        ("stop", "c", "stop that one yourself"),
        ("stop", "d", "--rm"),
        ("start", "e", "give the full path"),
        ("start", "f", "set memory or model"),
    ]:
        ran = box.cli("service", action, name)
        assert (ran.returncode, cause in ran.stderr) == (1, True), ran.stderr
    assert process.poll() is None
    assert box.memory()["promised_bytes"] == 0


def test_a_stop_holds_during_a_start_and_spares_a_sleeping_container_that_it_would_remove(box, card, docker):
    chat, fleeting = StandIn.vllm(box, share=0.2), StandIn.vllm(box, "fleeting", 0.2)
    container = docker.start(fleeting.command, "c", removes_itself=True, env=box.env | fleeting.env)
    box.start(
        services={"chat": chat.managed, "fleeting": fleeting.watched | {"container": "c", "lend": {"by": "sleep"}}}
    )
    box.service_in("fleeting", "ready")
    assert [box.cli("service", action, "fleeting").returncode for action in ("sleep", "stop", "start")] == [0, 1, 0]
    assert container.process.poll() is None

    box.cli("service", "stop", "chat")
    chat.set("hold start")
    box.client.control("chat", "start")
    chat.reach("start")
    assert box.cli("service", "stop", "chat").returncode == 0
    assert (box.service("chat")["pid"], box.service("chat")["goal"]) == (None, "stopped")
