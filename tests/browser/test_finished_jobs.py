"""The morning after: what failed, why, and how to run it again."""

import re

from playwright.sync_api import expect

from tests.browser.test_page import GREET, card
from tests.support.box import until, until_exists

FAIL = ["sh", "-c", r"echo step 1; printf '\033[31mCUDA out of memory\033[0m\n\n'; exit 3"]


def finish_300_after(box, failed_id):
    """They are skipped, which is far quicker than running them."""
    unit = {"command": ["true"], "memory": "16MiB", "after": [failed_id]}
    last = box.client.batch([unit | {"name": f"clip {number}"} for number in range(300)], env={})["units"][-1]
    assert box.outcome_of(last["id"]) == "skipped"
    until(lambda: box.client.status()["jobs_queued"] == 0)


def names(page, title="Finished"):
    return card(page, title).get_by_role("link")


def test_a_filter_a_search_and_older_pages_reach_a_failure_behind_300_jobs(box, open_page):
    box.start().outcome_of(box.submit(FAIL, name="100% 'Été'"))
    finish_300_after(box, "1")
    page = open_page()
    finished = card(page, "Finished")
    expect(names(page)).to_have_count(5)

    finished.get_by_role("button", name="Failed").click()
    expect(names(page)).to_have_text(["100% 'Été'"])
    expect(finished).to_contain_text(re.compile("Exit code 3.*CUDA out of memory"))
    finished.get_by_role("button", name="All").click()
    for typed, found in [("% 'éTÉ", ["100% 'Été'"]), ("clip_1", []), ("#7", ["clip 5"])]:
        page.get_by_label("Search finished jobs").fill(typed)
        expect(names(page)).to_have_text(found)

    page.get_by_label("Search finished jobs").clear()
    finished.get_by_role("button", name="Show more").click()
    expect(names(page)).to_have_count(50)
    seen = names(page).all_text_contents()
    for _ in range(6):
        first = names(page).first.text_content()
        finished.get_by_role("button", name="Older").click()
        expect(names(page).first).not_to_have_text(first)
        seen += names(page).all_text_contents()
    assert (len(seen), len(set(seen)), seen[-1]) == (301, 301, "100% 'Été'")
    expect(finished.get_by_role("button", name="Older")).to_be_hidden()

    finished.get_by_role("button", name="Newer").click()
    expect(names(page)).to_have_count(50)
    names(page).last.click()
    page.get_by_role("link", name="Overview").click()
    expect(names(page).last).to_be_in_viewport()


def test_a_long_job_that_fails_last_heads_the_finished_jobs(box, open_page):
    box.start().submit(until_exists(box.folder / "end", "exit 1"), name="fine-tune")
    box.outcome_of(box.submit(["false"]))
    finish_300_after(box, "2")
    page = open_page()
    (box.folder / "end").touch()
    expect(names(page).first).to_have_text("fine-tune")
    page.reload()
    expect(names(page).first).to_have_text("fine-tune")
    assert box.jobs()[0]["id"] == "302"  # the API's own order is still by id


def test_failures_head_the_page_with_their_causes_until_they_are_dismissed(box, open_page):
    box.start()
    for name, command in [*((f"night {number}", FAIL) for number in range(4)), ("fine", ["true"])]:
        box.outcome_of(box.submit(command, name=name))
    page = open_page()
    page.set_viewport_size({"width": 390, "height": 800})
    failures = card(page, "Failures")
    expect(failures).to_contain_text("4 jobs failed in the last day")
    expect(names(page, "Failures")).to_have_text(["night 3", "night 2", "night 1"])
    expect(failures.get_by_text("CUDA out of memory", exact=True).first).to_be_in_viewport()

    page.get_by_label("Search finished jobs").fill("fine")
    failures.get_by_role("button", name="Show all failed jobs").click()
    expect(names(page)).to_have_text([f"night {number}" for number in (3, 2, 1, 0)])
    expect(page.get_by_label("Search finished jobs")).to_be_empty()
    failures.get_by_role("button", name="Dismiss").click()
    expect(failures).to_be_hidden()
    page.reload()
    box.submit(FAIL, name="morning")
    expect(names(page, "Failures")).to_have_text(["morning"])


def test_a_failed_preset_runs_again_with_its_parameters(box, open_page):
    command = ["sh", "-c", 'echo "$HOSTD_PARAM_GREETING" "$@"; test -e mended', *GREET["command"][3:]]
    params = {"greeting": "good\nmorning", "times": 2**64 - 1, "voice": "loud", "wave": False}
    box.start(presets={"greet": GREET | {"command": command}})
    assert box.outcome_of(box.client.run_preset("greet", params)["id"]) == "failed"
    box.kill_daemon()
    box.restart()
    page = open_page()
    names(page, "Failures").click()
    (box.folder / "mended").touch()
    page.get_by_role("button", name="Run again").dblclick()
    expect(card(page, "Job")).to_contain_text(re.compile("succeeded.*#2"))
    assert [box.output_of(job["id"]) for job in box.jobs()] == [f"good\nmorning {2**64 - 1} loud false\n"] * 2


def test_a_failed_command_shows_the_line_that_runs_it_again(box, open_page):
    box.start().outcome_of(box.submit(["sh", "-c", "echo try; test -e mended || exit 4"]))
    page = open_page()
    names(page, "Failures").click()
    program, *arguments = card(page, "Run again").locator("pre").text_content().split()
    (box.folder / "mended").touch()
    assert (program, box.cli(*arguments).returncode) == ("hostd", 0)
    expect(card(page, "Job")).to_contain_text("succeeded")
    expect(card(page, "Earlier attempts")).to_contain_text("exit code 4")
    expect(card(page, "Output")).to_have_text("try try")
    page.keyboard.press("Escape")
    expect(card(page, "Finished")).to_contain_text("tried once before")
    expect(card(page, "Failures")).to_be_hidden()
