"""Memory over time: its peaks, its gaps and its marks."""

import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from hostd.core.jobs import Outcome
from hostd.core.units import GIB
from hostd.store.database import Store
from hostd.store.samples import samples_of_the_day, save_sample
from tests.browser.test_page import card
from tests.store.test_marks import add_job
from tests.support.box import until

CHART = "Memory over time"


def stored(box):
    """Open the database while no daemon runs."""
    box.state.mkdir(mode=0o700, exist_ok=True)
    return closing(Store(box.state / "hostd.db"))


def add_day(store, peak_minutes_ago):
    """A quiet day on the paper GB10, with one minute in which a job held 60 GiB."""
    now = int(time.time())
    with store.transaction(survives_power_cut=False):
        for ago in range(1400, 0, -1):
            since, job_bytes = now - 60 * ago, 60 * GIB * (ago == peak_minutes_ago)
            room = {"available_bytes": 113 * GIB - job_bytes, "grantable_bytes": 105 * GIB - job_bytes}
            held = {"promised_bytes": 0, "services_bytes": 0, "leases_bytes": job_bytes}
            save_sample(store, {"at": since, "since": since, "until": since + 60} | room | held)


def is_drawn(page, ago_s, hours=1):
    """Whether the foot of the chart is filled in at that time."""
    inside = "(path, x) => path.isPointInFill(new DOMPoint(x, 99))"
    return page.locator(".plot path.others").evaluate(inside, 1000 * (1 - ago_s / (3600 * hours)))


def test_a_failed_job_stays_marked_after_300_more(box, open_page):
    with stored(box) as store, store.transaction(survives_power_cut=False):
        began = time.time() - 600
        add_job(store, "tune", began, began + 5, Outcome.FAILED)
        for number in range(300):
            add_job(store, "quick", began + 6 + number, began + 7 + number)
    box.start()
    page = open_page()
    box.submit(["false"], name="fresh")
    expect(page.locator(".marks .failed")).to_have_count(2)
    page.get_by_title("tune failed").click()
    expect(page.get_by_role("heading", name="tune")).to_be_visible()


@pytest.mark.long
def test_a_short_peak_outlasts_a_reload_and_an_outage_is_a_gap(box, paper, open_page):
    box.start()
    paper.use_outside(12 * GIB)
    peak = until(lambda: next((each for each in samples(box) if each["available_bytes"] == 101 * GIB), None))
    paper.use_outside(0)
    assert box.cli("reload").returncode == 0
    page = open_page()
    lowest = re.compile(rf"At its lowest, {peak['grantable_bytes'] / GIB:.1f}\sGiB")
    expect(card(page, CHART).get_by_role("img")).to_have_accessible_name(lowest)
    page.close()

    box.daemon.terminate()
    box.daemon.wait()
    with stored(box) as store:  # move what was sampled into the past, in place of waiting
        rows = samples_of_the_day(store, time.time())
        store.execute("DELETE FROM memory_samples")
        for each in rows:
            save_sample(store, each | {key: each[key] - 100 for key in ("at", "since", "until")})
    box.restart()
    page = open_page()
    expect(card(page, CHART).get_by_role("img")).to_have_accessible_name(lowest)
    assert [is_drawn(page, time.time() - at) for at in (rows[0]["since"] - 98, rows[-1]["until"] - 50)] == [True, False]
    page.locator(".plot .outage").hover(force=True)
    expect(card(page, CHART)).to_contain_text(re.compile(r"hostd was not running for 1m[45]\ds"))


def samples(box):
    return box.request("GET", "/v1/history").body["samples"]


def test_an_open_page_draws_no_memory_while_the_box_is_away(box, open_page):
    box.start()
    page = open_page()
    box.kill_daemon()
    expect(page.get_by_text("offline", exact=True)).to_be_visible()
    page.clock.set_fixed_time(time.time() + 300)
    until(lambda: page.locator(".plot path.others").evaluate("(path) => path.getBBox().x") < 950)
    assert not is_drawn(page, 150)


def test_a_tap_on_a_phone_finds_one_minutes_peak_in_a_day_and_its_job(box, paper, chromium):
    with stored(box) as store:
        add_day(store, peak_minutes_ago=720)
        add_job(store, "tune", time.time() - 720 * 60, time.time() - 719 * 60, Outcome.FAILED)
    link = box.start().cli("open", "--no-browser").stdout.strip()
    with chromium.new_context(viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(link)
        plot = card(page, CHART).get_by_role("img")
        plot.tap(position={"x": plot.bounding_box()["width"] / 2 + 5, "y": 60})
        expect(card(page, CHART)).to_contain_text(re.compile(r"Jobs 60\.0\sGiB.*Grantable 45\.0\sGiB"))
        card(page, CHART).get_by_role("heading").tap()
        expect(card(page, CHART)).not_to_contain_text("Grantable")
        plot.tap()
        card(page, CHART).get_by_role("link", name="tune failed").tap()
        expect(page.get_by_role("heading", name="tune")).to_be_visible()
