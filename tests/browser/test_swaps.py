"""Models that take turns, as the page shows them."""

import re

from playwright.sync_api import expect

from tests.browser.test_page import card
from tests.decisions.test_loans import start
from tests.support.box import free_port, until
from tests.support.paper import holding
from tests.support.stand_ins import call
from tests.support.trainer import trainer, until_noted

CODER = "<img src=x onerror=alert(1)>" + "x" * 60


def test_a_phone_shows_each_models_use_and_a_swap_with_its_cause(box, paper, open_page):
    chat, coder = (paper.vllm(0.5, name).managed | {"on_demand": True} for name in ("chat", "coder"))
    box.start(gateway=f"127.0.0.1:{free_port()}", services={"chat": chat | {"aliases": ["<b>4o</b>"]}, CODER: coder})
    gateway, page = box.client.status()["gateway"], open_page()
    page.set_viewport_size({"width": 320, "height": 640})
    row = card(page, "Services").get_by_role("listitem").filter(has_text="chat")
    expect(card(page, "Services")).to_contain_text(f"gateway {gateway}")
    expect(row).to_contain_text("0 requests")
    expect(card(page, "Swaps")).to_be_hidden()

    for model in ("chat", "chat", CODER):
        assert call(f"{gateway}/v1/completions", {"model": model}).status == 200
    expect(card(page, "Swaps")).to_contain_text(f"chat gave way for a request to {CODER}")
    expect(card(page, "Swaps")).to_contain_text(re.compile(r"freed 6\d\.\d\sGiB"))
    expect(row.locator(".badge")).to_have_text(["down", "on demand"])
    expect(row).to_contain_text(re.compile(r"size 6\d\.\d\sGiB.*started in [\d.]+s · last used just now · 2 requests"))
    expect(row).to_contain_text("also called <b>4o</b>")
    assert page.locator("main :is(img, b)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_service_is_restarted_and_older_swaps_are_folded_away(box, paper, open_page):
    box.start(services={"chat": paper.vllm(0.5).managed | {"on_demand": True}})
    page = open_page()
    for _ in range(6):
        box.client.control("chat", "start")
        box.service_in("chat", "ready", changing=False)
        box.client.control("chat", "stop")
        box.service_in("chat", "down", changing=False)
    expect(card(page, "Services").locator(".badge")).to_have_text(["down", "stopped"])
    swaps = card(page, "Swaps").get_by_role("listitem")
    expect(swaps).to_contain_text(["chat gave way on command"] * 5)
    card(page, "Swaps").get_by_text("1 earlier").click()
    expect(swaps).to_have_count(6)

    page.get_by_role("button", name="Start chat").click()
    first_pid = box.service_in("chat", "ready", changing=False)["pid"]
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Restart chat").click()
    assert until(lambda: box.service_in("chat", "ready")["pid"] != first_pid)


def test_wake_now_interrupts_the_job_that_has_chats_memory(box, paper, open_page):
    start(box, paper.vllm(0.7))
    box.submit(holding(59, trainer()), memory="60GiB", gpu=True, name="<b>tune</b>", preemptible=True)
    until_noted(box, "ready")
    page = open_page()
    page.get_by_role("button", name="Wake now: chat").click()
    expect(page.locator("#toast")).to_contain_text("<b>tune</b> is interrupted. chat is kept up until")
    expect(card(page, "Services")).to_contain_text("kept up until")
    expect(card(page, "Queue").locator(".badge")).to_have_text(["waiting", "interrupted"])
    card(page, "Queue").get_by_role("link").click()
    expect(card(page, "Earlier attempts")).to_contain_text("which its owner woke")
