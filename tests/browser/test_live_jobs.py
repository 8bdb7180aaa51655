"""Jobs that wait or run: their times, their memory, and their controls."""

import re

from playwright.sync_api import expect

from tests.browser.test_page import card
from tests.support.box import until, until_exists
from tests.support.trainer import trainer, until_noted


def row(page, name):
    return card(page, "Queue").get_by_role("listitem").filter(has=page.get_by_role("link", name=name, exact=True))


def test_a_start_time_appears_and_moves_as_jobs_ahead_come_and_go(box, open_page):
    def queue(name, **terms):
        job = {"kind": "command", "command": ["sleep", "600"], "memory": "16MiB", "slots": {"gpu": 1}}
        return box.request("POST", "/v1/jobs", job | {"name": name, "estimate": "30m"} | terms).body["id"]

    def minutes_shown():
        """How long after the first job's start the page says that the last one starts."""
        start = re.search(r"should start.*?(\d+):(\d+)", row(page, "last").text_content())
        began = page.evaluate("(at) => [new Date(at).getHours(), new Date(at).getMinutes()]", started_at * 1000)
        return start and ((int(start[1]) - began[0]) * 60 + int(start[2]) - began[1]) % 720

    def until_it_starts_behind(count):
        until(lambda: round((minutes_shown() or 0) / 30) == count)

    box.start(slots={"gpu": 1})
    page = open_page()
    started_at = box.job_in("running", queue("first"))["started_at"]
    second = queue("second", priority=8)
    queue("last", priority=1)
    until_it_starts_behind(2)
    third = queue("third", priority=8)
    until_it_starts_behind(3)
    box.client.cancel(second)
    box.client.cancel(third)
    until_it_starts_behind(1)


def test_a_job_shows_its_use_of_a_card_its_peak_and_an_overrun_while_it_runs(box, nvml, open_page):
    def hold_gib(size_gib):
        nvml.set_processes({int(pid.read_text()): size_gib * 2**30})

    nvml.be_a_card(24 * 2**30)
    pid = box.folder / "pid"
    box.start()
    page = open_page()
    box.submit(["sh", "-c", "echo $$ >draft; mv draft pid; exec sleep 600"], name="train", gpu_memory="12GiB")
    until(pid.exists)
    hold_gib(10)
    expect(row(page, "train")).to_contain_text("GPU 0: 10.0 GiB of 12.0 GiB")
    hold_gib(14)
    expect(row(page, "train")).to_contain_text(re.compile(r"over its claim.*overran its claim by 2\.0\sGiB"))
    hold_gib(3)
    expect(row(page, "train")).to_contain_text("GPU 0: 3.0 GiB of 12.0 GiB · peak 14.0 GiB")
    row(page, "train").get_by_role("link").click()
    expect(card(page, "Job")).to_contain_text("GPU 0: 3.0 GiB of 12.0 GiB · peak 14.0 GiB")


def test_an_interruption_shows_in_the_queue_and_among_the_attempts(box, open_page):
    box.start().submit(trainer(exit_code=0), name="train", preemptible=True)
    until_noted(box, "ready")
    page = open_page()
    box.client.interrupt("1")
    expect(row(page, "train")).to_contain_text(re.compile("running.*interrupted once"))
    row(page, "train").get_by_role("link").click()
    expect(card(page, "Job")).to_contain_text("Interruptedonce")
    expect(card(page, "Earlier attempts")).to_contain_text("interrupted by its owner")


def test_a_cancelled_job_is_stopping_until_it_has_ended(box, open_page):
    stubborn = ["sh", "-c", 'trap "" TERM; touch ready; exec "$@"', "sh", *until_exists(box.folder / "end")]
    box.start(stop_timeout="10m").submit(stubborn, name="stubborn")
    until((box.folder / "ready").exists)
    page, questions = open_page(), []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    try:
        page.get_by_role("button", name="Cancel stubborn").dblclick()
        expect(row(page, "stubborn").locator(".badge")).to_have_text(["stopping"])
        assert questions == ["Cancel stubborn?"]
        page.reload()
        expect(row(page, "stubborn").locator(".badge")).to_have_text(["stopping"])
        expect(row(page, "stubborn").get_by_role("button")).to_be_hidden()
    finally:
        (box.folder / "end").touch()
    expect(card(page, "Finished")).to_contain_text("cancelled")


def test_a_double_click_on_pause_pauses(box, open_page):
    box.start()
    page, posts = open_page(), []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url.rpartition("/")[2]))
    pause = page.get_by_role("button", name="Pause").bounding_box()
    page.mouse.move(pause["x"] + pause["width"] / 2, pause["y"] + pause["height"] / 2)
    for click_count in (1, 2):  # the second lands on Resume, as a slow one does
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    assert (posts, box.client.status()["paused"]) == (["pause"], True)


def test_a_lease_shows_its_use_of_a_card(box, nvml, open_page):
    nvml.be_a_card(24 * 2**30)
    program = box.start().spawn(["sleep", "600"])
    box.client.acquire("flux", memory="64MiB", gpu_memory="12GiB", pid=program.pid)
    nvml.set_processes({program.pid: 10 * 2**30})
    expect(card(open_page(), "Leases")).to_contain_text("GPU 0: 10.0 GiB of 12.0 GiB")
