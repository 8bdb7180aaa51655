import re
import sys

import pytest
from playwright.sync_api import expect

from tests.support.box import free_port, python, until, until_exists
from tests.support.servers import StandInVllm

MARKUP = "<script>alert(1)</script>"
GREET = {
    "kind": "command",
    "memory": "16MiB",
    "params": {
        "greeting": "text",
        "times": {"type": "integer", "minimum": 1, "default": 2},
        "voice": {"choices": ["soft", "loud"]},
        "wave": {"type": "boolean", "default": True},
    },
    "command": ["sh", "-c", 'echo "$HOSTD_PARAM_GREETING" "$@"', "sh", "{{times}}", "{{voice}}", "{{wave}}"],
}
CARD = {"kind": "render", "spec": {"output": "card.mp4", "size": "320x180", "scenes": [{"color": "navy"}]}}


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_markup_in_names_commands_and_logs_shows_as_text(box, open_page):
    image = "<img src=x onerror=alert(2)>"
    box.start(
        services={MARKUP: {"kind": "ollama", "url": "http://127.0.0.1:1"}},
        presets={"x": GREET | {"description": image}},
    )
    page, dialogs = open_page(), []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    box.client.acquire(MARKUP, memory="1MiB")
    box.submit(["echo", image], name=MARKUP)
    for name, text in [("Finished", MARKUP), ("Leases", MARKUP), ("Services", MARKUP), ("Presets", image)]:
        expect(card(page, name)).to_contain_text(text)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    expect(card(page, "Output")).to_have_text(image)
    assert (dialogs, page.locator("main :is(script, img)").count()) == ([], 0)


def test_the_bar_and_the_queue_follow_the_box_and_control_it(box, open_page):
    box.start()
    page = open_page()
    expect(card(page, "Queue")).to_contain_text("No job is running or waiting")
    box.client.acquire("flux", memory="1GiB")
    expect(card(page, "Memory")).to_contain_text(re.compile(r"Promised\s*1\.0\sGiB"))
    bar, promised = page.locator(".bar"), page.locator(".bar .promised")
    share = 2**30 / box.memory()["total_bytes"]
    until(lambda: abs(promised.bounding_box()["width"] - share * bar.bounding_box()["width"]) < 1)

    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("Admissions are paused.")).to_be_visible()
    box.submit(["sleep", "600"], name="long")
    expect(card(page, "Queue")).to_contain_text(box.job_in("queued")["reason"]["message"], ignore_case=True)
    page.get_by_role("button", name="Resume").click()
    box.job_in("running")

    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Release flux").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel long").click()
    expect(card(page, "Finished")).to_contain_text("cancelled")
    page.get_by_role("button", name="Release flux").click()
    expect(card(page, "Leases")).to_be_hidden()


