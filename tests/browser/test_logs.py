"""Reading a job's log, also while it grows and while the daemon is away."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.browser.test_page import GREET, card
from tests.support.box import free_port

AWAY = "The box is not answering"
TOP_LINE = """(log) => {
    const {x, y} = log.getBoundingClientRect();
    const {offsetNode, offset} = document.caretPositionFromPoint(x + 14, y + 20);
    return offsetNode.data.slice(offset, offset + 30);
}"""


@pytest.fixture
def write(box):
    """Start a job that prints whatever the test writes."""
    source = box.folder / "source"
    source.touch()
    box.start(listen=f"127.0.0.1:{free_port()}", presets={"greet": GREET})
    box.submit(["tail", "-c", "+1", "-s", "0.05", "-f", str(source)], name="talker")

    def write(text):
        with source.open("a") as file:
            file.write(text)

    return write


def lines(first, last):
    return "".join(f"line {number:06} {'.' * 30}\n" for number in range(first, last + 1))


def open_log(open_page):
    page = open_page()
    page.get_by_role("link", name="talker").first.click()
    return page, card(page, "Output")


def shows_its_end(log):
    return log.evaluate("(log) => log.scrollHeight - log.scrollTop - log.clientHeight < 5")


def test_the_place_stays_through_new_output_and_a_restart(box, write, open_page):
    write(lines(1, 3000))
    page, log = open_log(open_page)
    expect(log).to_contain_text("line 003000")
    assert shows_its_end(log)
    log.scroll_into_view_if_needed()
    log.evaluate("(log) => (log.scrollTop = 5000)")
    place = log.evaluate(TOP_LINE)
    write(lines(3001, 9000))  # more than the page would keep
    expect(log).to_contain_text("line 009000")
    box.kill_daemon()
    expect(page.get_by_text(AWAY)).to_be_in_viewport()
    write(lines(9001, 9010))
    box.restart()
    expect(log).to_contain_text("line 009010")
    log.scroll_into_view_if_needed()
    assert (log.evaluate(TOP_LINE), log.text_content()) == (place, lines(1, 9010))

    page.get_by_role("button", name="Go to the end").click()
    write(lines(9011, 9100))
    expect(log).to_contain_text("line 009100")
    assert shows_its_end(log)
    assert len(log.text_content()) < 210_000
    expect(card(page, "Log")).to_contain_text("of this log are left out")


def test_a_selection_stays_beside_a_progress_bar_and_new_lines(write, open_page):
    write(lines(1, 3) + "10%")
    page, log = open_log(open_page)
    expect(log).to_contain_text("10%")
    log.evaluate(
        "(log) => getSelection().setBaseAndExtent(log.firstChild.firstChild, 0, log.firstChild.firstChild, 11)"
    )
    write("\r99%\n" + lines(4, 6000))
    expect(log).to_contain_text("line 006000")
    assert (page.evaluate("String(getSelection())"), "10%" in log.text_content()) == ("line 000001", False)


@pytest.mark.parametrize("line", ["模型加载完成，开始训练\n", "模型加载完成，开始训练"], ids=["lines", "one line"])  # noqa: RUF001
def test_a_cut_is_named_and_breaks_no_character(box, open_page, line):
    text = line * (434_000 // len(line.encode()))
    (box.folder / "text").write_text(text)
    box.start().outcome_of(box.submit(["cat", "text"], name="talker"))
    page, log = open_log(open_page)
    expect(card(page, "Log")).to_contain_text(
        re.compile(r"The first 23[45]\skB of this log are left out.*hostd logs 1")
    )
    page.wait_for_function("(log) => log.textContent.length > 66_000", arg=log.element_handle())
    assert text.endswith(log.text_content())
    assert log.text_content().startswith(line) or not line.endswith("\n")


def test_a_job_opened_while_the_daemon_is_down_says_so_and_then_catches_up(box, write, open_page):
    write("hello\n")
    page = open_page()
    box.kill_daemon()
    page.get_by_role("link", name="talker").first.click()
    expect(card(page, "Log")).to_contain_text("The log cannot be read until the box answers.")
    page.goto(page.url.replace("=1", "=2"))
    expect(card(page, "Job 2")).to_contain_text("This job cannot be read until the box answers.")
    box.restart()
    expect(card(page, "Job 2")).to_contain_text("there is no job '2'")
    box.submit(["echo", "at last"])
    expect(card(page, "Output")).to_have_text("at last")
    expect(page.get_by_text(re.compile("not answering|no job|cannot be read"))).to_have_count(0)


def test_a_frozen_daemon_is_noticed_soon_and_nothing_of_it_stays_afterwards(box, write, open_page):
    page = open_page()
    page.get_by_label("Greeting").fill("hello")
    page.get_by_label("Voice").select_option("soft")
    box.daemon.send_signal(signal.SIGSTOP)
    try:
        page.get_by_role("button", name="Run greet").click()
        expect(page.get_by_role("status")).to_contain_text(AWAY, timeout=12_000)
        expect(page.get_by_role("alert")).to_contain_text(AWAY)
        expect(page.get_by_role("button", name="Pause")).to_be_disabled()
    finally:
        box.daemon.send_signal(signal.SIGCONT)
    expect(page.get_by_text("live", exact=True)).to_be_visible()
    assert page.get_by_text(AWAY).count() == 0
    expect(page.get_by_role("button", name="Run greet")).to_be_enabled()


def test_a_flood_waits_for_a_reader_who_has_scrolled_up(write, open_page):
    write(lines(1, 1000))
    page, log = open_log(open_page)
    expect(log).to_contain_text("line 001000")
    log.evaluate("(log) => (log.scrollTop = 0)")
    write(lines(1001, 100_000))
    expect(log).to_contain_text("line 023000")
    held = log.text_content()
    assert held.startswith(lines(1, 23_000))
    assert "line 100000" not in held
    page.get_by_role("button", name="Go to the end").click()
    expect(log).to_contain_text("line 100000")
