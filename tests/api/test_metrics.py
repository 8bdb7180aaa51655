import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hostd.core.units import GIB, MIB
from tests.support.box import free_port, until
from tests.support.stand_ins import call


def scrape(box):
    with box.client._transport.open("GET", "/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_follow_the_box_and_no_job_adds_a_series(box, nvml):
    box.env["CUDA_VISIBLE_DEVICES"] = ""
    name = 'a "quoted" \\ name'
    box.start(services={name: {"kind": "ollama", "url": "http://127.0.0.1:1"}})
    box.client.wait(box.submit(["true"], gpu=True))  # so NVML has answered
    before = scrape(box)
    spec = {"output": "card.mp4", "size": "320x180", "scenes": [{"color": "navy"}]}
    cause = box.client.wait(box.client.render(spec, cwd=box.folder)["id"])["attempts"][0]["cause"]
    for number in range(2):
        box.client.wait(box.submit(["false"], name=f"job {number}"))
    box.client.acquire("flux", memory="64MiB", slots={"gpu": 2})
    box.submit(["true"], gpu=True)
    until(lambda: {("hostd_jobs_waiting", "needs_slot"), ("hostd_gpu_temperature_celsius", "0")} <= scrape(box).keys())

    after = scrape(box)
    about_servers = ("hostd_service_", "hostd_swaps", "hostd_warnings")  # others on this machine may come and go
    added = {key for key in after.keys() - before.keys() if not key[0].startswith(about_servers)}
    assert added == {("hostd_jobs_waiting", "needs_slot")}
    assert {
        key: value - before[key]
        for key, value in after.items()
        if key[0].startswith("hostd_") and key[0].endswith("_total") and value != before.get(key, 0)
    } == {
        ("hostd_jobs_finished_total", "command", "failed"): 2,
        ("hostd_jobs_finished_total", "render", "succeeded"): 1,
        ("hostd_cpu_fallbacks_total", cause): 1,
    }
    expected = {
        ("hostd_memory_promised_bytes", "host"): 64 * MIB,
        ("hostd_slots_taken", "gpu"): 2,
        ("hostd_jobs", "queued"): 1,
        ("hostd_gpu_temperature_celsius", "0"): 44,
        ("hostd_service_state", "ollama", name, "down"): 1,
        ("hostd_service_used_bytes", name): None,  # unknown is not zero
    }
    assert {key: after.get(key) for key in expected} == expected


def test_a_swap_is_counted_by_its_cause_and_each_model_shows_its_use(box, paper):
    services = {name: paper.vllm(0.5, name).managed | {"on_demand": True} for name in ("chat", "coder")}
    gateway = box.start(gateway=f"127.0.0.1:{free_port()}", services=services).client.status()["gateway"]
    before, began = scrape(box), time.time()
    assert before["hostd_swaps_total", "request", "chat"] == before["hostd_service_requests_total", "chat"] == 0
    assert ("hostd_service_last_used_timestamp_seconds", "chat") not in before
    for model in ("chat", "chat", "coder"):
        assert call(f"{gateway}/v1/completions", {"model": model}).status == 200

    after = scrape(box)
    swaps = {key[1:]: count for key, count in after.items() if key[0] == "hostd_swaps_total" and count}
    assert swaps == {("request", "chat"): 1}
    assert [after["hostd_service_requests_total", name] for name in services] == [2, 1]
    assert after["hostd_service_state", "vllm", "chat", "down"] == after["hostd_service_on_demand", "chat"] == 1
    assert after["hostd_service_size_bytes", "chat"] == pytest.approx(61 * GIB, abs=GIB)
    assert after["hostd_service_start_duration_seconds", "chat"] == box.service("chat")["last_start"]["ready_s"]
    assert began < after["hostd_service_last_used_timestamp_seconds", "chat"] < time.time()
