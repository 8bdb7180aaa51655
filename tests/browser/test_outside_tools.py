"""/metrics and /openapi.json, as judged by the tools that read them."""

import re
import subprocess
from pathlib import Path

import openapi_spec_validator

from tests.support.box import BIN
from tests.support.servers import StandInVllm

ALERTS = Path(__file__).parents[2] / "examples/alerts.yaml"
PRESETS = {"nothing": {"kind": "command", "memory": "16MiB", "params": {"words": "text"}, "command": ["true"]}}


def passes(program, *arguments, **options):
    ran = subprocess.run([BIN / program, *arguments], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def fill(box):
    """Give every list in the replies something to hold."""
    box.env["CUDA_VISIBLE_DEVICES"] = ""
    box.start(
        presets=PRESETS, schedules={"yearly": {"preset": "nothing", "cron": "0 0 1 1 *", "params": {"words": "x"}}}
    )
    vllm = StandInVllm(box)
    vllm.replay("busy")
    vllm.seen_as("ready")
    spec = {"output": "card.mp4", "size": "320x180", "scenes": [{"color": "navy"}]}
    box.client.wait(box.client.render(spec, cwd=box.folder)["id"])
    box.client.acquire("all the slots", memory="1MiB", slots={"gpu": 2})
    box.submit(["true"], gpu=True)


def test_promtool_passes_the_metrics_and_the_rules_name_only_metrics_that_exist(box, nvml):
    fill(box)
    with box.client._transport.open("GET", "/metrics") as response:
        metrics = response.read().decode()
    passes("promtool", "check", "metrics", input=metrics)
    assert set(re.findall(r"hostd_\w+", ALERTS.read_text())) <= set(re.findall(r"^hostd_\w+", metrics, re.MULTILINE))


def test_promtool_passes_the_rules_and_each_fires_only_when_it_should():
    passes("promtool", "check", "rules", ALERTS)
    passes("promtool", "test", "rules", Path(__file__).with_name("alerts-test.yaml"))


def test_schemathesis_finds_no_reply_outside_the_description(box, nvml):
    fill(box)
    openapi_spec_validator.validate(box.request("GET", "/openapi.json").body)
    checks = (
        "not_a_server_error",
        *(f"{what}_conformance" for what in ("status_code", "content_type", "response_schema")),
    )
    passes(
        "schemathesis",
        *("run", f"http://{box.client.status()['listen']}/openapi.json", "--checks", ",".join(checks)),
        # Over TCP, where no request that it makes up can run a command.
        *("--header", f"Authorization: Bearer {box.cli('token').stdout.strip()}"),
        *("--exclude-path", "/v1/events", "--generation-deterministic", "--max-examples", "15"),
        cwd=box.folder,
    )
