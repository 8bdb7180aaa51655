"""Photograph the web page of a real daemon on the tests' stand-in GB10.

The services and the queue are live. The past day's memory and swaps are made up, and its jobs are real runs, backdated.
"""

import shutil
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import click
from playwright.sync_api import expect, sync_playwright

from hostd.core.jobs import Peak
from hostd.core.swaps import Cause, Swap
from hostd.core.units import GIB
from hostd.store.database import Store
from hostd.store.samples import save_sample
from tests.support.box import Box, until
from tests.support.nvml import FakeNvml, build_library
from tests.support.paper import IDLE_GIB, Paper, holding
from tests.support.stand_ins import StandIn, call

HOUR_S = 3600
MODELS_GIB = {"chat": 36, "coder": 19, "speech": 6, "big": 66}
LOADED = ("chat", "coder")
# Times are hours ago. Each row says which models are loaded from then on, and for whom the others gave way.
TURNS = [
    (24, ("chat", "coder"), None),
    (20.5, ("chat", "big"), "big"),
    (18, ("chat", "coder"), "coder"),
    (13, ("coder",), "job 2 (evaluate)"),
    (8.5, ("chat", "coder", "speech"), None),
    (5.5, ("chat", "big"), "big"),
    (3, LOADED, "coder"),
]
PAST_JOBS = [  # name, start, end, GiB and exit code
    ("thumbnails", 16.5, 15, 14, 0),
    ("evaluate", 13, 10, 72, 1),
    ("transcribe", 7.5, 6.75, 12, 0),
]
PRESETS = {
    "backup": {"kind": "command", "memory": "1GiB", "description": "Copy the models to the NAS", "command": ["true"]}
}


@click.command()
@click.argument("file", type=click.Path(path_type=Path), default="docs/web-page.png")
@click.option("--width", type=int, default=1200, show_default=True, help="In pixels. A phone has about 390.")
@click.option("--dark", is_flag=True)
def main(file: Path, width: int, dark: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hostd-")))
        box = Box(folder)
        nvml = FakeNvml(build_library(folder / "bin"), folder / "nvml")
        box.env |= nvml.env
        paper = stack.enter_context(closing(Paper(box, nvml)))
        stack.enter_context(closing(box))
        box.prefix += ["unshare", "--uts", "sh", "-c", 'hostname spark && exec "$@"', "sh"]
        box.start(gateway="127.0.0.1:0", services=_services(box, paper), presets=PRESETS)
        _make_up_the_day(box)
        _put_to_work(box)
        _photograph(box, file, width, dark)


def _services(box: Box, paper: Paper) -> dict[str, dict]:
    engines = {name: StandIn.engine(box, name, gib) for name, gib in MODELS_GIB.items() if name != "chat"}
    others = {name: each.on_demand | {"memory": f"{MODELS_GIB[name]}GiB"} for name, each in engines.items()}
    return {"chat": paper.vllm(0.3).on_demand | {"aliases": ["gpt-4o"]}, **others}


def _make_up_the_day(box: Box) -> None:
    scripts = {0: "true", 1: "echo 'ValueError: shard 7 of the test set has no labels'; exit 1"}
    job_ids = [box.submit(["sh", "-c", scripts[code]], name=name) for name, *_, code in PAST_JOBS]
    for job_id in job_ids:
        box.outcome_of(job_id)
    floor_bytes, now = box.memory()["floor_bytes"], time.time()
    box.kill_daemon()
    with closing(Store(box.state / "hostd.db")) as store:
        for job_id, (_, start_h, end_h, gib, _) in zip(job_ids, PAST_JOBS, strict=True):
            job, times = store.job(job_id), {"started_at": now - start_h * HOUR_S, "finished_at": now - end_h * HOUR_S}
            work = replace(job.work, claim=replace(job.work.claim, memory_bytes=gib * GIB))
            store.save_job(replace(job, work=work, peak=Peak(gib * GIB), **times))
        store.save_note("swaps", list(_swaps(now)))
        with store.transaction(survives_power_cut=False):
            store.execute("DELETE FROM memory_samples")
            for minutes_ago in range(24 * 60, 0, -1):
                since = now - 60 * minutes_ago
                span = {"at": since, "since": since, "until": now - 60 * (minutes_ago - 1)}
                save_sample(store, span | _memory(minutes_ago / 60, floor_bytes))
    box.restart()


def _swaps(now: float):
    for (_, before, _), (hours_ago, after, other) in pairwise(TURNS):
        for name in (each for each in before if each not in after):
            cause = Cause.REQUEST if other in MODELS_GIB else Cause.JOB
            yield Swap(now - hours_ago * HOUR_S, name, None, cause, other, MODELS_GIB[name] * GIB)


def _memory(hours_ago: float, floor_bytes: int) -> dict[str, int]:
    loaded = next(names for start_h, names, _ in reversed(TURNS) if start_h >= hours_ago)
    services_bytes = GIB * sum(MODELS_GIB[name] for name in loaded)
    jobs_bytes = GIB * sum(gib for _, start_h, end_h, gib, _ in PAST_JOBS if end_h < hours_ago <= start_h)
    available_bytes = IDLE_GIB * GIB - services_bytes - jobs_bytes
    return {
        "available_bytes": available_bytes,
        "grantable_bytes": max(0, available_bytes - floor_bytes),
        "promised_bytes": 0,
        "services_bytes": services_bytes,
        "leases_bytes": jobs_bytes,
    }


def _put_to_work(box: Box) -> None:
    gateway = box.client.status()["gateway"]
    for name in (*LOADED, "chat", "chat"):
        assert call(f"{gateway}/v1/completions", {"model": name}).status == 200
    job = {"kind": "command", "slots": {"gpu": 1}, "env": box.env}
    tune = {"name": "fine-tune", "command": holding(22, ["sleep", "600"]), "memory": "28GiB", "estimate": "2h"}
    box.job_in("running", box.request("POST", "/v1/jobs", job | tune).body["id"])
    until(lambda: box.memory()["leases_bytes"] > GIB)
    box.request(
        "POST", "/v1/jobs", job | {"name": "upscale", "command": ["true"], "memory": "30GiB", "estimate": "45m"}
    )


def _photograph(box: Box, file: Path, width: int, dark: bool) -> None:
    link = box.cli("open", "--no-browser").stdout.strip()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        looks = {"color_scheme": "dark" if dark else "light", "reduced_motion": "reduce", "locale": "en-GB"}
        page = browser.new_page(viewport={"width": width, "height": 800}, has_touch=width < 640, **looks)
        page.goto(link)
        for text in ("Starting it unloads", "should start"):
            expect(page.get_by_text(text).first).to_be_visible(timeout=30_000)
        page.screenshot(path=file, full_page=True)


if __name__ == "__main__":
    main()
