"""Servers of other kinds, and launched in other ways, at an owner's sizes."""

import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostd.core.units import GIB
from tests.support.box import free_port, is_running, until, until_exists
from tests.support.models import write_gguf
from tests.support.paper import TOTAL_GIB, holding, program
from tests.support.stand_ins import StandIn, call

pytestmark = pytest.mark.long

LOADING = """
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if os.path.exists("loaded") else 503)
        self.end_headers()
        self.wfile.write(b"{}")

hold_gib(2)
HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
"""


def script(box, name, code):
    return [sys.executable, str(box.install(name, program(code)[-1]))]


def only_service(box, state):
    return until(lambda: [each for each in box.client.status()["services"] if each["state"] == state])[0]


def test_a_llama_server_that_something_else_started_holds_its_models_size_while_it_loads(box, paper):
    write_gguf(box.folder / "big.gguf")
    os.truncate(box.folder / "big.gguf", 70 * GIB)
    box.start().spawn([*script(box, "llama-server", LOADING), "-m", "big.gguf", "--port", str(free_port())])
    only_service(box, "starting")
    job = box.submit(["true"], memory="60GiB")
    until(lambda: 68 * GIB < only_service(box, "starting")["promised_bytes"] < 85 * GIB)
    assert box.outcome_of(box.submit(["true"], priority=9)) == "succeeded"
    assert box.client.job(job)["state"] == "queued"
    (box.folder / "loaded").touch()
    assert only_service(box, "ready")["promised_bytes"] < GIB


def test_the_second_of_two_boxes_holds_its_share_until_it_is_steady_and_can_be_managed(box, paper):
    headless = [*script(box, "vllm", "hold_gib(9); time.sleep(600)"), "serve", "m", "--headless"]
    box.start(start_timeout="20s", services={"half": {"command": [*headless, "--gpu-memory-utilization", "0.5"]}})
    box.client.control("half", "start")
    starting = until(lambda: (seen := box.service("half"))["used_bytes"] and seen)
    assert starting["promised_bytes"] + starting["used_bytes"] > 0.5 * TOTAL_GIB * GIB
    ready = box.service_in("half", "ready", changing=False, failed=False)
    assert (ready["url"], ready["promised_bytes"]) == (None, 0)
    assert box.cli("service", "stop", "half").returncode == 0
    assert not is_running(ready["pid"])


def test_a_vllm_with_a_kv_cache_of_its_own_size_waits_for_its_default_share_to_be_free(box, paper):
    chat = paper.vllm(0.1)
    at = chat.command.index("--gpu-memory-utilization")
    chat.command[at : at + 2] = ["--kv-cache-memory-bytes", "6G"]
    box.start(services={"chat": chat.managed | {"lend": {"by": "stop"}}})
    box.job_in("running", box.submit(until_exists("go"), memory="30GiB"))
    box.client.control("chat", "start")
    box.service_waits("chat", "needs_memory")
    (box.folder / "go").touch()
    assert box.service_in("chat", "ready", changing=False)["size_bytes"] < 13 * GIB
    assert [each["code"] for each in box.client.status()["warnings"]] == ["default_share"]


def test_sglang_is_started_by_a_request_holds_its_peak_and_is_not_made_to_generate(box, paper):
    lark = StandIn.sglang(box, size_gib=60, share=0.5)
    box.start(gateway="127.0.0.1:0", services={"lark": lark.on_demand})
    lark.set("warms up", "hold answer")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(call, box.client.status()["gateway"] + "/v1/completions", {"model": "lark"})
        starting = until(lambda: (seen := box.service("lark"))["state"] == "starting" and seen["used_bytes"] and seen)
        held_gib = (starting["promised_bytes"] + starting["used_bytes"]) / GIB
        assert (starting["kind"], held_gib) == ("sglang", pytest.approx(TOTAL_GIB * (1 / 2 + 1 / 3), abs=1))
        lark.unset("warms up")
        box.service_in("lark", "ready", requests_running=1, kv_cache_usage=0.25)
        lark.unset("hold answer")
        assert answer.result().status == 200
    assert lark.journal() == ["prove", "answer"]


def test_a_start_command_may_return_early_and_what_it_leaves_is_measured_and_stopped(box, paper):
    speech = StandIn.engine(box, "speech", size_gib=6)
    entry = {
        "start_command": ["sh", "-c", f"setsid {shlex.join(speech.command)} & echo $! >pid"],
        "stop_command": ["sh", "-c", "kill $(cat pid) && touch stopped"],
    }
    entry |= {"env": speech.env, "cwd": str(box.folder), "memory": "6GiB", "on_demand": True}
    box.start(gateway="127.0.0.1:0", services={"speech": entry})
    assert call(box.client.status()["gateway"] + "/v1/completions", {"model": "speech"}).status == 200
    box.kill_daemon()
    assert box.restart().service_in("speech", "ready")["used_bytes"] > 6 * GIB
    assert box.cli("service", "stop", "speech").returncode == 0
    assert (box.folder / "stopped").exists()

    speech.set("cannot start")
    assert "the weights are damaged" in box.cli("service", "start", "speech").stderr


def test_any_other_holder_of_gpu_memory_is_named(box, paper):
    stranger = box.spawn(script(box, "transcribe.py", "hold_gib(5); time.sleep(600)"))
    box.start().job_in("running", box.submit(holding(1, ["sleep", "600"]), memory="2GiB"))
    until(lambda: box.memory()["leases_bytes"] > GIB)
    holders = until(lambda: box.client.status()["other_gpu_holders"])
    assert holders == [{"pid": stranger.pid, "name": "transcribe.py", "pool": "host", "used_bytes": 5 * GIB}]
    assert "transcribe.py" in box.cli("status").stdout


def test_a_command_that_does_not_listen_yet_is_shown_by_its_own_process(box, paper):
    command = ["sh", "-c", "echo $$ >pid; exec sleep 600", "{{port}}"]
    box.start(services={"slow": {"command": command, "cwd": str(box.folder), "memory": "1GiB"}})
    box.client.control("slow", "start")
    its_pid = int(until(lambda: (box.folder / "pid").exists() and (box.folder / "pid").read_text()))
    until(lambda: box.service("slow")["pid"] == its_pid)
