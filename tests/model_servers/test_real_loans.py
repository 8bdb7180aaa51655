"""Real Ollama and llama-server, with a real model in real memory."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from hostd.core.units import MIB
from tests.model_servers.conftest import SERVERS
from tests.support.box import python, settle_memory, until
from tests.support.stand_ins import call, open_url

LENDERS = [("ollama", "sleep"), ("ollama", "stop"), ("llama", "stop"), ("llama_router", "sleep")]
SPARE_MIB, JOB_MIB = 350, 1100  # each server holds about 1,400 MiB, and a job of 1 GiB could use the floor


def chat(url, **options):
    body = {"model": "smol", "messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 4} | options
    return call(url + "/v1/chat/completions", body)


def start_with_little_to_spare(box, service, spare_mib=SPARE_MIB):
    """Start the server and load its model, then restart hostd with a floor that leaves only so much beside it."""
    services = {"chat": service | {"autostart": True, "gateway": "127.0.0.1:0"}}
    box.start(services=services)
    assert chat(box.service_in("chat", "ready", changing=False)["gateway"]).status == 200
    settle_memory()
    memory = box.memory()
    floor_bytes = memory["available_bytes"] - memory["promised_bytes"] - spare_mib * MIB
    box.kill_daemon()
    box.start(services=services, memory={"floor": f"{floor_bytes}B"})
    return box.service_in("chat", "ready")


def hog(box):
    code = f"held = b'x' * ({JOB_MIB - 30} << 20)\nimport os, time\nwhile not os.path.exists('go'): time.sleep(0.02)"
    return box.submit(python(code), memory=f"{JOB_MIB}MiB")


@pytest.mark.parametrize(("server", "by"), LENDERS)
def test_a_job_gets_the_memory_after_a_running_request_and_a_later_request_gets_its_answer(box, request, server, by):
    lend = {"by": by, "after_idle": "1s"}
    gateway = start_with_little_to_spare(box, request.getfixturevalue(server) | {"lend": lend})["gateway"]

    asked = {"model": "smol", "prompt": "1, 2, 3, 4,", "max_tokens": 30, "temperature": 0, "stream": True}
    with open_url(gateway + "/v1/completions", asked) as stream:
        first = stream.readline()
        job = hog(box)
        assert box.client.job(job)["state"] == "queued"
        pieces = (first + stream.read()).split(b"data: ")[1:]
    assert pieces.pop().strip() == b"[DONE]"
    assert json.loads(pieces[-1])["choices"][0]["finish_reason"] == "length"

    until(lambda: box.client.job(job)["state"] == "running", timeout_s=60)
    assert box.service("chat")["lent"]
    with ThreadPoolExecutor() as pool:
        held = pool.submit(chat, gateway)
        box.service_waits("chat", "needs_memory")
        assert not held.done()
        (box.folder / "go").touch()
        assert held.result().body["choices"][0]["message"]["content"]
    assert box.client.job(job)["outcome"] == "succeeded"
    assert box.service("chat")["last_start"]["ready_s"] > 0


@pytest.mark.timeout(600)
def test_a_request_interrupts_a_fine_tune_which_then_resumes_from_its_checkpoint(box, llama):
    def steps_taken():
        return b"".join(box.client.log(job)).count(b"'loss':")

    gateway = start_with_little_to_spare(box, llama | {"lend": {"by": "stop", "after_idle": "1s"}})["gateway"]
    steps, repository = 60, SERVERS.parent
    script = [SERVERS / "trainer/bin/python", "-u", repository / "examples/fine_tune.py"]
    command = [*script, SERVERS / "smol", repository / "README.md", steps]
    job = box.submit(
        list(map(str, command)), memory="1300MiB", preemptible=True, env=box.env | {"OMP_NUM_THREADS": "1"}
    )
    evaluation = box.submit(["test", "-d", f"tuned/checkpoint-{steps}"], after=[job])
    until(steps_taken, timeout_s=240)
    assert box.service("chat")["lent"]

    asked_at = time.monotonic()
    assert chat(gateway).body["choices"][0]["message"]["content"]
    waited_s, seen = time.monotonic() - asked_at, box.client.job(job)
    assert waited_s < seen["grace_s"] + box.service("chat")["last_start"]["ready_s"]
    [checkpoint] = (box.folder / "tuned").glob("checkpoint-*")
    assert 0 < int(checkpoint.name.removeprefix("checkpoint-")) < steps
    assert (seen["interruptions"], box.client.job(evaluation)["state"]) == (1, "queued")

    assert box.outcome_of(evaluation, timeout_s=300) == "succeeded"
    assert steps_taken() == pytest.approx(steps, abs=1)  # the step that was cut short may be taken twice
    print(f"the request waited {waited_s:.1f} s, and the fine-tune resumed from {checkpoint.name}")


@pytest.mark.parametrize("server", ["ollama", "llama"])
def test_a_service_that_has_not_opted_in_is_never_touched(box, request, server):
    before = start_with_little_to_spare(box, request.getfixturevalue(server))
    job = hog(box)
    assert "stopping chat" in until(lambda: box.client.job(job)["reason"])["message"]
    assert box.client.plan()["loans"] == []
    assert chat(before["gateway"]).status == 200
    after = box.service("chat")
    assert (after["pid"], after["last_start"], box.client.job(job)["state"]) == (
        before["pid"],
        before["last_start"],
        "queued",
    )


def test_a_request_that_would_make_ollama_load_a_model_waits_for_room(box, ollama):
    box.start(
        grantable_mib=2500, services={"chat": ollama | {"autostart": True, "gateway": "127.0.0.1:0", "max_wait": "1s"}}
    )
    gateway = box.service_in("chat", "ready", changing=False)["gateway"]
    hold = box.client.hold(box.memory()["grantable_bytes"] - 150 * MIB, "1h")
    refused = call(gateway + "/api/generate", {"model": "smol", "prompt": "Hi"})
    assert (refused.status, refused.body["reason"]["code"]) == (503, "needs_memory")
    assert "needs" in refused.body["error"]
    assert call(gateway + "/api/ps").body == {"models": []}
    assert call(gateway + "/api/generate", {"model": "no-such-model"}).status == 404

    box.client.release(hold["id"])
    assert call(gateway + "/api/generate", {"model": "smol", "options": {"num_ctx": 256}}).status == 200
    hold = box.client.hold(box.memory()["grantable_bytes"] - 400 * MIB, "1h")
    assert chat(gateway).status == 503  # at its default context it would load again, a gibibyte larger
    box.client.release(hold["id"])
    assert chat(gateway).status == 200
    assert not any(each["code"] == "gateway_bypassed" for each in box.client.status()["warnings"])


def test_watching_lets_llama_server_doze_and_a_request_wakes_it_by_the_ledger(box, dozing_llama):
    box.start(services={"chat": dozing_llama | {"autostart": True, "gateway": "127.0.0.1:0"}})
    seen = box.service_in("chat", "asleep", changing=False)
    assert call(seen["gateway"] + "/slots").status == 503
    assert call(seen["gateway"] + "/props").body["is_sleeping"]
    assert chat(seen["gateway"]).status == 200
    assert box.service("chat")["last_start"]["at"] > seen["last_start"]["at"]


def test_setup_offers_a_gateway_and_lending_for_a_server_that_it_finds(box, ollama):
    box.start(services={"chat": ollama | {"autostart": True}})
    box.service_in("chat", "ready")
    printed = box.cli("setup", "--yes", "--no-start", "--gateways", "--lend").stdout
    written = yaml.safe_load((box.folder / "config/hostd/config.yaml").read_text())["services"]
    [entry] = [each for each in written.values() if each["url"] == ollama["url"]]
    assert entry["lend"] == {"by": "sleep"}
    assert f"clients at http://{entry['gateway']}" in printed