def test_a_preset_runs_from_the_keyboard_and_updates_disturb_no_typing(box, open_page):
    box.start(presets={"greet": GREET})
    page = open_page()
    page.get_by_label("Greeting").focus()
    page.keyboard.type("good ")
    box.client.acquire("meanwhile", memory="1MiB")
    expect(card(page, "Leases")).to_be_visible()
    page.keyboard.type("morning")
    for key in ("Tab", "3", "Tab", "l", "Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    card(page, "Finished").get_by_role("link", name="greet").press("Enter")
    expect(card(page, "Output")).to_have_text("good morning 3 loud false")
    page.keyboard.press("Escape")
    expect(card(page, "Queue")).to_be_visible()


def test_a_fallback_is_marked_and_explained_and_a_refusal_is_shown(box, open_page):
    box.env["CUDA_VISIBLE_DEVICES"] = ""
    box.start(presets={"card": CARD})
    page = open_page()
    page.get_by_role("button", name="Run card").click()
    expect(card(page, "Finished")).to_contain_text(re.compile("succeeded.*CPU fallback"))
    page.get_by_role("button", name="Run card").click()
    expect(card(page, "Presets").get_by_role("alert")).to_contain_text("card.mp4")
    page.get_by_title("card fell back to the CPU").click()
    expect(card(page, "Attempts").get_by_role("listitem")).to_contain_text(
        [re.compile("h264_nvenc.*failed"), "libx264"]
    )
    expect(card(page, "Job")).to_contain_text(box.client.job("1")["detail"])
    expect(card(page, "Outputs")).to_contain_text(str(box.folder / "card.mp4"))


def test_the_plan_draws_jobs_one_after_another(box, open_page):
    box.start(slots={"gpu": 1})
    job = {"kind": "command", "command": ["sleep", "600"], "memory": "16MiB", "slots": {"gpu": 1}}
    box.request("POST", "/v1/jobs", job | {"name": "first", "estimate": "1h"})
    box.job_in("running")
    page = open_page()
    box.request("POST", "/v1/jobs", job | {"name": "second", "estimate": "2h", "deadline": "2h"})
    expect(card(page, "Plan").get_by_role("link")).to_have_text(["first", "second"])
    expect(card(page, "Queue")).to_contain_text("will miss its deadline")
    expect(card(page, "Plan").get_by_role("img")).to_have_count(2)
    first, second = (stretch.bounding_box() for stretch in card(page, "Plan").get_by_role("img").all())
    assert second["x"] == pytest.approx(first["x"] + first["width"], rel=0.05)
    assert second["width"] == pytest.approx(2 * first["width"], rel=0.1)


def test_a_model_load_shows_its_figures(box, open_page):
    (box.folder / "model.bin").write_bytes(b"w" * 2**23)
    box.start().request("POST", "/v1/jobs", {"kind": "load", "model": str(box.folder / "model.bin")})
    page = open_page()
    card(page, "Finished").get_by_role("link").click()
    expect(card(page, "Model load")).to_contain_text("8 MiB of 8 MiB")


def test_a_service_is_started_put_to_sleep_woken_and_stopped(box, open_page):
    for route in ("system_stats", "prompt"):  # enough of ComfyUI's API, as files
        (box.folder / route).write_text('{"exec_info": {"queue_remaining": 0}}')
    port = free_port()
    command = [sys.executable, "-m", "http.server", str(port), "--bind", "127.0.0.1", "--directory", str(box.folder)]
    images = {"kind": "comfyui", "url": f"http://127.0.0.1:{port}", "memory": "32MiB", "command": command}
    box.start(services={"images": images | {"lend": {"by": "stop"}}})
    page = open_page()
    page.on("dialog", lambda dialog: dialog.accept())
    try:
        for verb, state in [("Start", "ready"), ("Sleep", "asleep"), ("Wake", "ready"), ("Stop", "down")]:
            page.get_by_role("button", name=f"{verb} images").click()
            expect(page.get_by_role("listitem").filter(has_text="images").locator(".badge")).to_have_text([state])
            assert box.client.status()["services"][0]["state"] == state
    finally:
        box.request("POST", "/v1/services/images/stop")  # it would outlive the daemon
        until(lambda: box.client.status()["services"][0]["state"] == "down")


def test_a_long_log_shows_its_end_and_follows(box, open_page):
    done = box.folder / "done"
    noise = python(r"print('early\n' + 'line\n' * 400_000 + '10%\r\x1b[32m99%\x1b[0m')")
    box.start().submit(
        ["sh", "-c", '"$1" "$2" "$3"; shift 3; exec "$@"', "sh", *noise, *until_exists(done, "echo the end")]
    )
    until(lambda: b"99%" in b"".join(box.client.log("1")))
    page = open_page()
    page.goto(page.url + "#job=1")
    expect(card(page, "Output")).to_contain_text("line 99%")
    done.touch()
    expect(card(page, "Output")).to_contain_text("99% the end")
    assert "early" not in card(page, "Output").text_content()
    assert page.evaluate("performance.getEntriesByType('resource').every((each) => each.decodedBodySize < 300_000)")
    page.goto(page.url.replace("=1", "=7"))
    expect(page.get_by_text("there is no job '7'")).to_be_visible()


def test_a_read_only_page_fits_a_phone_in_light_and_dark_and_has_no_controls(box, nvml, open_page):
    box.start(presets={"greet": GREET})
    vllm = StandInVllm(box)
    vllm.replay("busy")
    vllm.seen_as("ready")
    box.submit(["sh", "-c", "sleep 600", "y" * 300], name="x" * 200)
    page = open_page("--read-only")
    page.set_viewport_size({"width": 320, "height": 640})
    expect(card(page, "Services")).to_contain_text("2 running, 1 waiting")
    expect(page.get_by_role("button")).to_have_text(["1 h", "6 h", "24 h", "Sign out"])
    backgrounds = set()
    for scheme, view, shown in [("light", "#", "Queue"), ("dark", "#job=1", "Log")]:
        page.emulate_media(color_scheme=scheme)
        page.goto(page.url.partition("#")[0] + view)
        expect(card(page, shown)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
