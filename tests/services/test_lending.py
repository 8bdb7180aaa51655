"""Loans, with a stand-in vLLM on a stand-in card. tests/model_servers makes them with real servers and memory."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.box import is_running, until, until_exists
from tests.support.stand_ins import StandIn, call

pytestmark = pytest.mark.long

SLEEP = "sleep level=2&mode=wait"
WAKE = ["wake weights", "reload", "wake kv_cache", "prove"]


@pytest.fixture
def chat(box, card):
    return StandIn.vllm(box)


def start(box, chat, by="sleep", lend=(), **settings):
    lend = {"by": by, "after_idle": "0s", "linger": "0s"} | dict(lend)
    box.start(services={"chat": chat.managed | {"autostart": True, "lend": lend, "gateway": "127.0.0.1:0"} | settings})
    return box.service_in("chat", "ready", changing=False)


def borrow(box, command=("true",)):
    return box.submit(command, gpu_memory="20GiB")


def ask(url):
    return call(url + "/v1/completions", {"prompt": "Hello"})


def test_jobs_in_a_row_cost_one_swap_and_a_request_ends_the_loan(box, chat):
    start(box, chat, lend={"linger": "1h"})
    for _ in range(3):
        assert box.client.wait(borrow(box))["outcome"] == "succeeded"
    box.service_in("chat", "asleep", lent=True)
    assert call(chat.gateway + "/health").status == 200
    assert box.service("chat")["lent"]
    assert ask(chat.gateway).body["choices"][0]["text"] == " 8"
    assert chat.journal() == ["start", "started", "prove", "prove", SLEEP, *WAKE, "answer"]


def test_a_held_request_goes_ahead_of_queued_jobs_or_gets_a_503_with_the_reason(box, chat):
    start(box, chat, max_wait="1s", lend={"after_idle": "2s"})
    box.job_in("running", borrow(box, until_exists(box.folder / "go")))
    queued = borrow(box)
    refused = ask(chat.gateway)
    assert (refused.status, refused.body["reason"]["code"]) == (503, "needs_memory")
    assert int(refused.headers["Retry-After"]) > 0
    chat.set("hold reload")
    (box.folder / "go").touch()
    chat.reach("reload")
    with ThreadPoolExecutor() as pool:
        held = pool.submit(ask, chat.gateway)
        assert box.client.job(queued)["state"] == "queued"
        chat.unset("hold reload")
        assert held.result().status == 200
    assert box.client.wait(queued)["outcome"] == "succeeded"


@pytest.mark.parametrize("way", ["gateway", "url"])
def test_a_running_request_is_never_cut_off(box, chat, way):
    start(box, chat, by="stop")
    chat.set("hold answer")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ask, getattr(chat, way))
        chat.reach("answer")
        job = borrow(box)
        until(lambda: box.client.job(job)["expected_start_at"])
        assert (box.service("chat")["state"], box.client.job(job)["state"]) == ("ready", "queued")
        chat.unset("hold answer")
        assert running.result().status == 200
    assert box.client.wait(job)["outcome"] == "succeeded"
    chat.reach("started", times=2)


def test_a_server_that_keeps_its_memory_gets_no_job_admitted_on_its_word(box, chat):
    chat.set("keeps its memory")
    start(box, chat)
    job = borrow(box)
    box.service_in("chat", "asleep", lent=True)
    until(lambda: box.client.job(job)["reason"]["code"] == "memory_held")
    assert ask(chat.gateway).status == 200
    assert box.client.job(job)["state"] == "queued"


def test_a_service_is_swapped_at_most_its_limit(box, chat):
    start(box, chat, lend={"max_swaps": 1})
    box.client.wait(borrow(box))
    box.service_in("chat", "ready", changing=False)
    second = borrow(box)
    until(lambda: box.client.job(second)["reason"]["code"] == "waits_for_quiet")
    assert (box.client.job(second)["expected_start_at"] or float("inf")) > box.client.job(second)["queued_at"] + 80000
    assert chat.journal().count(SLEEP) == 1


@pytest.mark.parametrize(("fault", "cause"), [("no dev mode", "VLLM_SERVER_DEV_MODE=1"), ("key", "api_key_file")])
def test_a_service_that_could_not_be_restored_is_not_released(box, chat, fault, cause):
    chat.set(fault)
    if fault == "key":
        chat.env["VLLM_API_KEY"] = "secret"
    start(box, chat)
    borrow(box)
    until(lambda: any("could not lend it" in each["message"] for each in box.client.status()["warnings"]))
    assert cause in box.service("chat")["detail"]
    assert SLEEP not in chat.journal()


def test_a_wake_that_answers_nonsense_is_cured_by_a_restart_and_reported(box, chat):
    chat.set("wakes damaged")
    chat.env["VLLM_API_KEY"] = "secret"
    (box.folder / "key").write_text("\ufeffsecret\r\n")
    before = start(box, chat, api_key_file=str(box.folder / "key"))
    assert box.cli("service", "sleep", "chat").returncode == 0
    assert "its wake failed, so hostd restarted it" in box.cli("service", "wake", "chat").stderr
    assert box.service("chat")["pid"] != before["pid"]


@pytest.mark.parametrize(
    ("by", "steps"),
    [("sleep", ["prove", SLEEP, "job", *WAKE]), ("stop", ["job", "start", "prove"])],
    ids=["sleep", "stop"],
)
def test_a_daemon_killed_at_every_step_of_a_loan_still_restores_the_service(box, chat, by, steps):
    start(box, chat, by)
    chat.set(f"hold {steps[0]}", "hold job")
    seen = len(chat.journal())
    hold_job = chat.folder / "hold job"
    job = borrow(
        box,
        [
            "sh",
            "-c",
            'echo job >> "$1"; while [ -e "$0" ]; do sleep 0.02; done',
            str(hold_job),
            str(chat.folder / "journal"),
        ],
    )
    for step, following in zip(steps, [*steps[1:], "nothing"], strict=True):
        until(lambda step=step, seen=seen: step in chat.journal()[seen:])
        box.kill_daemon()
        seen = len(chat.journal())
        chat.set(f"hold {following}")
        chat.unset(f"hold {step}")
        box.restart()
    box.service_in("chat", "ready", goal=None)
    assert ask(chat.url).body["choices"][0]["text"] == " 8"
    assert (box.client.job(job)["outcome"], chat.journal().count("job")) == ("succeeded", 1)


@pytest.mark.parametrize("by", ["sleep", "stop"])
def test_a_reboot_during_a_loan_ends_with_the_service_restored(box, chat, by):
    lend = {"by": by, "after_idle": "0s"}
    box.start(services={"chat": chat.managed | {"lend": lend}})
    box.cli("service", "start", "chat")
    server_pid = box.service("chat")["pid"]
    job = box.job_in("running", borrow(box, until_exists(box.folder / "never")))
    [wrapper_pid] = [lease["pid"] for lease in box.leases() if lease["job_id"] == job["id"]]
    box.kill_daemon()
    for pid in filter(is_running, (wrapper_pid, server_pid)):
        os.kill(pid, signal.SIGKILL)
    box.pretend_to_reboot()
    box.restart()
    box.service_in("chat", "ready", goal=None)
    assert ask(chat.url).status == 200


def test_a_service_that_has_not_opted_in_is_never_touched(box, chat):
    box.start(services={"chat": chat.managed | {"autostart": True}})
    box.service_in("chat", "ready", changing=False)
    job = borrow(box)
    assert "stopping chat" in until(lambda: box.client.job(job)["reason"])["message"]
    assert box.client.plan()["loans"] == []
    assert chat.journal() == ["start", "started", "prove"]


def test_a_config_that_changes_under_a_release_is_obeyed_or_warned_of(box, chat):
    chat.start_by_hand()
    box.start(services={"chat": chat.watched | {"lend": {"by": "sleep"}}})
    box.service_in("chat", "ready")
    assert box.cli("service", "sleep", "chat").returncode == 0
    box.kill_daemon()
    assert "chat left the config" in box.start().cli("status").stdout
    box.kill_daemon()
    box.start(services={"chat": chat.watched})
    box.service_in("chat", "ready", goal=None)


def test_a_restore_that_keeps_failing_is_over_once_the_owner_starts_the_server(box, chat):
    start(box, chat, by="stop")
    box.cli("service", "sleep", "chat")
    chat.set("cannot start")
    assert "exited with code 3" in box.cli("service", "wake", "chat").stderr
    chat.unset("cannot start")
    chat.start_by_hand()
    box.service_in("chat", "ready", goal=None, failed=False)
