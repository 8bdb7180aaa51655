"""Services on the page: what is loaded, what a start would displace or waits for, and why one failed."""

import re

import pytest
from playwright.sync_api import expect

from hostd.core.units import GIB
from tests.browser.test_page import card
from tests.decisions.test_swaps import ask, start_with
from tests.support.stand_ins import StandIn

pytestmark = pytest.mark.long


def row(page, name):
    return card(page, "Services").get_by_role("listitem").filter(has=page.locator(".name", has_text=name))


def names_under(page, heading):
    return page.get_by_role("list", name=heading, exact=True).locator(".name")


def test_a_click_displaces_what_its_row_said(box, paper, open_page):
    start_with(box, *(StandIn.engine(box, *each) for each in [("chat", 60), ("coder", 70), ("embed", 4)]))
    ask(box, "chat")
    page = open_page()
    expect(names_under(page, "Loaded")).to_have_text(["chat"])
    expect(page.locator(".bar .services")).to_have_text("chat")
    expect(row(page, "embed")).to_contain_text("Starting it displaces nothing.")
    expect(row(page, "coder")).to_contain_text("Starting it unloads chat.")

    page.get_by_role("button", name="Start coder").click()
    expect(names_under(page, "Loaded")).to_have_text(["coder"])
    expect(names_under(page, "Not loaded")).to_have_text(["chat", "embed"])
    expect(row(page, "chat")).to_contain_text("Starting it unloads coder.")
    expect(card(page, "Swaps")).to_contain_text(re.compile("1 since .*chat gave way"))
    page.reload()
    expect(page.locator(".marks .swap")).to_have_count(1)


def test_a_stopped_service_that_must_wait_for_room_is_down_and_coming_up(box, paper, open_page):
    box.start(services={"chat": paper.vllm(0.5).managed | {"autostart": True, "lend": {"by": "sleep"}}})
    box.service_in("chat", "ready", changing=False)
    box.client.control("chat", "stop")
    box.service_in("chat", "down", changing=False)
    paper.use_outside(80 * GIB)
    page = open_page()
    expect(row(page, "chat")).to_contain_text(re.compile(r"Starting it would wait\. Needs .* more memory"))

    page.get_by_role("button", name="Start chat").click()
    expect(row(page, "chat").locator(".badge")).to_have_text(["down", "coming up"])
    expect(row(page, "chat").locator(".note")).to_have_text([re.compile("^Needs .* more memory")])
    expect(row(page, "chat").get_by_role("button")).to_have_text(["Log", "Stop"])
    assert re.search(r"(?ms)^chat +down \(coming up\).*^chat waits: needs .* more memory", box.cli("status").stdout)

    paper.use_outside(0)
    expect(row(page, "chat").locator(".badge")).to_have_text(["ready"])


def test_a_read_only_phone_shows_the_log_of_a_server_that_exits_while_starting(box, open_page):
    script = 'echo "<b>out of memory</b>"; seq 50; echo "gave up" >&2; exit 3'
    entry = {"command": ["sh", "-c", script, "{{port}}"], "memory": "16MiB", "on_demand": True}
    box.start(services={"org/chat": entry})
    page = open_page("--read-only")
    page.set_viewport_size({"width": 390, "height": 844})
    box.client.control("org/chat", "start")
    log = card(page, "Output of org/chat")
    expect(log).to_have_text(re.compile(r"^<b>out of memory</b>\s1\s.*\s50\sgave up$", re.DOTALL))
    expect(row(page, "chat").locator(".error")).to_have_text("Could not bring it up: its command exited with code 3")
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_role("button", name="Log of org/chat").click()
    expect(log).to_be_hidden()
    page.get_by_role("button", name="Log of org/chat").click()
    expect(log).to_contain_text("gave up")
