from prometheus_client.parser import text_string_to_metric_families

from hostd.core.units import MIB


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

    after = scrape(box)
    about_servers = ("hostd_service_", "hostd_warnings")  # others on this machine may come and go
    added = {key for key in after.keys() - before.keys() if not key[0].startswith(about_servers)}
    assert added == {("hostd_jobs_waiting", "needs_slot")}
    assert {
        key: value - before[key]
        for key, value in after.items()
        if key[0].startswith("hostd_") and key[0].endswith("_total") and value != before[key]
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
